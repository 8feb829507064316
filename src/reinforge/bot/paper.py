"""A bot's paper trades, and the edge alarm on them. Both are kept across restarts."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from reinforge.bot.background import Background
from reinforge.data.candles import DAY
from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError
from reinforge.io.documents import Document
from reinforge.models.model import TrainedModel
from reinforge.records.training import TrainingRecord, record_path
from reinforge.sim.account import ACCOUNT
from reinforge.trading.accounts import SimulatedAccount
from reinforge.trading.alarm import Alarm, PaperDays, add_paper_days
from reinforge.trading.inference import PredictionRequest, memory_rows

logger = logging.getLogger(__name__)

_MOST_PENDING_CANDLES = 48  # well within those that a bot holds


class PaperAccount(BaseModel):
    close: float  # of the last candle that it has lived through
    accounts: dict[str, list[float]] = {}  # by ACCOUNT's fields: the last few candles'
    days: PaperDays = {}  # that the alarm has not yet counted


class PaperState(Document):
    alarm: Alarm = Alarm()
    counted: int = 0  # the end of the last day that the alarm has counted
    pairs: dict[str, PaperAccount] = {}


class PaperTrading:
    """It simulates the candles in batches, because each batch runs the strategy again."""

    def __init__(
        self,
        root: Path,
        predict: Callable[[PredictionRequest], pd.DataFrame],
        complete: Callable[[PairData], PairData],
        action_orders: np.ndarray | None,
        background: Background | None = None,
    ) -> None:
        """`complete` adds funding and the strategy's conditions to a pair's data.

        With a `background` it runs there, and `catch_up` trades each batch once it is ready.
        """
        self._background = background
        self._batches: dict[str, tuple[Future[PairData], str, TrainedModel]] = {}
        self._root, self._predict, self._complete = root, predict, complete
        self._action_orders, self._path = action_orders, root / "records" / "alarm.json"
        self._state = PaperState.load(self._path) or PaperState()
        self._close = 0.0  # of the latest candle of any pair
        self._models: dict[str, TrainedModel] = {}  # that each pair's pending candles belong to

    @property
    def alarm(self) -> Alarm:
        return self._state.alarm

    def count_days(self, close: float) -> None:
        """At the first call for a new `close`, count the days that every pair has traded."""
        state = self._state
        if close <= self._close or self._batches:
            return
        # After a restart, the pairs have yet to catch up.
        reported = self._close or min((own.close for own in state.pairs.values()), default=0)
        self._close, last = close, min(reported, close - 1)
        ends = sorted({end for own in state.pairs.values() for end in own.days if end <= last})
        if not ends:
            return
        alarm, in_order = state.alarm, [state.pairs[pair] for pair in sorted(state.pairs)]
        for end in ends:
            days = [own.days.pop(end) for own in in_order if end in own.days]
            alarm = alarm.after(end, days) if end > state.counted else alarm
        listed = {pair: own for pair, own in state.pairs.items() if own.close >= ends[-1] - DAY}
        self._state = PaperState(alarm=alarm, counted=max(state.counted, ends[-1]), pairs=listed)
        self._state.save(self._path)

    def follow(self, data: PairData, name: str, model: TrainedModel) -> None:
        """Note that `model`, stored under `name`, decides at the close of the last row."""
        if data.pair in self._batches:
            return
        close, own = data.closes[-1], self._state.pairs.get(data.pair)
        earlier, self._models[data.pair] = self._models.get(data.pair, model), model
        if earlier.train_end == model.train_end:  # an update keeps the path of its estimates
            earlier = model
        if own is None or not data.closes[0] <= own.close <= close:
            self._state.pairs[data.pair] = PaperAccount(close=close, days=own.days if own else {})
        elif own.close < close and (
            earlier is not model
            or close // DAY > own.close // DAY
            or close - own.close >= _MOST_PENDING_CANDLES * 60 * data.rules.candle_minutes
        ):
            if self._background:
                completed = self._background.submit(partial(self._complete, data))
                self._batches[data.pair] = completed, name, earlier
                return
            self._trade(own, self._complete(data), name, earlier)
        else:
            return
        self._state.save(self._path)

    def catch_up(self) -> None:
        """Trade the batches that are ready. One that fails is part of the pair's next."""
        for pair in [pair for pair, batch in self._batches.items() if batch[0].done()]:
            completed, name, model = self._batches.pop(pair)
            try:
                self._trade(self._state.pairs[pair], completed.result(), name, model)
                self._state.save(self._path)
            except Exception as error:  # raised, it would cost a real trade its exit
                is_known = isinstance(error, ReinforgeError)
                logger.error("The edge alarm lags for %s: %s", pair, error, exc_info=not is_known)

    def _trade(self, own: PaperAccount, data: PairData, name: str, model: TrainedModel) -> None:
        first, last = int(data.closes.searchsorted(own.close)), len(data.frame) - 1
        earlier = np.zeros(len(own.accounts.get("side", [0])), dtype=ACCOUNT)
        for field, values in own.accounts.items():
            earlier[field] = values
        account = SimulatedAccount(data, first, earlier)
        rows = slice(max(first, data.rows_between(model.train_end, model.train_end).start), last)
        if rows.start < last:
            account.advance_to(rows.start)
            state = account.accounts[rows.start]
            predictions = self._predict(
                PredictionRequest(model, data, rows, account.position, state)
            )
            account.halt(rows.start + np.flatnonzero(model.halted(data, rows)))
            account.place(rows, predictions, self._action_orders)
        account.advance_to(last)

        record = TrainingRecord.load(record_path(self._root, name, model.train_end))
        gains = account.steps["wallet_gain"][rows]
        add_paper_days(own.days, data.pair, data.closes[1:][rows], gains, record)
        kept = account.accounts[-memory_rows(model.agent) :]
        own.close = data.closes[-1]
        own.accounts = {field: kept[field].tolist() for field in ACCOUNT.names or ()}
