"""One pair's orders inside freqtrade's backtest loop, worked from freqtrade's own trade."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reinforge.data.signals import signal_bits
from reinforge.execution.orders import NO_ORDER
from reinforge.execution.schedule import SliceSchedule, next_exposure
from reinforge.freqai.backtest.follower import SAME_ACTION, PairFollower
from reinforge.freqai.inputs.signals import read_signals
from reinforge.freqai.strategy.base import has_our_base, position_stake
from reinforge.freqai.strategy.slices import latest_tags, make_slice


class OrderFollower(PairFollower):
    """The dataframe keeps the strategy's own signals, and the backtester is given the slices'."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Not the plan's signals, since hyperopt changes them in each epoch.
        data, signals = self.plan.data, read_signals(self._analysed)
        self._data = replace(data, signals=signal_bits(signals, data.rules, data.first_traded_row))
        self._tags = latest_tags(signals)
        self._order, self._worked = NO_ORDER, [NO_ORDER] * len(signals)
        self._schedule: SliceSchedule | None = None
        self._stakes = np.full(len(signals), self._stake)  # of the trade that each row works on

    def decide(self, moment: float) -> bool:
        if (position := self._move_to(moment)) is None:
            return False
        row, data = self.row, self._data
        self._worked[row] = self._order = order = self._order.at(data, row, position)
        if position.side:
            first = row if self._worked[row - 1].side else row - 1  # the entry's own row too
            self._stakes[first : row + 1] = position_stake(self._strategy, self.pair, self._stake)
        if (window := self._window_of[row]) != self._window:
            self._window, self._schedule = window, None
            if window >= 0:
                own = self.plan.windows[window]
                self._schedule = own.model.schedule(data, own.rows)

        wanted = next_exposure(order, data, row, position, self._schedule)
        if abs(wanted - self.actions[row]) > SAME_ACTION:
            self._write(row, {self._label: wanted})
        self.actions[row], self.wanted[row] = wanted, np.sign(wanted)
        part = make_slice(moment, order.side * order.exposure, wanted, self._tags, row)
        assert has_our_base(self._strategy)
        self._strategy._slices[self.pair], self.signals = part, part.signals()
        return True

    def is_signalled(self) -> bool:
        return True

    def decisions(self) -> dict[str, np.ndarray]:
        worked = zip(self._worked, self._stakes, strict=True)
        orders = pd.DataFrame([each.columns(self._rules, stake) for each, stake in worked])
        return super().decisions() | {name: orders[name].to_numpy() for name in orders}
