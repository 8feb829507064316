"""Price rounding, by freqtrade's arithmetic."""

import torch
from torch import Tensor


def rounded_profit(profit: Tensor) -> Tensor:
    return profit.round(decimals=8)


class Ticks:
    """Each trade's price step. A step of 0 rounds nothing, and nor does None for them all."""

    def __init__(self, tick: Tensor | None) -> None:
        self._tick = tick
        if tick is not None:
            # As in `sim.prices`, a decimal step divides by its inverse and any other multiplies.
            per_unit = tick.reciprocal().round()
            is_decimal = (per_unit * tick - 1).abs() < 1e-9
            self._times = torch.where(is_decimal, 1.0, tick)
            self._over = torch.where(is_decimal, per_unit, 1.0)
            self._rounds = tick != 0

    def round_towards(self, price: Tensor, direction: Tensor) -> Tensor:
        if self._tick is None:
            return price
        ticks = (price / self._tick).round()
        falls_short = direction * (self._in_price(ticks) - price) < 0
        return torch.where(self._rounds, self._in_price(ticks + direction * falls_short), price)

    def round_half_up(self, price: Tensor) -> Tensor:
        if self._tick is None:
            return price
        ticks = (price / self._tick).floor()
        ticks = ticks + (price >= self._in_price(ticks + 0.5))
        return torch.where(self._rounds, self._in_price(ticks), price)

    def _in_price(self, ticks: Tensor) -> Tensor:
        return ticks * self._times / self._over
