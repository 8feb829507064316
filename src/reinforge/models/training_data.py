"""From a training period's rows to a job: choosing features, splitting and scaling."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress, pairwise
from typing import Any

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
    ArrayScaler,
    ScaledRows,
    Scaler,
    outgrown_features,
    scale_rows,
    winsorised,
    with_blank_rows,
)
from reinforge.data.split import Split, split_rows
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

_LEAST_DEVIATION = 0.05  # an earlier scaling no longer fits a feature that it leaves narrower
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
    scaled: Sequence[Any]  # each pair's features, as an array or as `ScaledRows`
    names: tuple[str, ...]  # of their columns
    seed: int
    start_from: Agent | None

    @cached_property
    def train_features(self) -> pd.DataFrame:
        """As in FreqAI's data dictionary, pair after pair."""
        return self._table([own[:n] for own, n in zip(self.scaled, self.n_train, strict=True)])

    @cached_property
    def validation_features(self) -> pd.DataFrame:
        return self._table([own[n:] for own, n in zip(self.scaled, self.n_train, strict=True)])

    def with_features(self, train: pd.DataFrame, validation: pd.DataFrame) -> "TrainingData":
        """Return it with those two tables as a user's code has left them."""
        rest = [len(data.frame) - n for data, n in zip(self.pairs, self.n_train, strict=True)]
        parts = zip(_by_pair(train, self.n_train), _by_pair(validation, rest), strict=True)
        scaled = [np.concatenate([own for own in both if len(own)]) for both in parts]
        return replace(self, scaled=scaled, names=tuple(train.columns))

    def job(self, settings: Settings, user_code: UserCode) -> Job:
        return with_forecast(self.job_on_features(settings, user_code))

    def job_on_features(self, settings: Settings, user_code: UserCode) -> Job:
        """Return the job before any forecast is fitted."""
        train, validation = [], []
        for data, n_train, features in zip(self.pairs, self.n_train, self.scaled, strict=True):
            market = self._market(data, features, user_code)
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

    def _market(self, data: PairData, features: Any, user_code: UserCode) -> Market:
        if user_code.env:
            columns = raw_columns(data.frame)
        else:
            columns = reward_columns(user_code.reward_columns, data.frame, data.pair)
        origin = candle_number(data.frame["date"].iloc[0], data.rules)
        if isinstance(features, np.ndarray):
            features = np.ascontiguousarray(features)
        return Market(data.candles, features, data.rules, 0, columns, self.names, origin, data.pair)

    def _table(self, parts: Sequence[Any]) -> pd.DataFrame:
        return pd.DataFrame(np.concatenate(parts), columns=self.names, copy=False)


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

    def parts() -> Iterator[np.ndarray]:
        for data in request.pairs:
            if split := splits.get(data.pair):
                yield values_of(data)[split.first : split.middle]

    usable = {data.pair: usable_rows(values_of(data)) for data in request.pairs}
    for fault in (each for data in request.pairs for each in describe_redenominations(data)):
        logger.warning(fault)
    splits = split_rows(request.pairs, usable, features, settings)
    check_funding_coverage([data for data in request.pairs if data.pair in splits])
    start, end = _first_and_last_date(request.pairs)
    seed = derive_seed(settings.algo.seed, request.name, int(end.timestamp()))

    n_train = [split.middle - split.first for split in splits.values()]
    if is_large:
        train = _sample(parts(), _SAMPLED_ROWS / sum(n_train), seed)
    else:
        train = joined(list(parts()))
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

    trained = (
        None if is_large else np.split(with_blank_rows(scaled, is_complete), np.cumsum(n_train))
    )
    # Noise is drawn once, and a user's own steps may look at more than one row.
    is_plain = isinstance(scaler, ArrayScaler) and "noise" not in dict(scaler.steps)
    is_lazy = is_large and is_plain and settings.rl.has_forecast and not settings.rl.portfolio

    def scaled_rows(data: PairData, split: Split, place: int) -> Any:
        own = usable[data.pair]
        if is_lazy:
            rows = ScaledRows(data.frame, columns_for(data.pair, features), own, scaler)
            return rows[split.first : split.stop]
        values, train, rest = values_of(data), slice(*split[:2]), slice(*split[1:])
        first = trained[place] if trained else scale_rows(scaler, values[train], own[train], True)
        later = scale_rows(scaler, values[rest], own[rest])
        return np.concatenate([first, later]) if len(later) else first

    pairs: list[PairData] = []
    rows, volatilities = [], dict(previous.volatilities) if previous else {}
    for data in request.pairs:
        if split := splits.get(data.pair):
            candles = back_adjusted(data.candles)
            closes = candles["close"][split.first + settings.lookback : split.middle]
            candles["volatility"] = volatilities.setdefault(data.pair, volatility_of(closes))
            candles["usable"] = usable[data.pair]
            halt(candles, overdue(usable[data.pair], data.rules))
            rows.append(scaled_rows(data, split, len(pairs)))
            pairs.append(replace(data, candles=candles).take(slice(split.first, split.stop)))
    return TrainingData(
        request,
        pairs,
        n_train,
        features,
        scaler,
        volatilities,
        rows,
        scaler.names,
        seed,
        start_from=previous.agent if previous else None,
    )


def _sample(parts: Iterable[np.ndarray], share: float, seed: int) -> np.ndarray:
    """Return a share of the complete rows, and those with an extreme, so no rare flag is missed."""
    rng, sample = np.random.default_rng(seed), []
    for values in parts:
        complete = values if (usable := usable_rows(values)).all() else values[usable]
        chosen = rng.random(len(complete)) < share
        chosen[complete.argmin(axis=0)] = chosen[complete.argmax(axis=0)] = True
        sample.append(complete[chosen])
    return np.concatenate(sample)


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
    is_narrow = (np.ptp(scaled, axis=0) > 0) & (scaled.std(axis=0) < _LEAST_DEVIATION)
    return [*outgrown_features(scaler, features, values), *compress(scaler.names, is_narrow)]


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
