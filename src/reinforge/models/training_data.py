"""From a training period's rows to a job: choosing features, splitting and scaling."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from reinforge.data.candles import candle_number
from reinforge.data.faults import describe_redenominations
from reinforge.data.features import (
    columns_for,
    feature_values,
    observed_columns,
    pooled_features,
    raw_columns,
    reward_columns,
    usable_rows,
)
from reinforge.data.funding import check_funding_coverage
from reinforge.data.halts import back_adjusted, halt, overdue
from reinforge.data.pair import PairData
from reinforge.data.pipelines import default_pipeline, fit_scaler
from reinforge.data.scaling import (
    FEATURE_LIMIT,
    Scaler,
    scale_rows,
    winsorised,
    with_blank_rows,
)
from reinforge.data.split import split_rows
from reinforge.errors import DataError
from reinforge.learners.forecasting import with_forecast
from reinforge.learners.job import Job
from reinforge.models.model import TrainedModel
from reinforge.models.recipe import FEATURE_CODE, MODEL_CODE, Recipe
from reinforge.models.user_code import UserCode
from reinforge.policy.agent import Agent
from reinforge.settings.root import Settings
from reinforge.sim.market import Market, volatility_of
from reinforge.sim.segments import joined
from reinforge.training.seeds import derive_seed

logger = logging.getLogger(__name__)

# An earlier scaling no longer fits a feature that it clips this often, or leaves this narrow.
_MOST_CLIPPED, _LEAST_DEVIATION = 0.05, 0.05
# Fitting a pipeline takes several copies of its rows. So a pool with more values than this has its
# scaling fitted to a sample.
_MOST_VALUES, _SAMPLED_ROWS = 2**25, 100_000


@dataclass(frozen=True)
class TrainingRequest:
    """One model to be trained."""

    name: str  # the pair, or POOLED
    pairs: Sequence[PairData]  # only the training period's rows, in alphabetical order
    train_end: int  # a timestamp
    recipe: Recipe = field(default_factory=Recipe)
    fingerprint: str = ""
    previous: TrainedModel | None = None  # for continual learning


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A request's rows, split and scaled."""

    request: TrainingRequest
    pairs: Sequence[PairData]  # from each one's first complete row to its last
    n_train: Sequence[int]  # how many of each one's rows are trained on
    features: list[str]
    scaler: Scaler
    volatilities: dict[str, float]
    train_features: pd.DataFrame  # pair after pair
    validation_features: pd.DataFrame
    seed: int
    start_from: Agent | None

    def job(self, settings: Settings, user_code: UserCode) -> Job:
        return with_forecast(self.job_on_features(settings, user_code))

    def job_on_features(self, settings: Settings, user_code: UserCode) -> Job:
        """Return the job before any forecast is fitted."""
        n_validation = [
            len(data.frame) - n for data, n in zip(self.pairs, self.n_train, strict=True)
        ]
        parts = zip(
            _by_pair(self.train_features, self.n_train),
            _by_pair(self.validation_features, n_validation),
            strict=True,
        )
        train, validation = [], []
        for data, n_train, features in zip(self.pairs, self.n_train, parts, strict=True):
            market = self._market(data, joined([each for each in features if len(each)]), user_code)
            train.append(market.between(settings.lookback, n_train))
            if n_train < len(data.frame):  # its first observations reach back into training
                validation.append(market.between(n_train, len(data.frame)))
        start, end = _first_and_last_date(self.request.pairs)
        return Job(
            settings,
            tuple(train),
            tuple(validation),
            self.seed,
            name=f"{self.request.name} {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}",
            start_from=self.start_from,
            user_reward=user_code.reward,
            user_env=user_code.env([data.pair for data in self.pairs]) if user_code.env else None,
        )

    def model(self, agent: Agent) -> TrainedModel:
        request = self.request
        rules = {data.pair: data.rules for data in self.pairs}
        made_from = rules, request.recipe, request.fingerprint, request.train_end
        return TrainedModel(agent, self.scaler, self.features, self.volatilities, *made_from)

    def _market(self, data: PairData, features: np.ndarray, user_code: UserCode) -> Market:
        if user_code.env:
            columns = raw_columns(data.frame)
        else:
            columns = reward_columns(user_code.reward_columns, data.frame, data.pair)
        origin = candle_number(data.frame["date"].iloc[0], data.rules)
        names = tuple(self.train_features.columns)
        return Market(
            data.candles,
            np.ascontiguousarray(features),
            data.rules,
            0,
            columns,
            names,
            origin,
            data.pair,
        )


