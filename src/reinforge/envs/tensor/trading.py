"""Every account over one candle, in the backtester's order: funding, order, stop, ROI."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from reinforge.envs.tensor.account import (
    TRADE_FIELDS,
    Accounts,
    accrue_funding,
    resize,
    whole_profit,
)
from reinforge.envs.tensor.exits import check_exits
from reinforge.envs.tensor.market import Candles, Conditions, PairRules
from reinforge.envs.tensor.prices import Ticks, rounded_profit
from reinforge.sim.account import WORST_PROFIT
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT, NEUTRAL


class Trades(NamedTuple):
    """What a candle did to each account. The names are those of `STEP`."""

    action: Tensor
    order_size: Tensor
    turnover: Tensor
    log_return: Tensor
    log_drawdown: Tensor
    held: Tensor  # the signed exposure after the order, before any stop or ROI
    liquidated: Tensor


def trade_candle(
    account: Accounts,
    actions: Tensor,
    seen: Candles,
    conditions: Conditions,
    candle: Candles,
    rules: PairRules,
) -> Trades:
    """Carry out `actions` at the open of `candle`, and live through the candle."""
    shared, was_flat, log_profit_before = rules.shared, account.side == 0, account.log_profit
    before = account.side * account.exposure
    if shared.sized:
        wanted = _allowed_exposure(actions, before, seen, conditions, rules)
        actions = _nearest_action(wanted, account.side)
    else:
        wanted = _requested_exposure(actions, account.side, conditions, shared.can_short)
    wanted = _strategy_exposure(wanted, account, conditions)
    account.cooldown = (account.cooldown - 1).clamp(min=0)

    accrue_funding(account, candle)
    wants_a_trade = wanted != 0
    by_signal = ~(was_flat | wants_a_trade) & shared.use_exit_signal
    if shared.least_exit_profit > -math.inf:
        profit = rounded_profit(whole_profit(account, candle.open, rules))
        by_signal = by_signal & (profit > shared.least_exit_profit)
    by_signal = by_signal | (conditions.forced[NEUTRAL] & ~was_flat)  # a halt
    enters = was_flat & wants_a_trade
    account.set(enters, side=wanted.sign(), tick=candle.tick)
    account.clear(enters, "age", "trailed_distance", "resting_exit")
    ticks = Ticks(account.tick if rules.has_ticks else None)
    resize(account, wants_a_trade & (wanted != before), wanted.abs(), candle, ticks, rules)
    held = torch.where(by_signal, 0.0, account.side * account.exposure)
    order_size, is_open = held - before, held != 0

    exits = check_exits(account, candle, ticks, rules)
    by_limit = is_open & exits.closes
    turnover = order_size.abs() + by_limit * account.exposure
    # A trade that has closed is valued at its exit, and any other at the close.
    price = torch.where(by_signal, candle.open, torch.where(by_limit, exits.price, candle.close))
    account.log_profit = (1 + whole_profit(account, price, rules).clamp(min=WORST_PROFIT)).log()
    slippage = shared.slippage * shared.leverage * turnover
    impact = candle.impact * shared.leverage * turnover * turnover.sqrt()
    log_return = account.log_profit - log_profit_before - rules.cost_share * (slippage + impact)

    closed = by_signal | by_limit
    account.age = account.age + 1
    account.clear(closed, *TRADE_FIELDS)
    account.set(closed, cooldown=candle.cooldown)
    account.log_equity = account.log_equity + log_return
    account.log_peak = account.log_peak.maximum(account.log_equity)
    drawdown = account.log_peak - account.log_equity
    return Trades(
        actions, order_size, turnover, log_return, drawdown, held, is_open & exits.liquidated
    )


def action_masks(account: Accounts, conditions: Conditions, can_short: bool) -> Tensor:
    """Return (envs, actions): what the position allows, and the strategy would carry out."""
    side, zero = account.side, torch.zeros_like(account.side)
    wanted = torch.stack([side, zero + 1, zero, zero - 1, zero])  # by each action
    outcomes = _strategy_exposure(wanted, account, conditions)
    has_effect = (outcomes == wanted) & (wanted != outcomes[NEUTRAL]) & conditions.usable
    enters = (side == 0) & conditions.may_enter
    allowed = torch.stack([enters, side > 0, enters & can_short, side < 0]) & has_effect[1:]
    return torch.stack([torch.ones_like(enters), *allowed.unbind()], dim=1)


def _allowed_exposure(
    wanted: Tensor, held: Tensor, seen: Candles, conditions: Conditions, rules: PairRules
) -> Tensor:
    """Return a wanted exposure after the dead band and the limits. NaN keeps the position."""
    least = rules.least_order.maximum(rules.least_amount * seen.close)
    wanted = wanted.clamp(-1.0 if rules.shared.can_short else 0.0, 1.0)
    closes = (wanted.abs() < least) | (wanted * held < 0)  # a reversal closes first
    wanted = torch.where(closes, 0.0, torch.where((wanted - held).abs() >= least, wanted, held))
    if share := rules.shared.max_volume_share:
        wanted = _capped(wanted, held, share * seen.volume, least)
    return torch.where(conditions.usable, wanted, held)


def _capped(wanted: Tensor, held: Tensor, most: Tensor, least: Tensor) -> Tensor:
    """Move from `held` towards `wanted` by at most `most`. The least order may always reduce."""
    least, size = least * (1 + 1e-9), held.abs()
    grown = torch.where(most >= least, held + most.copysign(wanted), held)
    left = (size - most.maximum(least)).maximum(least)
    reduced = torch.where(size - left >= least * (1 - 1e-10), left.copysign(held), wanted)
    capped = torch.where(wanted.abs() > size, grown, reduced)
    return torch.where((wanted - held).abs() <= most, wanted, capped)


def _nearest_action(wanted: Tensor, side: Tensor) -> Tensor:
    entry = ENTER_LONG * (wanted > 0) + ENTER_SHORT * (wanted < 0)
    leaving = (wanted == 0) * torch.where(side > 0, EXIT_LONG, EXIT_SHORT)
    return torch.where(side == 0, entry, leaving)


def _requested_exposure(
    actions: Tensor, side: Tensor, conditions: Conditions, can_short: bool
) -> Tensor:
    """Return the exposure that each of the five actions asks for. An impossible one waits."""
    entry = (actions == ENTER_LONG).double() - ((actions == ENTER_SHORT) & can_short).double()
    leaves = torch.where(side > 0, actions == EXIT_LONG, actions == EXIT_SHORT)
    wanted = torch.where(side == 0, entry * conditions.may_enter, torch.where(leaves, 0.0, side))
    return torch.where(conditions.usable, wanted, side)


def _strategy_exposure(wanted: Tensor, account: Accounts, conditions: Conditions) -> Tensor:
    """Return what the strategy's conditions and the cooldown make of `wanted`, (..., envs)."""
    blocked, forced = conditions.blocked, conditions.forced
    side, is_long, is_zero = account.side, account.side > 0, wanted == 0
    is_refused = is_zero & torch.where(is_long, blocked[EXIT_LONG], blocked[EXIT_SHORT])
    is_refused = is_refused | ((wanted.abs() > account.exposure) & blocked[NEUTRAL])
    in_trade = torch.where(is_refused, side * account.exposure, wanted)
    must_exit = torch.where(is_long, forced[EXIT_LONG], forced[EXIT_SHORT])

    no_entry = is_zero | torch.where(wanted > 0, blocked[ENTER_LONG], blocked[ENTER_SHORT])
    forced_entry = torch.where(forced[ENTER_LONG], 1.0, -forced[ENTER_SHORT].double())
    is_flat = side == 0
    wanted = torch.where(is_flat, torch.where(no_entry, forced_entry, wanted), in_trade)
    return torch.where(torch.where(is_flat, account.cooldown != 0, must_exit), 0.0, wanted)
