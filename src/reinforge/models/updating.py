"""Keeping a model learning between trainings, in a walk forward, the API and a bot alike."""

import math
from collections.abc import Sequence
from dataclasses import replace

from reinforge.data.pair import PairData
from reinforge.data.panel import LOOKBACK, stretch_candles
from reinforge.models.model import TrainedModel
from reinforge.parallel.threads import threads
from reinforge.records.signal_weights import SignalWeights
from reinforge.records.training import TrainingRecord


def candle_seconds(model: TrainedModel) -> int:
    return round(60 * next(iter(model.rules.values())).candle_minutes)


def learned_until(model: TrainedModel) -> int:
    """Return the timestamp before which it has seen the candles, in training or since."""
    return max(model.train_end, model.updated * candle_seconds(model) if model.updated else 0)


def recent(model: TrainedModel) -> TrainedModel:
    """Keep only the path that the next decisions need. Stacked frames read earlier rows."""
    return model if model.updated is None else model.latest(model.updated - LOOKBACK)


def updated_until(model: TrainedModel, pairs: Sequence[PairData], end: float) -> TrainedModel:
    """Learn the pairs' candles that open before the timestamp `end`.

    The result keeps its `first_state`, and the path from which it can act on all those rows.
    """
    if model.updated is None or not pairs:
        return model
    if model.first_state is None:
        model = replace(model, first_state=model.state())
    seconds = candle_seconds(model)
    step = seconds * stretch_candles(len(pairs), len(model.features))
    with threads(1):  # as in training, so that the result does not depend on the machine's cores
        for stop in [*range(learned_until(model) + step, int(end), step), end]:
            model = model.partial_fit([data.take(data.rows_between(0, stop)) for data in pairs])
    return model


def with_signal_weights(
    record: TrainingRecord, model: TrainedModel, stop: float = math.inf
) -> TrainingRecord:
    """Add the model's path to its record, from its training's end up to the timestamp `stop`."""
    if (path := model.signal_path) is None:
        return record
    later = SignalWeights.of(path, candle_seconds(model), model.train_end, stop)
    weights = (record.signal_weights or SignalWeights()).followed_by(later)
    return record.model_copy(update={"signal_weights": weights})


def as_first_traded(model: TrainedModel) -> TrainedModel:
    """Return it without what it has learned since it began to trade."""
    if model.first_state is None:
        return model
    return replace(model.with_state(model.first_state), first_state=None)


def through_time(
    model: TrainedModel, pairs: Sequence[PairData], start: int, stop: int
) -> list[tuple[int, int, TrainedModel]]:
    """Cut the time from `start` to `stop` into stretches, each with the model that may act there.

    They learn from `pairs` as they go. Rows that the model has learned already are given to it as
    it began to trade, so that no decision rests on an update from after it.
    """
    known = start if model.first_state is None else min(max(learned_until(model), start), stop)
    stretches = (start, known, as_first_traded(model)), (known, stop, model)
    return [
        (first, end, updated_until(own, pairs, end)) for first, end, own in stretches if first < end
    ]