def prepare(request: TrainingRequest, settings: Settings, user_code: UserCode) -> TrainingData:
    """Split and scale the rows. The scaler is fitted to the training rows alone."""
    features = _features(request.pairs, settings)
    n_rows = sum(len(data.frame) for data in request.pairs)
    is_large = len(request.pairs) > 1 and n_rows * len(features) > _MOST_VALUES

    @lru_cache(maxsize=0 if is_large else None)
    def values_of(data: PairData) -> np.ndarray:
        values = feature_values(data.frame, columns_for(data.pair, features))
        is_sound = data.candles["usable"]
        return values if is_sound.all() else np.where(is_sound[:, None], values, np.nan)

    def parts(validation: bool) -> Iterator[np.ndarray]:
        for data in request.pairs:
            if split := splits.get(data.pair):
                yield values_of(data)[slice(*(split[1:] if validation else split[:2]))]

    usable = {data.pair: usable_rows(values_of(data)) for data in request.pairs}
    for fault in (each for data in request.pairs for each in describe_redenominations(data)):
        logger.warning(fault)
    splits = split_rows(request.pairs, usable, features, settings)
    check_funding_coverage([data for data in request.pairs if data.pair in splits])
    start, end = _first_and_last_date(request.pairs)
    seed = derive_seed(settings.algo.seed, request.name, int(end.timestamp()))

    n_train = [split.middle - split.first for split in splits.values()]
    n_validation = sum(split.stop - split.middle for split in splits.values())
    if is_large:
        train = _sample(parts(validation=False), _SAMPLED_ROWS / sum(n_train), seed)
    else:
        train = joined(list(parts(validation=False)))
    is_complete = usable_rows(train)
    complete = train if is_complete.all() else train[is_complete]
    if (complete == complete[0]).all():
        raise DataError(
            f"Every feature is constant from {start} to {end}, so there is nothing to learn. "
            "Check the candles and the strategy's features."
        )

    previous = _continued(request, features, complete) if settings.continues_training else None
    np.random.seed(seed)  # the pipeline's noise comes from NumPy's global generator
    if previous:  # an agent that goes on learning keeps the scaling that it has learned to read
        scaler, scaled = previous.scaler, previous.scaler.transform(complete, with_noise=True)
    else:
        pipeline = (
            user_code.pipeline()
            if user_code.pipeline
            else default_pipeline(settings.feature_parameters)
        )
        scaler, scaled = fit_scaler(pipeline, winsorised(complete), features)

    if is_large:
        train_rows = _scale(scaler, parts(validation=False), sum(n_train), with_noise=True)
    else:
        train_rows = with_blank_rows(scaled, is_complete)
    validation_rows = _scale(scaler, parts(validation=True), n_validation)

    pairs, volatilities = [], dict(previous.volatilities) if previous else {}
    for data in request.pairs:
        if split := splits.get(data.pair):
            candles = back_adjusted(data.candles)
            closes = candles["close"][split.first + settings.lookback : split.middle]
            candles["volatility"] = volatilities.setdefault(data.pair, volatility_of(closes))
            candles["usable"] = usable[data.pair]
            halt(candles, overdue(usable[data.pair], data.rules))
            pairs.append(replace(data, candles=candles).take(slice(split.first, split.stop)))
    return TrainingData(
        request,
        pairs,
        n_train,
        features,
        scaler,
        volatilities,
        pd.DataFrame(train_rows, columns=scaler.names, copy=False),
        pd.DataFrame(validation_rows, columns=scaler.names, copy=False),
        seed,
        start_from=previous.agent if previous else None,
    )


