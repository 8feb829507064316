"""An account and what fills do to it. Money is counted in full stakes."""

import math

import numpy as np

from reinforge.compiled import inlined
from reinforge.sim.actions import FLAT, LONG
from reinforge.sim.market import Rules
from reinforge.sim.prices import profit_ratio, round_half_up, round_towards

# Checkpoints hold these records byte for byte, so a new field goes last, with 0 as its default.
ACCOUNT = np.dtype(
    [
        ("side", "i8"),
        ("age", "i8"),  # candles closed since the entry; while flat, since the exit or the start
        ("exposure", "f8"),  # the share of the stake that is in the trade
        ("amount", "f8"),
        ("average_price", "f8"),
        ("tick", "f8"),  # a trade keeps the one that it was opened with
        ("entry_price", "f8"),  # the average, rounded to that tick
        ("stop_price", "f8"),
        ("stop_has_moved", "i8"),
        ("liquidation_price", "f8"),
        ("realized", "f8"),  # by partial exits
        ("funding_booked", "f8"),  # received up to the last fill
        ("funding_running", "f8"),  # and since
        ("funding_per_unit", "f8"),  # what a long has owed since the last fill
        ("price_profit", "f8"),  # at the last close: unlevered, after both fees, without funding
        ("profit", "f8"),  # the trade's whole profit at the last close
        ("log_profit", "f8"),  # log(1 + profit)
        ("log_equity", "f8"),  # 0 at the start, with every trade compounded
        ("log_peak", "f8"),
        ("trailed_distance", "f8"),  # of the stop's last move by trailing; 0 before the first
        ("cooldown", "i8"),  # closes at which the pair is still locked
        ("resting_exit", "f8"),  # the price of an exit order that has not filled; 0 for none
    ]
)

# Users' rewards read these fields, so docs/rewards.md lists them and they may only be added to.
STEP = np.dtype(
    [
        ("log_return", "f8"),
        ("wallet_gain", "f8"),  # in stakes, so that it adds up over pairs and candles
        ("log_drawdown", "f8"),
        ("fill_price", "f8"),
        ("profit_at_fill", "f8"),
        ("exit_price", "f8"),
        ("realized_profit", "f8"),
        ("unrealized_profit", "f8"),
        ("exposure", "f8"),
        ("order_size", "f8"),
        ("turnover", "f8"),
        ("volatility", "f8"),
        ("row", "i4"),
        ("age", "i4"),
        ("action", "i1"),
        ("position", "i1"),
        ("entered", "i1"),
        ("next_position", "i1"),
        ("exit_reason", "i1"),
        ("valid", "?"),
        ("terminated", "?"),
        ("truncated", "?"),
    ],
    align=True,
)

NO_EXIT, BY_SIGNAL, BY_STOPLOSS, BY_ROI, BY_LIQUIDATION, BY_MOVED_STOP, BY_HALT = range(7)
EXIT_REASONS = (
    "",
    "exit_signal",
    "stop_loss",
    "roi",
    "liquidation",
    "trailing_stop_loss",
    "force_exit",
)

# A trade can lose more than its stake, where the logarithm is undefined.
WORST_PROFIT = -0.999


@inlined
def open_trade(account: np.void, side: int, exposure: float, candle: np.void, rules: Rules) -> None:
    account["side"], account["age"], account["tick"] = side, 0, candle["tick"]
    account["trailed_distance"] = account["resting_exit"] = 0.0
    resize(account, exposure, candle, rules)


