"""The exits that happen within a candle: stoploss, trailing stop, liquidation and ROI.

A new rule takes its place in `check_exits`. docs/architecture.md lists its other parts.
"""

import math

import numpy as np

from reinforge.compiled import inlined
from reinforge.sim.account import (
    BY_LIQUIDATION,
    BY_MOVED_STOP,
    BY_ROI,
    BY_STOPLOSS,
    NO_EXIT,
    close_trade,
    open_profit,
    price_for_profit,
    stop_below,
)
from reinforge.sim.actions import FLAT, LONG
from reinforge.sim.market import Rules
from reinforge.sim.prices import round_half_up, rounded_profit


@inlined
def check_exits(account: np.void, step: np.void, candle: np.void, rules: Rules) -> None:
    """Close the open trade if `candle` reaches one of its limits, in the backtester's order."""
    side = account["side"]
    best, worst = (
        (candle["high"], candle["low"]) if side == LONG else (candle["low"], candle["high"])
    )
    if rules.trailing_stop and side * (worst - account["stop_price"]) > 0:
        _trail(account, best, rules)

    limit, reason = account["stop_price"], NO_EXIT
    if side * (worst - limit) <= 0:
        reason = BY_MOVED_STOP if account["stop_has_moved"] else BY_STOPLOSS
    elif account["liquidation_price"] and side * (worst - account["liquidation_price"]) <= 0:
        limit, reason = account["liquidation_price"], BY_LIQUIDATION

    # A stop that has moved is a trailing one to freqtrade, and those come after the ROI.
    if reason in (NO_EXIT, BY_MOVED_STOP) and len(rules.roi):
        _check_roi(account, step, candle, best, rules)
    if account["side"] == FLAT:
        return
    if reason == NO_EXIT:
        if account["resting_exit"]:
            _check_resting_exit(account, step, candle, rules)
        return
    if side * (best - limit) < 0:  # the whole candle lies beyond the limit
        limit = candle["open"]
    elif reason == BY_MOVED_STOP and account["age"] == 0:
        limit = _trailed_in_entry_candle(account, candle, worst, rules)
        if side * (limit - best) > 0:  # that price ignores leverage, and may lie beyond the candle
            account["resting_exit"] = limit
            return
    close_trade(account, step, limit, reason, rules)


@inlined
def _check_resting_exit(account: np.void, step: np.void, candle: np.void, rules: Rules) -> None:
    """Fill or time out the trailing stop's order that the entry candle left unfilled."""
    price = account["resting_exit"]
    if account["age"] * rules.candle_minutes >= rules.exit_timeout_minutes:
        account["resting_exit"] = 0.0
    elif candle["low"] <= price <= candle["high"]:
        close_trade(account, step, price, BY_MOVED_STOP, rules)


@inlined
def _trail(account: np.void, best: float, rules: Rules) -> None:
    """Move the stop after the candle's best price, which the backtester takes to come first."""
    profit = rounded_profit(open_profit(account, best, rules))
    if rules.trailing_only_offset_is_reached and profit < rules.trailing_stop_positive_offset:
        return
    distance = rules.stoploss
    if rules.trailing_stop_positive and profit > rules.trailing_stop_positive_offset:
        distance = rules.trailing_stop_positive
    stop = stop_below(best, distance, account, rules)
    if account["side"] * (stop - account["stop_price"]) > 0:
        account["stop_price"], account["stop_has_moved"] = stop, True
        account["trailed_distance"] = distance


@inlined
def _trailed_in_entry_candle(
    account: np.void, candle: np.void, worst: float, rules: Rules
) -> float:
    """Return the backtester's pessimistic price: the stop was only just armed, and then hit."""
    side = account["side"]
    if rules.trailing_only_offset_is_reached and rules.trailing_stop_positive:
        armed = 1 + side * abs(rules.trailing_stop_positive_offset)
        price = candle["open"] * (armed - side * (rules.trailing_stop_positive / rules.leverage))
    else:
        price = candle["open"] * (1 - side * (account["trailed_distance"] / rules.leverage))
    return round_half_up(price if side * (price - worst) > 0 else worst, account["tick"])


@inlined
def _check_roi(account: np.void, step: np.void, candle: np.void, best: float, rules: Rules) -> None:
    minutes = math.floor(account["age"] * rules.candle_minutes)
    rung = len(rules.roi) - 1
    while rung >= 0 and rules.roi[rung, 0] > minutes:
        rung -= 1
    if rung < 0 or (account["age"] == 0 and rules.roi_skips_entry_candle):
        return
    side, since, target = account["side"], rules.roi[rung, 0], rules.roi[rung, 1]
    if rounded_profit(open_profit(account, best, rules)) <= target:
        return

    price = price_for_profit(account, target, rules)
    rung_starts_now = minutes > 0 and minutes == since and side * (candle["open"] - price) > 0
    if since % rules.candle_minutes == 0 and (target == -1 or rung_starts_now):
        price = candle["open"]
    price = min(max(price, candle["low"]), candle["high"])
    close_trade(account, step, round_half_up(price, account["tick"]), BY_ROI, rules)
