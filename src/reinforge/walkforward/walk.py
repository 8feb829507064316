"""The walk forward: a model for each window, and each pair's predictions in order.

It stands in for FreqAI's own loop, which hides failed trainings, gives a window no earlier rows,
and reuses cached predictions whatever made them.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import date_of
from reinforge.data.faults import describe_faults
from reinforge.data.features import columns_for, feature_columns, feature_values
from reinforge.data.halts import undecided_limit
from reinforge.data.pair import PairData
from reinforge.errors import DataError, ReinforgeError, describe_os_error
from reinforge.models.fingerprint import digest
from reinforge.models.model import POOLED, VOLATILITY_CANDLES, TrainedModel
from reinforge.models.recipe import Recipe
from reinforge.models.store import ModelFiles
from reinforge.models.training_data import TrainingRequest
from reinforge.records.training import TrainingRecord, record_path
from reinforge.settings.root import Settings
from reinforge.trading.accounts import ExecutedAccount, SimulatedAccount
from reinforge.trading.alarm import PaperDays, add_paper_days
from reinforge.trading.inference import PredictionRequest, memory_rows
from reinforge.walkforward.jobs import TrainingSequence
from reinforge.walkforward.predictions import load_predictions, save_predictions
from reinforge.walkforward.windows import Window, buffered

logger = logging.getLogger(__name__)


class WindowModel(NamedTuple):
    window: Window
    model: TrainedModel
    record: TrainingRecord | None


class PredictedWindow(NamedTuple):
    rows: slice
    model: TrainedModel
    record: TrainingRecord | None
    predictions: pd.DataFrame  # the action is its first column with an "&" in its name


class PairResult(NamedTuple):
    data: PairData
    windows: list[PredictedWindow]
    account: SimulatedAccount  # after the last row

    def paper_days(self) -> PaperDays:
        days, returns = PaperDays(), self.account.steps["wallet_gain"]
        for rows, _, record, _ in self.windows:
            add_paper_days(days, self.data.closes[1:][rows], returns[rows], record)
        return days


@dataclass
class WalkForward:
    settings: Settings
    root: Path  # the identifier's folder
    recipe: Recipe
    windows: Sequence[Window]
    train: Callable[[TrainingRequest], TrainedModel]
    predict: Callable[[PredictionRequest], pd.DataFrame]
    has_other_pairs: bool = False  # if so, one pair's bad data only costs that pair its window
    reward_columns: Sequence[str] = ()  # they count towards a model's fingerprint
    action_orders: np.ndarray | None = None  # each action's order, if they are not the usual five
    skipped: list[str] = field(default_factory=list)  # a message for each window left out
    cautions: list[str] = field(default_factory=list)  # on broken candles and features
    _trained_ahead: set[str] = field(default_factory=set)  # fingerprints

    def chains(self, name: str, pairs: Sequence[PairData]) -> Iterator[TrainingSequence]:
        """Yield the trainings that `models` would run, for `train_sequences` to store first."""
        windows = [each for each in self.windows if name == POOLED or _traded_rows(pairs[0], each)]
        recipe, settings = self.recipe.with_data(pairs, self.settings), self.settings

        def chain(own: Sequence[Window]) -> TrainingSequence:
            previous = None
            for window in own:
                try:
                    request = self._request(name, pairs, window, recipe, previous)
                except DataError:  # `models` meets it again, and reports it
                    return
                if stored := self._stored(request):
                    model = stored[0]
                else:
                    model = yield request
                    self._places(request)[0].save(model)
                    self._trained_ahead.add(request.fingerprint)
                previous = model if settings.continues_training else None

        if settings.continues_training or settings.search.enabled:  # each starts from the last
            yield chain(windows)
        else:
            yield from (chain([window]) for window in windows)

    def models(self, name: str, pairs: Sequence[PairData]) -> Iterator[WindowModel]:
        """Yield each window's model for one pair or the pool, from the store or newly trained."""
        recipe, previous = self.recipe.with_data(pairs, self.settings), None
        for number, window in enumerate(self.windows, start=1):
            if name != POOLED and not _traded_rows(pairs[0], window):
                continue
            logger.info(
                "Window %d of %d for %s: training up to %s.",
                *(number, len(self.windows), name, f"{date_of(window.train_end):%F %R}"),
            )
            try:
                model, record = self._model(self._request(name, pairs, window, recipe, previous))
            except Exception as error:
                self.fail(name, window, error)
                continue
            previous = model if self.settings.continues_training else None
            # Only the next training needs a replay buffer.
            yield WindowModel(
                window, replace(model, agent=replace(model.agent, experience={})), record
            )

    def run(self, data: PairData, models: Iterable[WindowModel]) -> PairResult:
        """Predict a pair's windows in order, each from the position that the last one left."""
        start = self.windows[0].train_end
        first = max(data.rows_between(start, start).start, data.first_traded_row)
        executes = self.settings.rl.executes
        account = (ExecutedAccount if executes else SimulatedAccount)(data, first)
        predicted: list[PredictedWindow] = []
        for fault in describe_faults(data, first):
            if fault not in self.cautions:
                logger.warning(fault)
                self.cautions.append(fault)

        def advance_to(row: int) -> None:
            if not executes:  # no trade waits through the windows that have no model
                undecided = predicted[-1].rows.stop if predicted else first
                account.halt(slice(undecided + undecided_limit(data.rules), row))
            account.advance_to(row)

        for window, model, record in models:
            if not (rows := _traded_rows(data, window)):
                continue
            advance_to(rows.start)
            request = PredictionRequest(
                model, data, rows, account.position, account.accounts[rows.start]
            )
            if isinstance(account, ExecutedAccount):
                request = replace(request, order=account.order)
            try:
                halted = model.halted(data, rows)
                predictions = self._predictions(request, account)
            except Exception as error:
                self.fail(data.pair, window, error)
                continue
            account.halt(rows.start + np.flatnonzero(halted))
            account.place(rows, predictions, self.action_orders)
            predicted.append(PredictedWindow(rows, model, record, predictions))
        advance_to(len(data.candles) - 1)
        if not any(_traded_rows(data, window) for window in self.windows):
            advice = "Download more of them, or take the pair out of the whitelist."
            self.fail(
                data.pair,
                None,
                DataError(f"It has no candles to trade after its training period. {advice}"),
            )
        return PairResult(data, predicted, account)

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

    def _request(
        self,
        name: str,
        pairs: Sequence[PairData],
        window: Window,
        recipe: Recipe,
        previous: TrainedModel | None,
    ) -> TrainingRequest:
        period = buffered(
            window.train_start, window.train_end, self.settings, pairs[0].rules.candle_minutes
        )
        parts = [data.take(data.rows_between(*period)) for data in pairs]
        parts = [part for part in parts if len(part.frame)] or parts[:1]
        content = [self._content(part, slice(None)) for part in parts]
        fingerprint = digest(recipe, name, content, previous and previous.fingerprint)
        return TrainingRequest(name, parts, window.train_end, recipe, fingerprint, previous)

    def _model(self, request: TrainingRequest) -> tuple[TrainedModel, TrainingRecord | None]:
        """Return a stored model with the request's fingerprint, or else train and store one."""
        if stored := self._stored(request):
            if request.fingerprint not in self._trained_ahead:
                logger.info("Reusing the model in %s.", self._places(request)[0].folder)
            return stored
        model = self.train(request)
        self._places(request)[0].save(model)
        return model, TrainingRecord.load(record_path(self.root, request.name, request.train_end))

    def _places(self, request: TrainingRequest) -> tuple[ModelFiles, ModelFiles]:
        """Return where the request's model belongs, and where else it may be."""
        name, end = request.name, request.train_end
        kept, cached = ModelFiles(self.root, name, end), ModelFiles(self.root / "cache", name, end)
        # A model that a bot trained is never overwritten, so the backtest's goes to the cache.
        is_kept = self.settings.save_backtest_models and not kept.metadata().get("trained_live")
        return (kept, cached) if is_kept else (cached, kept)

    def _stored(self, request: TrainingRequest) -> tuple[TrainedModel, TrainingRecord] | None:
        record = TrainingRecord.load(record_path(self.root, request.name, request.train_end))
        if record is None or record.fingerprint != request.fingerprint:
            return None
        place, other = self._places(request)
        for files in place, other:
            if (model := files.load()) and model.fingerprint == request.fingerprint:
                if files is other and place.root == self.root:
                    place.save(model)
                return model, record
        return None

    def _predictions(self, request: PredictionRequest, account: SimulatedAccount) -> pd.DataFrame:
        model, data, rows = request.model, request.data, request.rows
        remembered = max(rows.start - memory_rows(model.agent), 0)
        seen = slice(max(remembered - self.settings.lookback - VOLATILITY_CANDLES, 0), rows.stop)
        fingerprint = digest(
            model.fingerprint,
            self._content(data, seen),
            max(data.first_traded_row - rows.start, 0),
            account.accounts[remembered : rows.start + 1],
            *([request.order, data.take(rows).signals] if self.settings.rl.executes else []),
        )
        path = ModelFiles(self.root, data.pair, model.train_end).predictions
        predictions = load_predictions(path, fingerprint)
        if predictions is None:
            predictions = self.predict(request)
            save_predictions(path, predictions, fingerprint, model.fingerprint)
        else:
            logger.info("Reusing the predictions in %s.", path)
        return predictions

    def _content(self, data: PairData, rows: slice) -> list[object]:
        """Return all that a model or a prediction reads of these rows."""
        frame = data.frame.iloc[rows]
        for_reward = [name for name in columns_for(data.pair, self.reward_columns) if name in frame]
        columns = [*feature_columns(frame), *for_reward]
        values = feature_values(frame, columns).T  # pandas keeps columns together
        return [
            data.pair,
            data.rules,
            str(frame["date"].min()),
            columns,
            values,
            data.candles[rows],
        ]


def pool_members(pairs: Sequence[str], settings: Settings) -> list[str]:
    """Return the pairs that a pooled model trains on, when `pairs` are the ones traded."""
    listed = settings.rl.pool_pairs
    return sorted(set(listed if isinstance(listed, tuple) else pairs))


def _traded_rows(data: PairData, window: Window) -> slice | None:
    rows = data.rows_between(window.train_end, window.trade_end)
    return rows if rows.stop > max(rows.start, data.first_traded_row) else None
