"""The exits that happen within a candle: stoploss, trailing stop, liquidation and ROI."""

from typing import NamedTuple

import torch
from torch import Tensor

from reinforge.envs.tensor.account import Accounts, open_profit, price_for_profit, stop_below
from reinforge.envs.tensor.market import Candles, PairRules
from reinforge.envs.tensor.prices import Ticks, rounded_profit


class Exits(NamedTuple):
    """Each is (envs,), and means nothing for a flat account."""

    closes: Tensor
    price: Tensor
    liquidated: Tensor


def check_exits(account: Accounts, candle: Candles, ticks: Ticks, rules: PairRules) -> Exits:
    """Return where `candle` reaches one of a trade's limits, in the backtester's order."""
    side, is_long, shared = account.side, account.side > 0, rules.shared
    best = torch.where(is_long, candle.high, candle.low)
    worst = torch.where(is_long, candle.low, candle.high)
    if shared.trailing_stop or len(shared.roi):
        best_profit = rounded_profit(open_profit(account, best, rules))
    if shared.trailing_stop:
        _trail(account, side * (worst - account.stop_price) > 0, best, best_profit, ticks, rules)

    stopped = side * (worst - account.stop_price) <= 0
    liquidation = account.liquidation_price
    liquidated = ~stopped & (liquidation != 0) & (side * (worst - liquidation) <= 0)
    limit = torch.where(liquidated, liquidation, account.stop_price)
    is_beyond = side * (best - limit) < 0  # the whole candle is
    price = torch.where(is_beyond, candle.open, limit)
    closes = is_hit = stopped | liquidated
    by_moved_stop = stopped & (account.stop_has_moved != 0)

    if shared.trailing_stop:
        resting, minutes = account.resting_exit, account.age * shared.candle_minutes
        waits = ~is_hit & (resting != 0)
        expires = waits & (minutes >= shared.exit_timeout_minutes)
        fills = waits & ~expires & (candle.low <= resting) & (resting <= candle.high)
        is_early = by_moved_stop & ~is_beyond & (account.age == 0)
        early_price = _trailed_in_entry_candle(account, candle, worst, ticks, rules)
        rests = is_early & (side * (early_price - best) > 0)
        account.resting_exit = torch.where(rests, early_price, torch.where(expires, 0.0, resting))
        price = torch.where(fills, resting, torch.where(is_early, early_price, price))
        closes = (is_hit & ~rests) | fills
    if len(shared.roi):
        reached, roi_price = _roi(account, candle, best_profit, ticks, rules)
        takes = reached & (~is_hit | by_moved_stop)  # a trailing stop comes after the ROI
        closes, price = closes | takes, torch.where(takes, roi_price, price)
    return Exits(closes, price, liquidated)


def _trail(
    account: Accounts, trails: Tensor, best: Tensor, profit: Tensor, ticks: Ticks, rules: PairRules
) -> None:
    shared, offset = rules.shared, rules.shared.trailing_stop_positive_offset
    if shared.trailing_only_offset_is_reached:
        trails = trails & (profit >= offset)
    distance = torch.full_like(profit, shared.stoploss)
    if shared.trailing_stop_positive:
        distance = torch.where(profit > offset, shared.trailing_stop_positive, distance)
    stop = stop_below(best, distance, account.side, ticks, rules)
    tightens = trails & (account.side * (stop - account.stop_price) > 0)
    account.set(tightens, stop_price=stop, stop_has_moved=1.0, trailed_distance=distance)


def _trailed_in_entry_candle(
    account: Accounts, candle: Candles, worst: Tensor, ticks: Ticks, rules: PairRules
) -> Tensor:
    side, shared = account.side, rules.shared
    if shared.trailing_only_offset_is_reached and shared.trailing_stop_positive:
        armed = 1 + side * abs(shared.trailing_stop_positive_offset)
        price = candle.open * (armed - side * (shared.trailing_stop_positive / shared.leverage))
    else:
        price = candle.open * (1 - side * (account.trailed_distance / rules.leverage))
    return ticks.round_half_up(torch.where(side * (price - worst) > 0, price, worst))


def _roi(
    account: Accounts, candle: Candles, best_profit: Tensor, ticks: Ticks, rules: PairRules
) -> tuple[Tensor, Tensor]:
    """Return where the ROI is reached, and at what price."""
    minutes = (account.age * rules.shared.candle_minutes).floor()
    rung = torch.searchsorted(rules.roi[0], minutes, right=True) - 1
    since, target, at_an_open = rules.roi.index_select(1, rung.clamp(min=0)).unbind()
    reached = (rung >= 0) & (best_profit > target)
    if rules.shared.roi_skips_entry_candle:
        reached = reached & (account.age != 0)

    price = price_for_profit(account, target, rules)
    starts_now = (minutes > 0) & (minutes == since) & (account.side * (candle.open - price) > 0)
    price = torch.where((at_an_open != 0) & ((target == -1) | starts_now), candle.open, price)
    return reached, ticks.round_half_up(price.maximum(candle.low).minimum(candle.high))
