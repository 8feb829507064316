"""A pair's positions in the simulator. Where freqtrade's are the same, so are the actions."""

import numpy as np

from reinforge.sim.actions import NEUTRAL
from reinforge.sim.observations import Position

_SAME_EXPOSURE, _SAME_PROFIT = 1e-7, 1e-9  # an agent is shown them as float32


class SimulatedPositions:
    def __init__(self, accounts: np.ndarray) -> None:
        """`accounts` is (rows,) of ACCOUNT, at each row's close."""
        self.sides = accounts["side"].astype(np.int8)
        self._ages = accounts["age"] * (self.sides != 0)
        self._exposures, self._profits = (
            accounts["exposure"].copy(),
            accounts["price_profit"].copy(),
        )
        # The rows that hold what the row before did, with no fill between.
        self._is_steady = np.r_[False, (self.sides[1:] == 0) | (np.diff(self._ages) == 1)]
        for name in ("side", "exposure", "amount", "average_price"):
            self._is_steady[1:] &= accounts[name][1:] == accounts[name][:-1]

    def at(self, row: int) -> Position:
        return Position(
            int(self.sides[row]), self._exposures[row], int(self._ages[row]), self._profits[row]
        )

    def is_same(self, row: int, real: Position) -> bool:
        return bool(
            real.side == self.sides[row]
            and abs(real.exposure - self._exposures[row]) <= _SAME_EXPOSURE
            and real.age == self._ages[row]
            and abs(real.profit - self._profits[row]) <= _SAME_PROFIT
        )

    def calm_rows(self, actions: np.ndarray, usable: np.ndarray, sized: bool) -> np.ndarray:
        """Return the rows that follow no fill, ask for no other side, and have a next candle."""
        keeps_side = np.sign(actions) == self.sides if sized else actions == NEUTRAL
        calm = self._is_steady & (keeps_side | ~usable)
        calm[-1:] = False
        return calm
