"""One pair through a walk's windows: each model's predictions, traded in the simulator."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.halts import undecided_limit
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.models.fingerprint import digest
from reinforge.models.model import VOLATILITY_CANDLES, TrainedModel
from reinforge.models.store import ModelFiles
from reinforge.records.training import TrainingRecord
from reinforge.trading.accounts import ExecutedAccount, SimulatedAccount
from reinforge.trading.alarm import PaperDays, Windows, note_paper_gains, paper_days_of
from reinforge.trading.inference import PredictionRequest, memory_rows
from reinforge.walkforward.model_cache import content
from reinforge.walkforward.predictions import load_predictions, save_predictions
from reinforge.walkforward.walk import WalkForward, WindowModel, traded_rows

logger = logging.getLogger(__name__)

Predict = Callable[[PredictionRequest], pd.DataFrame]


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
        return paper_days_of(self.data.pair, self.data.closes[1:], *self.paper_gains())

    def paper_gains(self) -> tuple[np.ndarray, Windows]:
        windows = ((window.rows, window.record) for window in self.windows)
        return self.account.steps["wallet_gain"], windows


def walk_pair(
    walk: WalkForward,
    data: PairData,
    models: Iterable[WindowModel],
    predict: Predict,
    action_orders: np.ndarray | None = None,
) -> PairResult:
    """Predict a pair's windows in order, each from the position that the last one left.

    `action_orders` has each action's order, if they are not the usual five.
    """
    start = walk.windows[0].train_end
    first = max(data.rows_between(start, start).start, data.first_traded_row)
    executes = walk.settings.rl.executes
    account = (ExecutedAccount if executes else SimulatedAccount)(data, first)
    predicted: list[PredictedWindow] = []
    walk.note_faults(data, first)

    def advance_to(row: int) -> None:
        if not executes:  # no trade waits through the windows that have no model
            undecided = predicted[-1].rows.stop if predicted else first
            account.halt(slice(undecided + undecided_limit(data.rules), row))
        account.advance_to(row)

    for window, model, record in models:
        if not (rows := traded_rows(data, window)):
            continue
        advance_to(rows.start)
        request = PredictionRequest(
            model, data, rows, account.position, account.accounts[rows.start]
        )
        if isinstance(account, ExecutedAccount):
            request = replace(request, order=account.order)
        try:
            halted = model.halted(data, rows)
            predictions = _stored_or_predicted(walk, request, account, predict)
        except Exception as error:
            walk.fail(data.pair, window, error)
            continue
        account.halt(rows.start + np.flatnonzero(halted))
        account.place(rows, predictions, action_orders)
        predicted.append(PredictedWindow(rows, model, record, predictions))
    advance_to(len(data.candles) - 1)
    if not any(traded_rows(data, window) for window in walk.windows):
        problem = DataError(
            "It has no candles to trade after its training period. Download more of them, or "
            "take the pair out of the whitelist."
        )
        walk.fail(data.pair, None, problem)
    result = PairResult(data, predicted, account)
    note_paper_gains(data.pair, *result.paper_gains())
    return result


def _stored_or_predicted(
    walk: WalkForward, request: PredictionRequest, account: SimulatedAccount, predict: Predict
) -> pd.DataFrame:
    model, data, rows, settings = request.model, request.data, request.rows, walk.settings
    remembered = max(rows.start - memory_rows(model.agent), 0)
    seen = slice(max(remembered - settings.lookback - VOLATILITY_CANDLES, 0), rows.stop)
    fingerprint = digest(
        model.fingerprint,
        model.state_digest,  # it follows from all its pairs' earlier candles
        content(data, seen, walk.reward_columns),
        max(data.first_traded_row - rows.start, 0),
        account.accounts[remembered : rows.start + 1],
        *([request.order, data.take(rows).signals] if settings.rl.executes else []),
    )
    path = ModelFiles(walk.root, data.pair, model.train_end).predictions
    predictions = load_predictions(path, fingerprint)
    if predictions is None:
        predictions = predict(request)
        save_predictions(path, predictions, fingerprint, model.fingerprint)
    else:
        logger.info("Reusing the predictions in %s.", path)
    return predictions
