"""Profit and price rounding, by freqtrade's arithmetic."""

import numpy as np

from reinforge.compiled import inlined


@inlined
def profit_ratio(side: int, entry_price: float, price: float, fee: float) -> float:
    """What closing at `price` earns, after both fees."""
    return side * (price * (1 - side * fee) / (entry_price * (1 + side * fee)) - 1)


@inlined
def rounded_profit(profit: float) -> float:
    """freqtrade compares profits after rounding them to eight places."""
    return np.rint(profit * 1e8) / 1e8


@inlined
def _in_price(ticks: float, tick: float) -> float:
    # 7 / 100 is the float nearest to 0.07, and 7 * 0.01 is not. freqtrade rounds in decimal.
    per_unit = np.rint(1 / tick)
    return ticks / per_unit if abs(per_unit * tick - 1) < 1e-9 else ticks * tick


@inlined
def round_towards(price: float, tick: float, direction: int) -> float:
    """Round up (`direction` 1) or down (-1) to a multiple of `tick`."""
    if tick == 0:
        return price
    ticks = np.rint(price / tick)
    if direction * (_in_price(ticks, tick) - price) < 0:
        ticks += direction
    return _in_price(ticks, tick)


@inlined
def round_half_up(price: float, tick: float) -> float:
    if tick == 0:
        return price
    ticks = np.floor(price / tick)
    if price >= _in_price(ticks + 0.5, tick):
        ticks += 1
    return _in_price(ticks, tick)
