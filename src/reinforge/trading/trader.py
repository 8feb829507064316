"""The one step: from a moment of all pairs to what each is to hold.

The API, freqtrade's backtest and a bot all call it, each with its own account's holdings.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reinforge.data.pair import PairData
from reinforge.data.panel import LOOKBACK, Panel
from reinforge.errors import SettingsError
from reinforge.models.model import TrainedModel
from reinforge.policy.protocol import BookPolicy
from reinforge.portfolio.moment import Moment, Targets
from reinforge.portfolio.rebalancing import Holdings, Orders, Rebalancer
from reinforge.settings.root import Settings


class Period(NamedTuple):
    """A model decides at the close of the candles that open from `start` up to `stop`."""

    start: int  # timestamps
    stop: int
    model: TrainedModel


class Trader:
    """Its arrays are in the order of `pairs`. Outside its `periods` it holds nothing."""

    def __init__(
        self, periods: Sequence[Period], pairs: Sequence[PairData], settings: Settings
    ) -> None:
        self._periods, self._data, self._settings = periods, pairs, settings
        self.pairs = [data.pair for data in pairs]
        self._seconds = round(60 * pairs[0].rules.candle_minutes)
        self._starts, self._span = [period.start for period in periods], range(0)
        self.model: TrainedModel | None = None  # that made the last decision

    def step(self, close: int, holdings: Holdings) -> Orders:
        """Decide at the timestamp `close`. Closes come in order."""
        if (candle := close // self._seconds - 1) not in self._span:
            self._begin(candle)
        return self._rebalancer.step(candle - self.panel.origin, holdings)

    def candles(self, close: int) -> np.ndarray:
        """Return (2, pairs) of CANDLE: those of the last `step`, and the ones that follow."""
        row = close // self._seconds - 1 - self.panel.origin
        return self.panel.candles[row : row + 2]

    def _begin(self, candle: int) -> None:
        """Prepare the rows from `candle` to the end of its period, or of the gap that it is in."""
        opened = candle * self._seconds
        index = bisect_right(self._starts, opened)
        period = self._periods[max(index - 1, 0)]
        is_within = period.start <= opened < period.stop
        stop = period.stop if is_within else [*self._starts, opened + 1][index]
        self._span = range(candle, -(-stop // self._seconds))
        self.model = period.model if is_within else None
        self.panel: Panel = period.model.panel(self._data, candle - LOOKBACK, self._span.stop + 1)
        if not isinstance(policy := period.model.agent.policy, BookPolicy):
            raise SettingsError(
                "The model was trained without rl_config.portfolio. Remove that, or use a new "
                "freqai.identifier."
            )
        step = policy.start(self.panel) if is_within else _flat
        self._rebalancer = Rebalancer(step, self.panel, self._settings.rl, self._data[0].stake)


def _flat(moment: Moment) -> Targets:
    return Targets(np.zeros_like(moment.weights))
