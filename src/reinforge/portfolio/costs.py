"""What a fill costs. The same object plans trades, charges simulated ones, and reports them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from reinforge.sim.market import Rules

Values = Any  # a number, an array or a DataFrame; all that meet must broadcast


@dataclass(frozen=True, eq=False)
class Costs:
    """Filling the value v costs `(fee + slippage) * v + impact * v ** 1.5`, in the unit of v."""

    fee: Values = 0.0  # a ratio; negative for a rebate
    slippage: Values = 0.0  # a ratio
    impact: Values = 0.0  # the ratio that a fill of one unit pays: the square-root law

    @classmethod
    def of_pair(cls, rules: Rules, candles: np.ndarray) -> Self:
        """One pair's costs on each of its `candles` (rows,), for values in levered stakes."""
        return cls(rules.fee, rules.slippage, candles["impact"])

    @classmethod
    def of_book(cls, rules: Sequence[Rules], candles: np.ndarray) -> Self:
        """The costs on `candles` (..., pairs), for values in the stake currency."""
        fee, slippage, stake = np.array(
            [(own.fee, own.slippage, own.stake * own.leverage or 1.0) for own in rules]
        ).T
        return cls(fee, slippage, np.nan_to_num(candles["impact"]) / np.sqrt(stake))

    def at(self, row: int | np.ndarray) -> Self:
        """The costs on one row of the candles that they were made from."""
        return replace(self, impact=self.impact[row])

    def in_units_of(self, value: Values) -> Self:
        """The same costs for values counted in multiples of `value`, such as shares of equity."""
        return replace(self, impact=self.impact * np.sqrt(value))

    @property
    def proportional(self) -> Values:
        """The ratio that a plan counts on. A rebate is no reason to trade."""
        return np.maximum(self.fee + self.slippage, 0.0)

    def ratio(self, traded: Values) -> Values:
        """What a plan counts on for a fill of the value `traded`, as a ratio of it."""
        return self.proportional + self.impact * abs(traded) ** 0.5

    def fees(self, traded: Values) -> Values:
        return self.fee * abs(traded)

    def slipped(self, traded: Values) -> Values:
        return self.slippage * abs(traded)

    def impact_cost(self, traded: Values) -> Values:
        return self.impact * abs(traded) ** 1.5

    def total(self, traded: Values) -> Values:
        return self.fees(traded) + self.slipped(traded) + self.impact_cost(traded)
