"""A portfolio's paper trades in a bot, and the edge alarm on them. Both outlast a restart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reinforge.data.candles import DAY
from reinforge.data.halts import back_adjusted
from reinforge.data.pair import PairData
from reinforge.io.documents import Document
from reinforge.models.model import POOLED, TrainedModel
from reinforge.portfolio.rebalancing import STAKED_SHARE, Holdings
from reinforge.records.training import TrainingRecord, record_path
from reinforge.trading.alarm import Alarm, PaperDays, add_paper_days
from reinforge.trading.trader import Trader


class PaperBookState(Document):
    alarm: Alarm = Alarm()
    close: int = 0  # of the last decision
    weights: dict[str, float] = {}  # that it led to
    cost: float = 0.0  # of its orders, as a share of equity
    days: PaperDays = {}  # that the alarm has not yet counted


class PaperBook:
    """Its orders fill at the close that they were decided at, and it has no stops."""

    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / "records" / "book_alarm.json"
        self._state = PaperBookState.load(self._path) or PaperBookState()

    @property
    def alarm(self) -> Alarm:
        return self._state.alarm

    def count_days(self, close: int) -> None:
        """Have the alarm count the days that have ended before the timestamp `close`."""
        alarm, days = self._state.alarm, dict(self._state.days)
        for end in sorted(end for end in days if end < close):
            alarm = alarm.after(end, [days.pop(end)])
        self._state = self._state.model_copy(update={"alarm": alarm, "days": days})

    def follow(
        self, trader: Trader, model: TrainedModel, pairs: Sequence[PairData], equity: float
    ) -> None:
        """Live up to the last close of `pairs`, which are the trader's, and decide there."""
        state, close = self._state, int(pairs[0].closes[-1])
        if close <= state.close or equity <= 0:
            return
        days = dict(state.days)
        before = np.array([state.weights.get(data.pair, 0.0) for data in pairs])
        growth, funding = np.array([_since(data, state.close) for data in pairs]).T
        gain = before @ (growth - 1 - funding) - state.cost
        if state.close:
            seconds = round(60 * pairs[0].rules.candle_minutes)
            closes = np.arange(max(state.close, close - DAY) + seconds, close + 1, seconds)
            gains = np.r_[np.zeros(len(closes) - 1), gain] if len(closes) else np.zeros(0)
            record = TrainingRecord.load(record_path(self._root, POOLED, model.train_end))
            add_paper_days(days, POOLED, closes, gains, record)

        values = equity * before * growth / max(1 + gain, 0.01)
        prices = np.array([data.candles["close"][-1] for data in pairs])
        worth = np.abs(values) / pairs[0].rules.leverage
        cash, free = STAKED_SHARE * equity - worth.sum(), np.zeros(len(pairs), np.uint8)
        orders = trader.step(
            close, Holdings(values / prices, worth, cash, equity, free, len(pairs))
        )
        fees = np.array([data.rules.fee + data.rules.slippage for data in pairs])
        self._state = PaperBookState(
            alarm=state.alarm,
            close=close,
            weights=dict(zip(trader.pairs, orders.weights.tolist(), strict=True)),
            cost=float(fees @ np.abs(orders.weights - orders.held)),
            days=days,
        )
        self._state.save(self._path)


def _since(data: PairData, close: int) -> tuple[float, float]:
    """Return the price's growth since a timestamp, and the funding of a long, as a ratio."""
    candles = back_adjusted(
        data.candles[min(data.closes.searchsorted(close), len(data.closes) - 1) :]
    )
    paid = (candles["funding"] + candles["earlier_funding"])[1:].sum()
    return candles["close"][-1] / candles["close"][0], paid / candles["close"][0]
