"""The walk forward: a model for each window, in order. `pair_walk` trades a pair with them.

It stands in for FreqAI's own loop, which hides failed trainings, gives a window no earlier rows,
and reuses cached predictions whatever made them.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from reinforge.data.candles import date_of
from reinforge.data.faults import describe_faults
from reinforge.data.pair import PairData
from reinforge.errors import DataError, ReinforgeError, describe_os_error
from reinforge.models.fingerprint import digest
from reinforge.models.model import POOLED, TrainedModel
from reinforge.models.recipe import Recipe
from reinforge.models.renewal import is_renewable, renewed, renewed_record
from reinforge.models.training_data import TrainingRequest
from reinforge.models.updating import recent, updated_until, with_signal_weights
from reinforge.records.training import TrainingRecord, record_path
from reinforge.settings.root import Settings
from reinforge.walkforward.jobs import TrainingSequence
from reinforge.walkforward.model_cache import ModelCache, content
from reinforge.walkforward.windows import Window, buffered

logger = logging.getLogger(__name__)


class WindowModel(NamedTuple):
    window: Window
    model: TrainedModel
    record: TrainingRecord | None


@dataclass
class WalkForward:
    settings: Settings
    root: Path  # the identifier's folder
    recipe: Recipe
    windows: Sequence[Window]
    train: Callable[[TrainingRequest], TrainedModel]  # FreqAI's passes through a user's overrides
    has_other_pairs: bool = False  # if so, one pair's bad data only costs that pair its window
    reward_columns: Sequence[str] = ()  # they count towards a model's fingerprint
    # Models by name, such as a bot's, in place of trainings. They only go on learning.
    given: Callable[[str], Sequence[WindowModel]] | None = None
    has_own_training: bool = False  # a user's `train` or `fit` must see every window
    skipped: list[str] = field(default_factory=list)  # a message for each window left out
    cautions: list[str] = field(default_factory=list)  # on broken candles and features
    _trained: set[str] = field(default_factory=set)  # the fingerprints of this walk's trainings

    def sequences(self, name: str, pairs: Sequence[PairData]) -> Iterator[TrainingSequence]:
        """Yield the trainings that `models` would run, for `train_in_parallel` to run first."""
        missing = () if self.given else self._missing(name, pairs)
        if self.settings.continues_training or self.settings.search.enabled:
            yield list(missing)  # each starts from the last
        else:
            yield from ([request] for request in missing)

    def store(self, request: TrainingRequest, model: TrainedModel) -> None:
        """Keep a newly trained model, for `models` and for later walks."""
        self._cache.files(request).save(model)
        self._trained.add(request.fingerprint)

    def models(self, name: str, pairs: Sequence[PairData]) -> Iterator[WindowModel]:
        """Yield each window's model for one pair or the pool, from the store or newly trained.

        One that keeps learning goes on from the last window's, and has learned through its own
        window: it acts on each row there with what was known at that row's close.
        """
        if self.given:
            for window, own, record in self.given(name):
                yield _recorded(window, updated_until(own, pairs, window.trade_end), record)
            return
        previous: TrainedModel | None = None
        last: WindowModel | None = None
        for window in self._windows_of(name, pairs):
            logger.info(
                "Window %d of %d for %s: training up to %s.",
                *(self.windows.index(window) + 1, len(self.windows), name),
                f"{date_of(window.train_end):%F %R}",
            )
            try:
                earlier = found = None
                if last:  # it is behind if a window was skipped
                    earlier = recent(updated_until(last.model, pairs, window.train_end))
                    if last.record and self._renews:
                        found = self._renewed(name, pairs, window, earlier, last.record)
                if not found:
                    continued = previous.fingerprint if previous else None
                    request = self._request(name, pairs, window, continued)
                    trained = self._stored_or_trained(replace(request, previous=previous))
                    model = self._continued(request, trained, earlier)
                    found = WindowModel(window, model, self._cache.record(request))
                    previous = trained if self.settings.continues_training else None
                last = found._replace(model=updated_until(found.model, pairs, window.trade_end))
            except Exception as error:
                self.fail(name, window, error)
                continue
            yield _recorded(*last)

    def note_faults(self, data: PairData, first_row: int) -> None:
        """Warn once of each fault in a pair's candles and features from `first_row` on."""
        for fault in describe_faults(data, first_row):
            if fault not in self.cautions:
                logger.warning(fault)
                self.cautions.append(fault)

    def fail(self, name: str, window: Window | None, error: Exception) -> None:
        """Note that a window or a whole pair is left out, or raise if it may not be."""
        if isinstance(error, OSError) and describe_os_error(error):  # it would fail every window
            raise error
        where = f"{name} failed"
        if window:
            start, stop = date_of(window.train_end), date_of(window.trade_end)
            where += f" in the window from {start:%F %T} to {stop:%F %T}"
        failure = f"{where}: {error}"
        if not isinstance(error, ReinforgeError):
            logger.error("%s:", where, exc_info=error)
            failure = f"{where}: {type(error).__name__}: {error}"
        is_own_data = isinstance(error, DataError) and self.has_other_pairs and name != POOLED
        if not (is_own_data or self.settings.rl.skip_failed_windows):
            raise ReinforgeError(
                f"{failure}\nFinished windows are kept. To go on without such windows, set "
                "freqai.rl_config.skip_failed_windows."
            ) from error
        logger.warning("Skipped, so the agent does not act there: %s", failure)
        self.skipped.append(failure)

    def check_something_traded(self, n_traded_pairs: int) -> None:
        """Raise if every pair was skipped."""
        if self.skipped and not (n_traded_pairs or self.settings.rl.skip_failed_windows):
            raise ReinforgeError(f"No pair could be traded. {self.skipped[0]}")

    @property
    def _cache(self) -> ModelCache:
        return ModelCache(self.root, self.settings.save_backtest_models)

    @property
    def _renews(self) -> bool:
        return is_renewable(self.settings) and not self.has_own_training

    def _windows_of(self, name: str, pairs: Sequence[PairData]) -> list[Window]:
        return [each for each in self.windows if name == POOLED or traded_rows(pairs[0], each)]

    def _missing(self, name: str, pairs: Sequence[PairData]) -> Iterator[TrainingRequest]:
        """Yield the requests whose models are not stored, each with the stored one before it."""
        previous, fingerprint = None, None
        for window in self._windows_of(name, pairs)[: 1 if self._renews else None]:
            with suppress(DataError):  # `models` meets it again, and reports it
                request = self._request(name, pairs, window, fingerprint)
                if (stored := self._cache.load(request)) is None:
                    yield replace(request, previous=previous)
                if self.settings.continues_training:
                    previous, fingerprint = stored, request.fingerprint

    def _request(
        self,
        name: str,
        pairs: Sequence[PairData],
        window: Window,
        previous: str | None,
        since: int = 0,
    ) -> TrainingRequest:
        """`previous` is the fingerprint of the model that it continues, which saw up to `since`."""
        recipe = self.recipe.with_data(pairs, self.settings)
        period = buffered(
            window.train_start, window.train_end, self.settings, pairs[0].rules.candle_minutes
        )
        parts = [data.take(data.rows_between(*period)) for data in pairs]
        parts = [part for part in parts if len(part.frame)] or parts[:1]
        rows = [
            content(part, part.rows_between(since, period[1]), self.reward_columns)
            for part in parts
        ]
        fingerprint = digest(recipe, name, rows, previous)
        return TrainingRequest(name, parts, window.train_end, recipe, fingerprint)

    def _stored_or_trained(self, request: TrainingRequest) -> TrainedModel:
        if (model := self._cache.load(request)) is None:
            self.store(request, model := self.train(request))
        elif request.fingerprint not in self._trained:
            logger.info("Reusing the model in %s.", self._cache.files(request).folder)
        return model

    def _continued(
        self, request: TrainingRequest, trained: TrainedModel, earlier: TrainedModel | None
    ) -> TrainedModel:
        """Return the `trained` model, going on from what `earlier` has learned."""
        # Only the next training needs a replay buffer.
        model = replace(trained, agent=replace(trained.agent, experience={}))
        if model.updated is None:
            return model
        model = model.continued_from(earlier) if earlier else model
        # So that a bot or a replay that starts with this window's model goes on as the walk does.
        self._cache.files(request).save_state(model, is_first=True)
        return model

    def _renewed(
        self,
        name: str,
        pairs: Sequence[PairData],
        window: Window,
        earlier: TrainedModel,
        record: TrainingRecord,
    ) -> WindowModel | None:
        """Return and store `earlier` as the window's model, unless that needs a training."""
        request = self._request(name, pairs, window, earlier.fingerprint, since=earlier.train_end)
        if not (model := renewed(earlier, request, self.settings)):
            return None
        self._cache.files(request).save(model)
        record = renewed_record(record, model)
        if record.forecast:
            logger.info("Renewed %s without a training: %s.", name, record.forecast.summary())
        record.save(record_path(self.root, name, model.train_end))
        return WindowModel(window, model, record)


def _recorded(window: Window, model: TrainedModel, record: TrainingRecord | None) -> WindowModel:
    return WindowModel(
        window, model, record and with_signal_weights(record, model, window.trade_end)
    )


def pool_members(pairs: Sequence[str], settings: Settings) -> list[str]:
    """Return the pairs that a pooled model trains on, when `pairs` are the ones traded."""
    listed = settings.rl.pool_pairs
    return sorted(set(listed if isinstance(listed, tuple) else pairs))


def traded_rows(data: PairData, window: Window) -> slice | None:
    """Return the pair's rows in the window's trading period, or None if it trades on none."""
    rows = data.rows_between(window.train_end, window.trade_end)
    return rows if rows.stop > max(rows.start, data.first_traded_row) else None
