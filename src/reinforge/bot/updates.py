"""A bot's updates between trainings: once a period, each model learns its pairs' new candles.

The rows come from the frames that the bot has decided on. What those lack, after a pause or for a
pair that is late, set aside or not traded, is read from the history. Estimates that have learned
the candles before row b first act on row b, so an update has a whole candle to finish.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from reinforge.bot.retraining import Retraining
from reinforge.data.candles import candle_number, date_of
from reinforge.data.features import columns_for
from reinforge.data.pair import PairData
from reinforge.data.panel import LOOKBACK, update_period
from reinforge.errors import DataError, ReinforgeError
from reinforge.models.model import POOLED, VOLATILITY_CANDLES, TrainedModel
from reinforge.models.store import ModelFiles
from reinforge.models.updating import candle_seconds, recent, with_signal_weights
from reinforge.parallel.stopping import Stopped
from reinforge.records.training import amend_record, record_path

logger = logging.getLogger(__name__)

_LATE_SECONDS = 15 * 60  # and at most half a candle: how long the bot's own frames may take
_PATIENCE_SECONDS = 3600  # before an update goes on without a pair whose download fails
_BRIEF_SECONDS = 10.0
_CATCH_UP_CANDLES = 8192  # at a time, to bound the memory


class CandlesAwaited(DataError):
    """The exchange has not given candles that it should have. Another try may get them."""


class History(Protocol):
    """Where an update gets the rows that the bot does not hold."""

    @property
    def warm_up(self) -> int:
        """The first rows of a bot's frame, on which its indicators are not yet right."""

    def members(self, name: str) -> list[str]:
        """Return the pairs that a model learns from at present."""

    def read(
        self, pairs: Sequence[str], start: int, end: int
    ) -> Mapping[str, PairData | Exception]:
        """Return each pair's rows between two timestamps, or why it has none. It may download."""