def _sample(parts: Iterable[np.ndarray], share: float, seed: int) -> np.ndarray:
    """Return a share of the complete rows, and those with an extreme, so no rare flag is missed."""
    rng, sample = np.random.default_rng(seed), []
    for values in parts:
        complete = values[usable_rows(values)]
        chosen = rng.random(len(complete)) < share
        chosen[complete.argmin(axis=0)] = chosen[complete.argmax(axis=0)] = True
        sample.append(complete[chosen])
    return np.concatenate(sample)


def _scale(
    scaler: Scaler, parts: Iterable[np.ndarray], n_rows: int, with_noise: bool = False
) -> np.ndarray:
    scaled, start = np.empty((n_rows, len(scaler.names)), dtype=np.float32), 0
    for values in parts:
        stop = start + len(values)
        scaled[start:stop] = scale_rows(scaler, values, usable_rows(values), with_noise)
        start = stop
    return scaled


def _features(pairs: Sequence[PairData], settings: Settings) -> list[str]:
    drop_prices = settings.rl.drop_ohlc_from_features
    columns = {data.pair: observed_columns(data.frame, drop_prices) for data in pairs}
    if settings.rl.pooled:
        return pooled_features(columns, settings.feature_parameters.include_corr_pairlist)
    return columns[pairs[0].pair]


def _continued(
    request: TrainingRequest, features: list[str], values: np.ndarray
) -> TrainedModel | None:
    """Return the previous model if its scaling still fits `values`, and else warn."""
    if (previous := request.previous) is None:
        return None
    changes = request.recipe.changes_since(previous.recipe)
    if previous.features != features:
        reason = "the features changed"
    elif edited := [
        name
        for name in changes
        if name in (FEATURE_CODE, MODEL_CODE) or name.startswith("feature_parameters")
    ]:
        reason = f"there are changes to {', '.join(edited)}"
    elif unfit := _unfit_features(previous.scaler, features, values):
        reason = f"its scaling no longer fits {', '.join(unfit[:3])}"
    else:
        return previous
    logger.warning("%s: continual learning starts cold, because %s.", request.name, reason)
    return None


def _unfit_features(scaler: Scaler, features: list[str], values: np.ndarray) -> list[str]:
    scaled = scaler.transform(values)
    deviations = scaled.std(axis=0)
    is_unfit = (np.abs(scaled) > FEATURE_LIMIT).mean(axis=0) > _MOST_CLIPPED
    is_unfit |= (np.ptp(scaled, axis=0) > 0) & (deviations < _LEAST_DEVIATION)
    unfit = [name for name, flag in zip(scaler.names, is_unfit, strict=True) if flag]
    revived = scaler.dropped_as_constant(len(features)) & (np.ptp(values, axis=0) > 0)
    return unfit + [name for name, flag in zip(features, revived, strict=True) if flag]


def _by_pair(features: pd.DataFrame, counts: Sequence[int]) -> list[np.ndarray]:
    if len(features) != sum(counts):
        raise DataError(
            f"The data dictionary has {len(features)} rows of features for {sum(counts)} candles. "
            "An agent needs every candle in its place, so change the values and keep the rows."
        )
    values = features.to_numpy(dtype=np.float32)
    return [values[start:stop] for start, stop in pairwise(np.cumsum([0, *counts]))]


def _first_and_last_date(pairs: Sequence[PairData]) -> tuple[pd.Timestamp, pd.Timestamp]:
    dates = [data.frame["date"] for data in pairs if len(data.frame)]
    return min(each.iloc[0] for each in dates), max(each.iloc[-1] for each in dates)
