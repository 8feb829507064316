"""Renewing a Planner for its next window, without training it again.

It learns every day, so a training on rows that it has learned would only repeat that work. Its
forecast standardises the features itself, so a new scaling changes nothing while the old one fits.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from reinforge.data.features import columns_for, feature_values, usable_rows
from reinforge.data.funding import check_funding_coverage
from reinforge.data.halts import back_adjusted
from reinforge.data.pair import PairData
from reinforge.data.scaling import ArrayScaler, outgrown_features
from reinforge.models.model import TrainedModel
from reinforge.models.recording import describe_forecast
from reinforge.models.training_data import TrainingRequest
from reinforge.records.training import TrainingRecord
from reinforge.settings.rl import PLANNER
from reinforge.settings.root import Settings
from reinforge.sim.market import volatility_of

_BLOCK = 256  # rows that are searched at a time for a complete one


def is_renewable(settings: Settings) -> bool:
    """Whether one training can serve all later windows."""
    return settings.rl.model_type == PLANNER and not (
        settings.search.enabled
        or settings.continues_training
        or settings.feature_parameters.principal_component_analysis
    )


def renewed(
    model: TrainedModel, request: TrainingRequest, settings: Settings
) -> TrainedModel | None:
    """Return `model`, which has learned up to the request's end, as that request's.

    That is None if a training would differ: the pairs are others, or the scaling no longer fits.
    """
    scaler, pairs = model.scaler, request.pairs
    if not (isinstance(scaler, ArrayScaler) and scaler.is_by_feature):
        return None
    if [data.pair for data in pairs] != list(model.rules):
        return None
    volatilities, new_rows = {}, []
    for data in pairs:
        columns = columns_for(data.pair, model.features)
        rows = _complete_span(data, columns)
        if rows.stop - rows.start < _BLOCK:
            return None
        dropped = list(compress(columns, scaler.dropped_as_constant(len(columns))))
        if dropped and _varies(feature_values(data.frame.iloc[rows], dropped)):
            return None
        closes = back_adjusted(data.candles)["close"]
        volatilities[data.pair] = volatility_of(closes[rows.start + settings.lookback : rows.stop])
        new = data.frame.iloc[data.rows_between(model.train_end, request.train_end)]
        values = feature_values(new.iloc[:: len(new) // (4 * _BLOCK) * 2 + 1], columns)
        new_rows.append(values[usable_rows(values)])
    values = np.concatenate(new_rows)
    if not len(values) or outgrown_features(scaler, model.features, values):
        return None
    check_funding_coverage(pairs)

    agent = model.agent
    if agent.forecast:
        median = float(np.median(list(volatilities.values())))
        agent = replace(agent, forecast=replace(agent.forecast, volatility=median))
    model = replace(model, agent=agent, volatilities=volatilities, first_state=None)
    return replace(model, fingerprint=request.fingerprint, train_end=request.train_end)


def renewed_record(earlier: TrainingRecord, model: TrainedModel) -> TrainingRecord:
    """It has the forecast's present evidence, and the scores of the last training."""
    facts = {"window": model.train_end, "fingerprint": model.fingerprint, "is_renewed": True}
    forecast = describe_forecast(model.agent, model.volatilities, model.rules)
    facts |= {"forecast": forecast, "courses": [], "seconds": 0.0, "paper_gains": {}}
    return earlier.model_copy(update=facts)


def _varies(values: np.ndarray) -> bool:
    """A sample of the new rows would miss a rare flag, and a step between two windows."""
    complete = values[usable_rows(values)]
    return bool((complete != complete[:1]).any())


def _complete_span(data: PairData, columns: Sequence[str]) -> slice:
    """Return the rows from the first that has every feature to the last, as a training does."""

    def complete(first: int) -> np.ndarray:
        rows = slice(first, first + _BLOCK)
        values = feature_values(data.frame.iloc[rows], columns)
        return first + np.flatnonzero(usable_rows(values) & data.candles["usable"][rows])

    firsts = range(0, len(data.frame), _BLOCK)
    start = next((found[0] for first in firsts if len(found := complete(first))), 0)
    stop = next((found[-1] + 1 for first in firsts[::-1] if len(found := complete(first))), 0)
    return slice(start, stop)
