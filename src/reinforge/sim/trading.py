"""One account over one candle, in the backtester's order: funding, order, stop, ROI."""

import math

import numpy as np

from reinforge.compiled import inlined
from reinforge.sim.account import (
    BY_HALT,
    BY_SIGNAL,
    NO_EXIT,
    accrue_funding,
    close_trade,
    log_growth,
    mark,
    open_trade,
    resize,
    whole_profit,
)
from reinforge.sim.actions import (
    ENTER_LONG,
    ENTER_SHORT,
    FLAT,
    NEUTRAL,
    entry_to,
    exit_from,
    has_bit,
    is_allowed,
)
from reinforge.sim.exits import check_exits
from reinforge.sim.market import Rules
from reinforge.sim.prices import rounded_profit


@inlined
def largest_order(seen: np.void, rules: Rules) -> float:
    """Return the cap as a share of the stake. The next candle's own volume is not yet known."""
    return rules.max_volume_share * seen["volume"] if rules.max_volume_share else math.inf


@inlined
def may_act(side: int, seen: np.void, rules: Rules) -> bool:
    """With five actions an order cannot be split, so the cap refuses an entry, and no exit."""
    return seen["usable"] and (side != FLAT or largest_order(seen, rules) >= 1)


@inlined
def allowed_exposure(wanted: float, account: np.void, seen: np.void, rules: Rules) -> float:
    """Return a wanted exposure after the dead band and the limits. NaN keeps the position."""
    held = account["side"] * account["exposure"]
    if not seen["usable"] or math.isnan(wanted):
        return held
    least = max(rules.least_order, rules.least_amount * seen["close"])
    wanted = min(max(wanted, -1.0 if rules.can_short else 0.0), 1.0)
    if abs(wanted) < least or wanted * held < 0:  # a reversal closes first
        wanted = 0.0
    elif abs(wanted - held) < least:
        return held
    most = largest_order(seen, rules)
    return wanted if abs(wanted - held) <= most else _capped(wanted, held, most, least)


@inlined
def _capped(wanted: float, held: float, most: float, least: float) -> float:
    """Move from `held` towards `wanted` by `most`. The least order may always reduce a position."""
    least *= 1 + 1e-9  # so that the result passes the dead band when it is carried out
    if abs(wanted) > abs(held):
        return held + math.copysign(most, wanted) if most >= least else held
    left = max(abs(held) - max(most, least), least)
    return math.copysign(left, held) if abs(held) - left >= least * (1 - 1e-10) else wanted


@inlined
def trade_candle(
    account: np.void, step: np.void, action: float, seen: np.void, candle: np.void, rules: Rules
) -> None:
    """Carry out `action` at the open of `candle`, live through the candle, and fill in `step`."""
    side, log_profit_before = account["side"], account["log_profit"]
    held = side * account["exposure"]
    amount, profit_before = account["amount"], account["profit"]
    wanted = strategy_exposure(_read_action(account, step, action, seen, rules), account, seen)
    account["cooldown"] = max(account["cooldown"] - 1, 0)

    step["position"], step["age"] = side, account["age"]
    step["fill_price"], step["volatility"] = candle["open"], seen["volatility"]
    step["profit_at_fill"] = step["exit_price"] = step["realized_profit"] = step["turnover"] = 0.0
    step["entered"], step["exit_reason"] = FLAT, NO_EXIT

    if side != FLAT:
        accrue_funding(account, candle)
        step["profit_at_fill"] = whole_profit(account, candle["open"], rules)
        if has_bit(seen["forced"], NEUTRAL):
            close_trade(account, step, candle["open"], BY_HALT, rules)
        elif wanted == 0:
            profit = step["profit_at_fill"]
            if rules.use_exit_signal and rounded_profit(profit) > rules.least_exit_profit:
                close_trade(account, step, candle["open"], BY_SIGNAL, rules)
        elif wanted != held:
            resize(account, abs(wanted), candle, rules)
    elif wanted != 0:
        open_trade(account, 1 if wanted > 0 else -1, abs(wanted), candle, rules)
        step["entered"] = account["side"]
    step["order_size"] = account["side"] * account["exposure"] - held
    step["turnover"] = abs(step["order_size"])
    traded, amount = abs(account["amount"] - amount) * candle["open"], account["amount"]

    if account["side"] != FLAT:
        check_exits(account, step, candle, rules)
    if step["exit_reason"] == NO_EXIT:
        account["age"] += 1
        mark(account, candle["close"], rules)
        step["log_return"] = account["log_profit"] - log_profit_before
        gained = account["profit"] - profit_before
    else:
        account["cooldown"] = candle["cooldown"]
        step["log_return"] = log_growth(step["realized_profit"]) - log_profit_before
        gained = step["realized_profit"] - profit_before
        traded += amount * step["exit_price"]
    # freqtrade's profit is a ratio of the stake and its entry fee together.
    gained *= 1 + (side + step["entered"]) * rules.fee
    step["wallet_gain"] = gained - rules.slippage * traded
    step["log_return"] -= rules.slippage * rules.leverage * step["turnover"]
    if candle["impact"]:
        share = step["turnover"]
        step["log_return"] -= candle["impact"] * rules.leverage * share * math.sqrt(share)
        step["wallet_gain"] -= candle["impact"] * traded * math.sqrt(traded / rules.leverage)
    account["log_equity"] += step["log_return"]
    account["log_peak"] = max(account["log_peak"], account["log_equity"])
    step["log_drawdown"] = account["log_peak"] - account["log_equity"]
    step["next_position"], step["unrealized_profit"] = account["side"], account["profit"]
    step["exposure"] = account["side"] * account["exposure"]


@inlined
def _read_action(
    account: np.void, step: np.void, action: float, seen: np.void, rules: Rules
) -> float:
    """Note the action in `step`, and return the exposure that it asks for."""
    side = account["side"]
    if rules.sized:
        wanted = allowed_exposure(action, account, seen, rules)
        step["action"], step["valid"] = NEUTRAL, True
        if side == FLAT and wanted != 0:
            step["action"] = entry_to(wanted)
        elif side != FLAT and wanted == 0:
            step["action"] = exit_from(side)
        return wanted
    valid = is_allowed(int(action), side, may_act(side, seen, rules), rules.can_short)
    step["action"], step["valid"] = action, valid
    return requested_exposure(int(action) if valid else NEUTRAL, side)


@inlined
def strategy_exposure(wanted: float, account: np.void, seen: np.void) -> float:
    """Return what the strategy's own conditions and the cooldown make of a wanted exposure."""
    side = account["side"]
    if side != FLAT:
        if has_bit(seen["forced"], exit_from(side)):
            return 0.0
        is_refused = wanted == 0 and has_bit(seen["blocked"], exit_from(side))
        is_refused |= abs(wanted) > account["exposure"] and has_bit(seen["blocked"], NEUTRAL)
        return side * account["exposure"] if is_refused else wanted
    if account["cooldown"]:
        return 0.0
    if wanted != 0 and not has_bit(seen["blocked"], entry_to(wanted)):
        return wanted
    if has_bit(seen["forced"], ENTER_LONG):
        return 1.0
    return -1.0 if has_bit(seen["forced"], ENTER_SHORT) else 0.0


@inlined
def requested_exposure(action: int, side: int) -> float:
    """Return the exposure that one of the five actions asks for, if it is allowed."""
    if action == NEUTRAL:
        return float(side)
    return 1.0 if action == ENTER_LONG else -1.0 if action == ENTER_SHORT else 0.0