class Updates:
    """Its thread replaces the entries of `models`, under `lock`."""

    def __init__(
        self,
        models: dict[str, TrainedModel],
        root: Path,
        history: History | None,
        notify: Callable[[str], None],
        announce: Callable[[str, TrainedModel, TrainedModel], None],
    ) -> None:
        """`announce` is given a model's name, and the model before and after each update."""
        self._models, self._root, self._history = models, root, history
        self._notify, self._announce = notify, announce
        self.lock, self._is_stopped = threading.Lock(), False
        self._queue = Retraining(self._update, "Updating")
        self._held: dict[str, PairData] = {}  # each pair's latest frame
        self._offset = 0.0  # of the closes from whole candles since 1970: weeks begin on Monday
        # Each of these is by the model's name.
        self._goals: dict[str, int] = {}  # the `updated` to reach
        self._awaited_since: dict[str, float] = {}
        self._failing_since: dict[str, float] = {}
        self._left_out: dict[str, set[str]] = {}  # of its last update
        self._reported: set[str] = set()  # that its updates fail

    def note(self, name: str, pairs: Sequence[PairData]) -> None:
        """Hold the frames that the bot decides on, so that no feature is computed twice."""
        if self._learner(name):
            self._held |= {data.pair: data for data in pairs}
            self._offset = pairs[0].closes[-1] % (60 * pairs[0].rules.candle_minutes)

    def keep_only(self, names: Collection[str], pairs: Collection[str]) -> None:
        self._queue.keep_only(names)
        self._held = {pair: data for pair, data in self._held.items() if pair in pairs}

    def request_if_due(self, name: str, now: float) -> None:
        """Start an update once a period has ended, and all its candles are in or overdue."""
        if not (self._history and (model := self._learner(name))):
            return
        seconds, closed = candle_seconds(model), self._closed(model, now)
        if (updated := model.updated or 0) >= (goal := _period_start(model, closed)):
            return
        waited = now - self._offset - goal * seconds
        if (
            updated < _period_start(model, closed - 1)
            or waited >= min(seconds / 2, _LATE_SECONDS)
            or all(_reaches(self._held.get(pair), goal) for pair in self._history.members(name))
        ):
            self._goals[name] = goal
            self._queue.request(name)

    def awaited(self, names: Collection[str], now: float, patience: float) -> set[str]:
        """Return the models whose update the latest candle needs, for `patience` seconds at most.

        Most catch up in a moment, so the first loop that needs one waits briefly for it.
        """
        behind = {name for name in names if self._is_catching_up(name, now)}
        if behind and not self._awaited_since:
            self._queue.wait(min(_BRIEF_SECONDS, patience))
        since = {name: self._awaited_since.get(name, now) for name in behind}
        self._awaited_since = {x: since[x] for x in behind if self._is_catching_up(x, now)}
        return {name for name, first in self._awaited_since.items() if now - first < patience}

    def record(self, name: str, model: TrainedModel) -> None:
        """Add the signals' latest weights to the record of the model's training."""
        change = partial(with_signal_weights, model=model)
        amend_record(record_path(self._root, name, model.train_end), change)

    def stop(self) -> None:
        self._is_stopped = True
        self._queue.join()

    def _learner(self, name: str) -> TrainedModel | None:
        model = self._models.get(name)
        return model if model and model.updated is not None else None

    def _is_catching_up(self, name: str, now: float) -> bool:
        if not (self._queue.is_under_way(name) and (model := self._learner(name))):
            return False
        return (model.updated or 0) < _period_start(model, self._closed(model, now) - 1)

    def _closed(self, model: TrainedModel, now: float) -> int:
        """Return the number of the first candle that has not closed."""
        return int((now - self._offset) // candle_seconds(model))

    def _update(self, name: str) -> None:
        with self.lock:
            if not (before := self._learner(name)):
                return
            try:
                self._catch_up(name, before, self._goals[name])
            except Exception as error:
                self._report(name, error)
                raise
            finally:
                self._announce(name, before, self._models.get(name, before))
        self._failing_since.pop(name, None)
        self._reported.discard(name)

    def _catch_up(self, name: str, model: TrainedModel, goal: int) -> None:
        """Learn the candles before `goal`, and store the state after each stretch of them."""
        first, step = model.updated or 0, _period_start(model, _CATCH_UP_CANDLES)
        for stop in reversed(range(goal, first, -step)):
            if self._is_stopped:
                raise Stopped
            start = max(model.updated or 0, stop - step - LOOKBACK)
            if pairs := self._rows(name, model, start, stop, is_last=stop == goal):
                self._models[name] = model = recent(model).partial_fit(pairs)
                self._store(name, model)
        if (model.updated or 0) < goal:
            raise DataError(f"No pair has its candles up to {_date(model, goal)}.")
        logger.info("%s has learned the candles up to %s.", name, _date(model, goal))

    def _store(self, name: str, model: TrainedModel) -> None:
        try:
            self.record(name, model)
            ModelFiles(self._root, name, model.train_end).save_state(model)
        except OSError as error:  # a restart learns those candles again
            logger.error("What %s has learned cannot be saved: %s", name, error)

    def _rows(
        self, name: str, model: TrainedModel, start: int, stop: int, is_last: bool
    ) -> list[PairData]:
        """Return the members' rows for learning the candles from the number `start` to `stop`."""
        assert self._history is not None
        members, held, seconds = (
            self._history.members(name),
            dict(self._held),
            candle_seconds(model),
        )
        found = {pair: held[pair] for pair in members if pair in held}
        lacking = [pair for pair in members if not self._covers(held.get(pair), model, start, stop)]
        since, errors = start - LOOKBACK - VOLATILITY_CANDLES, dict[str, Exception]()
        read = self._history.read(lacking, since * seconds, stop * seconds) if lacking else {}
        for pair, rows in read.items():
            if isinstance(rows, Exception):
                errors[pair] = rows
                continue
            found[pair] = rows
            if is_last and not _reaches(rows, stop):
                errors[pair] = CandlesAwaited(f"The exchange has not sent {pair}'s latest candles.")
        for pair, data in list(found.items()):
            if missing := sorted(set(columns_for(pair, model.features)) - set(data.frame)):
                errors[pair] = DataError(f"{pair} does not have the features {missing}.")
                del found[pair]
        if errors and is_last and not any(_reaches(data, stop) for data in found.values()):
            raise next(iter(errors.values()))
        self._go_on_despite(name, errors)
        parts = [data.take(data.rows_between(0, stop * seconds)) for data in found.values()]
        return sorted((data for data in parts if len(data.frame)), key=lambda data: data.pair)

    def _covers(self, data: PairData | None, model: TrainedModel, start: int, stop: int) -> bool:
        assert self._history is not None
        if data is None or not _reaches(data, stop):
            return False
        earlier = LOOKBACK + VOLATILITY_CANDLES * (data.pair not in model.volatilities)
        first = candle_number(data.frame["date"].iloc[0], data.rules)
        return first + self._history.warm_up + earlier <= start

    def _go_on_despite(self, name: str, errors: Mapping[str, Exception]) -> None:
        """Raise if the update should be tried again, since yesterday's estimates cost little."""
        new = sorted(set(errors) - self._left_out.get(name, set()))
        awaited = [errors[pair] for pair in new if isinstance(errors[pair], CandlesAwaited)]
        if awaited and time.time() < self._failing_since.get(name, time.time()) + _PATIENCE_SECONDS:
            raise awaited[0]
        for pair in new:
            cause = errors[pair]
            logger.warning(
                "%s is updated without some candles of %s. %s",
                *(name, pair, cause),
                exc_info=None if isinstance(cause, ReinforgeError) else cause,
            )
        self._left_out[name] = set(errors)

    def _report(self, name: str, error: Exception) -> None:
        """Send one message, once the updates have failed for longer than a late candle takes."""
        since = self._failing_since.setdefault(name, time.time())
        if time.time() >= since + _PATIENCE_SECONDS and name not in self._reported:
            self._reported.add(name)
            title = "The pooled model" if name == POOLED else f"The model of {name}"
            self._notify(f"{title} cannot be updated, and trades on what it knows: {error}")


def _period_start(model: TrainedModel, candle: int) -> int:
    return candle - candle % update_period(candle_seconds(model) / 60)


def _reaches(data: PairData | None, stop: int) -> bool:
    """Whether the rows include the candle before the number `stop`."""
    if data is None or data.frame.empty:
        return False
    return candle_number(data.frame["date"].iloc[-1], data.rules) >= stop - 1


def _date(model: TrainedModel, candle: int) -> str:
    return f"{date_of(candle * candle_seconds(model)):%F %R}"