@inlined
def resize(account: np.void, exposure: float, candle: np.void, rules: Rules) -> None:
    """Buy or sell at the candle's open, so that `exposure` of the stake is in the trade."""
    side, price, before = account["side"], candle["open"], account["exposure"]
    charged = account["amount"]
    if exposure > before:
        account["amount"] += (exposure - before) * rules.leverage / price
        average = exposure * rules.leverage / account["amount"]
        account["average_price"] = average if before else price
        charged = account["amount"]
    else:
        sold = account["amount"] * (1 - exposure / before)
        account["realized"] += _gain(side, sold, account["average_price"], price, rules.fee)
        account["amount"] -= sold
    account["exposure"] = exposure
    # The backtester counts funding from the last fill inclusive, so one at this open counts again.
    account["funding_booked"] += account["funding_running"]
    account["funding_per_unit"] = candle["funding"]
    account["funding_running"] = -side * charged * candle["funding"]

    entry = account["entry_price"] = round_half_up(account["average_price"], account["tick"])
    distance = account["trailed_distance"] if account["trailed_distance"] else rules.stoploss
    stop = stop_below(entry, distance, account, rules)
    if not before or side * (stop - account["stop_price"]) > 0:  # it only ever tightens
        account["stop_price"], account["stop_has_moved"] = stop, before > 0
    liquidation = rules.long_liquidation if side == LONG else rules.short_liquidation
    account["liquidation_price"] = round_half_up(entry * liquidation, account["tick"])


@inlined
def stop_below(price: float, distance: float, account: np.void, rules: Rules) -> float:
    """Return the stop that loses `distance` of the margin from `price`. A short's lies above."""
    side = account["side"]
    return round_towards(price * (1 - side * distance / rules.leverage), account["tick"], side)


@inlined
def accrue_funding(account: np.void, candle: np.void) -> None:
    account["funding_per_unit"] += candle["earlier_funding"] + candle["funding"]
    if candle["settles_funding"]:
        owed = account["amount"] * account["funding_per_unit"]
        account["funding_running"] = -account["side"] * owed


@inlined
def close_trade(account: np.void, step: np.void, price: float, reason: int, rules: Rules) -> None:
    step["exit_reason"], step["exit_price"] = reason, price
    step["realized_profit"] = whole_profit(account, price, rules)
    step["turnover"] += account["exposure"]
    go_flat(account)


@inlined
def go_flat(account: np.void) -> None:
    account["side"] = FLAT
    account["age"] = 0
    account["exposure"] = account["amount"] = account["realized"] = 0.0
    account["funding_booked"] = account["funding_running"] = 0.0
    account["price_profit"] = account["profit"] = account["log_profit"] = 0.0


@inlined
def mark(account: np.void, price: float, rules: Rules) -> None:
    """Value the open trade, if there is one, at `price`."""
    if account["side"] != FLAT:
        average = account["average_price"]
        account["price_profit"] = profit_ratio(account["side"], average, price, rules.fee)
        account["profit"] = whole_profit(account, price, rules)
        account["log_profit"] = log_growth(account["profit"])


@inlined
def whole_profit(account: np.void, price: float, rules: Rules) -> float:
    """Of the trade, were it closed at `price`. With the full stake, freqtrade's profit ratio."""
    side = account["side"]
    gain = _gain(side, account["amount"], account["average_price"], price, rules.fee)
    return (gain + account["realized"] + _funding(account)) / (1 + side * rules.fee)


@inlined
def open_profit(account: np.void, price: float, rules: Rules) -> float:
    """The ratio that freqtrade checks for ROI: of what is still open."""
    gain = _gain(account["side"], account["amount"], account["entry_price"], price, rules.fee)
    return rules.leverage * (gain + _funding(account)) / _cost(account, rules)


@inlined
def price_for_profit(account: np.void, profit: float, rules: Rules) -> float:
    """The inverse of `open_profit`."""
    side = account["side"]
    value = (1 + side * profit / rules.leverage) * _cost(account, rules) - side * _funding(account)
    return value / (account["amount"] * (1 - side * rules.fee))


@inlined
def log_growth(profit: float) -> float:
    return math.log(1 + max(profit, WORST_PROFIT))


@inlined
def _gain(side: int, amount: float, entry_price: float, price: float, fee: float) -> float:
    return side * amount * (price * (1 - side * fee) - entry_price * (1 + side * fee))


@inlined
def _cost(account: np.void, rules: Rules) -> float:
    return account["amount"] * account["entry_price"] * (1 + account["side"] * rules.fee)


@inlined
def _funding(account: np.void) -> float:
    return account["funding_booked"] + account["funding_running"]
