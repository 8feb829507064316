"""The forecast that keeps learning, for one pair, a pool or a portfolio."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from reinforge.data.panel import LOOKBACK, Panel, update_period
from reinforge.errors import DamagedFileError, DataError
from reinforge.forecast import path as paths
from reinforge.forecast import storage
from reinforge.forecast.continuation import continued, match_features, translated
from reinforge.forecast.evidence import Evidence, describe
from reinforge.forecast.outcomes import DELAY, Tracker
from reinforge.forecast.path import Rule, SignalPath, Step
from reinforge.forecast.reading import by_pair, returns_of, rows_of, usable_of
from reinforge.forecast.regressor import REACH, Regressor, Rules
from reinforge.forecast.signals import NO_FEATURE, Layout, kernel_inputs, lag_weights, pairs_mean
from reinforge.settings.forecast import ForecastSettings

_PLAIN = ("feature_names", "minutes", "horizons", "significance", "interactions", "is_strict")
WHOLE, MARKET, RELATIVE = "return", "market", "relative"
# For each unit of `significance`, the prior odds of an edge. They are highest for the market, where
# a book is cheap to hold and evidence is scarce.
_PRIOR_ODDS = {WHOLE: 33.0, MARKET: 60.0, RELATIVE: 40.0}
# A claim needs a Bayes factor of this over `significance`. Ville's inequality would ask for 1 to
# watch for ever, and a year has a part of that risk: see `benchmarks.fair`.
_CLAIM = 0.4


class Forecasts(NamedTuple):
    """Expected simple returns, as ratios, for K horizons and discounts; 0 where not usable."""

    relative: np.ndarray  # (rows, pairs, K); without a split, the whole return
    market: np.ndarray  # (rows, K) of the pairs' mean return; 0 without a split
    betas: np.ndarray  # (rows, pairs)
    belief: np.ndarray  # (rows, parts) from 0 to 1
    claimed: np.ndarray  # (rows, parts) whether an edge is said to exist
    size: np.ndarray  # (rows, parts) the share of its whole that the forecast has been cut to
    strength: np.ndarray  # (rows, parts) the root mean square of a candle's forecast

    @property
    def expected(self) -> np.ndarray:
        return self.relative + self.betas[..., None] * self.market[:, None]


@dataclass(frozen=True, eq=False)
class OnlineForecast:
    """Immutable. With a split, the market and each pair's return against it are forecast apart."""

    feature_names: tuple[str, ...]
    minutes: float  # of a candle
    horizons: tuple[int, ...]
    significance: float
    interactions: bool
    is_strict: bool  # it forecasts nothing unless it claims an edge
    regressors: tuple[Regressor, ...]  # for each part
    tracker: Tracker
    steps: tuple[Step, ...]

    @classmethod
    def fit(
        cls,
        panel: Panel,
        settings: ForecastSettings | None = None,
        *,
        split: bool = False,
        is_strict: bool | None = None,
    ) -> Self:
        """Learn `panel` from its first row on, so that no forecast of it has seen its outcome.

        Without `is_strict`, only a forecast with a `split` acts on evidence short of a claim, since
        a portfolio can hold a small book.
        """
        settings, width = settings or ForecastSettings(), len(panel.feature_names)
        length = update_period(panel.candle_minutes)
        period = panel.origin // length
        kinds = (False, True) if split else (False,)
        regressors = tuple(Regressor.empty(Layout(width, kind), period) for kind in kinds)
        first = Step(period * length, tuple(r.estimate for r in regressors), 0.0, np.zeros((2, 0)))
        return cls(
            *(tuple(panel.feature_names), panel.candle_minutes, settings.horizons),
            *(settings.significance, settings.interactions),
            not split if is_strict is None else is_strict,
            regressors=regressors,
            tracker=Tracker.empty(),
            steps=(first,),
        ).partial_fit(panel)

    @property
    def parts(self) -> tuple[str, ...]:
        return (MARKET, RELATIVE) if len(self.regressors) > 1 else (WHOLE,)

    @cached_property
    def layouts(self) -> tuple[Layout, ...]:
        return tuple(Layout(len(self.feature_names), part == RELATIVE) for part in self.parts)

    @property
    def updated(self) -> int:
        return self.regressors[0].period * update_period(self.minutes)

    @cached_property
    def starts(self) -> list[int]:
        return [step.start for step in self.steps]

    @property
    def belief(self) -> float:
        return max(float(own.belief) for own in self.steps[-1].estimates)

    @property
    def claimed(self) -> bool:
        return any(own.claimed for own in self.steps[-1].estimates)

    @property
    def is_empty(self) -> bool:
        """Whether the latest forecast is 0."""
        return not any(own.size for own in self.steps[-1].estimates)

    def partial_fit(self, panel: Panel) -> Self:
        """Learn every whole period after `updated`. Those that `panel` lacks count as missing."""
        self.check(panel.features.shape[2], panel.candle_minutes)
        length = update_period(self.minutes)
        first = max(self.regressors[0].period, panel.origin // length)
        stop = (panel.origin + panel.n_rows) // length
        if stop <= first:
            return self
        regressors, tracker, steps = deepcopy(self.regressors), deepcopy(self.tracker), []
        columns, layouts = tracker.columns(panel.pairs), self.layouts
        for regressor in regressors:
            regressor.age(first)
        self._meet_new_pairs(tracker, panel, columns, first * length - panel.origin)

        for period in range(first, stop):
            row = period * length - panel.origin
            returns = returns_of(panel, row, row + length)
            decided = row - DELAY - REACH, row + length - DELAY
            features, usable = rows_of(panel.features, *decided), usable_of(panel, *decided)
            if not np.isfinite(features[REACH:].sum()):
                raise DataError("A feature is not finite. Set it to 0, and mark its row unusable.")
            if len(regressors) > 1:
                outcomes: Sequence[Any] = tracker.split(returns, columns, self.minutes)
            else:
                units = rows_of(panel.candles["volatility"], row - DELAY, row + length - DELAY)
                outcomes = [tracker.whole(returns, units, columns, self.minutes)]
            for index, rules in enumerate(self._rules(regressors)):
                shown = _shown(self.parts[index], features, usable)
                regressors[index].learn(layouts[index], *shown, outcomes[index], rules)
            scales = np.array([tracker.betas(), tracker.relative_units()], np.float32)
            estimates = tuple(regressor.estimate for regressor in regressors)
            steps.append(Step((period + 1) * length, estimates, tracker.market_unit(), scales))
        return replace(self, regressors=regressors, tracker=tracker, steps=(*self.steps, *steps))

    def latest(self, since: int | None = None) -> Self:
        """Drop the path, but for what the rows from the candle number `since` need."""
        first = -1 if since is None else np.searchsorted(self.starts, since, "right") - 1
        return replace(
            self, steps=self.steps[-1:] if since is None else self.steps[max(first, 0) :]
        )

    def continued_from(self, earlier: Self) -> Self:
        """Return `earlier`, reading this one's features, with this one's history of any new ones.

        It is this one unchanged if the two cannot be joined.
        """
        if (self.parts, self.minutes) != (earlier.parts, earlier.minutes):
            return self
        places = {name: place for place, name in enumerate(earlier.feature_names)}
        source = np.array([places.get(name, NO_FEATURE) for name in self.feature_names])
        # The last part has seen every pair's own features, and their mean is scaled as they are.
        match = match_features(self.regressors[-1], earlier.regressors[-1], source)
        if match is None:
            return self
        is_new = match.source == NO_FEATURE
        if is_new.all() or (is_new.any() and self.updated > earlier.updated):
            return self

        layouts = list(zip(self.layouts, earlier.layouts, strict=True))
        both = zip(self.regressors, earlier.regressors, layouts, strict=True)
        regressors = tuple(continued(*each, match) for each in both)

        def translate(step: Step) -> Step:
            parts = zip(step.estimates, self.steps[-1].estimates, layouts, strict=True)
            return step._replace(estimates=tuple(translated(*each, match) for each in parts))

        steps = tuple(map(translate, earlier.steps))
        return replace(self, regressors=regressors, tracker=earlier.tracker, steps=steps)

    def predict(
        self, panel: Panel, horizons: Sequence[int] | None = None, discounts: Sequence[float] = ()
    ) -> Forecasts:
        """Forecast each row with the estimates that were known before its candle.

        A horizon h is the sum of the next h returns. A discount d is their sum with the weights 1,
        d, d**2 and so on. Without either, the settings' horizons are forecast.
        """
        self.check(panel.features.shape[2], panel.candle_minutes)
        if horizons is None:
            horizons = () if len(discounts) else self.horizons
        lags = lag_weights(tuple(horizons), tuple(discounts))
        shape, count = panel.candles.shape, lags.shape[2]
        relative, market = np.zeros((*shape, count)), np.zeros((shape[0], count))
        betas, states = np.ones(shape), np.zeros((4, shape[0], len(self.parts)))
        columns = self._columns(panel)
        for index, rows in paths.stretches(self.starts, panel.origin, panel.n_rows):
            step = self.steps[index]
            betas[rows] = by_pair(step.scales[0], columns, 1.0) * panel.candles["usable"][rows]
            for part, (layout, own) in enumerate(zip(self.layouts, step.estimates, strict=True)):
                states[:3, rows, part] = np.array([[own.belief], [own.claimed], [own.size]])
                if not own.size:
                    continue
                features, usable, units = self._inputs(panel, rows, step, part, columns)
                rule = Rule.of(paths.coefficients(layout, own, lags))
                values = paths.forecast(layout, own, rule, features, usable) * units[..., None]
                typical = (units * usable).sum(axis=1) / np.maximum(usable.sum(axis=1), 1)
                states[3, rows, part] = own.strength * typical
                if self.parts[part] == MARKET:
                    market[rows] = values[:, 0]
                else:
                    relative[rows] = values
        return Forecasts(relative, market, betas, states[0], states[1] > 0, states[2], states[3])

    def explain(
        self,
        panel: Panel,
        rows: slice | int,
        horizon: int = 1,
        discount: float | None = None,
        betas: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return `expected` by feature, (rows, pairs, F + 1). The last column is the drift.

        A single row has no first axis. `betas`, (pairs,) or (rows, pairs), replace its own.
        """
        if not isinstance(rows, slice):
            return self.explain(panel, slice(rows, rows + 1), horizon, discount, betas)[0]
        self.check(panel.features.shape[2], panel.candle_minutes)
        lags = lag_weights((horizon,), ()) if discount is None else lag_weights((), (discount,))
        panel, columns = panel.take(*rows.indices(panel.n_rows)[:2]), self._columns(panel)
        total = np.zeros((*panel.candles.shape, len(self.feature_names) + 1), np.float32)
        for index, own in paths.stretches(self.starts, panel.origin, panel.n_rows):
            step = self.steps[index]
            for part, (layout, found) in enumerate(zip(self.layouts, step.estimates, strict=True)):
                if not found.size:
                    continue
                features, usable, units = self._inputs(panel, own, step, part, columns)
                if self.parts[part] == MARKET and betas is None:
                    units = units * by_pair(step.scales[0], columns, 1.0)
                    units = units * panel.candles["usable"][own]
                elif self.parts[part] == MARKET and betas is not None:
                    units = units * np.broadcast_to(betas, panel.candles.shape)[own]
                if (key := (index, part, horizon, discount)) not in self._splits:
                    by = paths.coefficients(layout, found, lags)[:, 0]
                    self._splits[key] = Rule.by_feature(layout, found, by)
                split = paths.forecast(layout, found, self._splits[key], features, usable)
                total[own] += split * units[..., None]
        return total

    def signal_path(self) -> SignalPath:
        """Return the weights along the path. Of two parts, the stronger belief is given."""
        found = {}
        for index, (part, layout) in enumerate(zip(self.parts, self.layouts, strict=True)):
            estimates = [step.estimates[index] for step in self.steps]
            for name, own in paths.weight_paths(layout, estimates, self.feature_names).items():
                found[name if part == WHOLE else f"{part}: {name}"] = own
        mean, error = np.reshape(list(found.values()), (-1, 2, len(self.steps))).transpose(1, 2, 0)
        states = [[(own.belief, own.claimed, own.size) for own in s.estimates] for s in self.steps]
        belief, claimed, size = np.array(states, float).max(axis=1).T
        return SignalPath(
            np.array(self.starts), tuple(found), mean, error, belief, claimed > 0, size > 0
        )

    def evidence(self) -> Evidence:
        """Describe the latest forecast, or of two parts the one with the stronger belief."""
        part = int(np.argmax([own.estimate.belief for own in self.regressors]))
        return describe(self.layouts[part], self.regressors[part], self.horizons)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return its stored form, which needs no pickle."""
        plain = {name: np.array(getattr(self, name)) for name in _PLAIN}
        return plain | storage.to_arrays(self.parts, self.regressors, self.tracker, self.steps)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        parts = (MARKET, RELATIVE) if f"{MARKET}.edges" in arrays else (WHOLE,)
        try:
            regressors, tracker, steps = storage.from_arrays(parts, arrays)
            plain: Any = {name: arrays[name].tolist() for name in _PLAIN}
        except KeyError as error:
            raise DamagedFileError(f"The stored forecast lacks {error}. Train again.") from error
        plain |= {name: tuple(plain[name]) for name in ("feature_names", "horizons")}
        return cls(**plain, regressors=regressors, tracker=tracker, steps=steps)

    @cached_property
    def _splits(self) -> dict[tuple[Any, ...], Rule]:
        """What `explain` has worked out, which all pairs of a pool share."""
        return {}

    def _rules(self, regressors: Sequence[Regressor]) -> list[Rules]:
        """A feature bears on the market as far as the pairs share it, and else on their own."""
        plausible = [np.ones(len(self.feature_names))]
        if len(regressors) > 1:
            shared = (regressors[0].estimate.spreads / regressors[1].estimate.spreads) ** 2
            plausible = [shared.clip(0.02, 1), (1 - shared).clip(0.02, 1)]
        days = self.minutes / 1440
        years = update_period(self.minutes) * days / 365
        claim = math.log(_CLAIM * len(regressors) / self.significance)
        return [
            Rules(
                years,
                days,
                self.significance * _PRIOR_ODDS[part],
                claim,
                own,
                self.interactions,
                self.is_strict,
            )
            for part, own in zip(self.parts, plausible, strict=True)
        ]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {pair: place for place, pair in enumerate(self.tracker.pairs.tolist())}

    def _columns(self, panel: Panel) -> np.ndarray:
        return np.array([self._places.get(pair, len(self._places)) for pair in panel.pairs])

    def _inputs(
        self, panel: Panel, rows: slice, step: Step, part: int, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features that a part reads, where they are usable, and its forecast's unit."""
        candles, name = panel.candles[rows], self.parts[part]
        features, usable = kernel_inputs(*_shown(name, panel.features[rows], candles["usable"]))
        if name == WHOLE:
            return features, usable, candles["volatility"]
        if name == MARKET:
            return features, usable, np.full(usable.shape, step.market_unit)
        units = by_pair(step.scales[1], columns, 0.0)
        return features, usable & (units > 0), np.broadcast_to(units, usable.shape)

    def _meet_new_pairs(
        self, tracker: Tracker, panel: Panel, columns: np.ndarray, row: int
    ) -> None:
        """Take the volatility and beta of a pair that joins from the rows before `row`."""
        if not (is_new := tracker.is_new(columns)).any() or row <= DELAY:
            return
        trial, returns = deepcopy(tracker), returns_of(panel, row - LOOKBACK + DELAY, row)
        for own in np.array_split(returns, 4):  # the betas of each quarter serve the next
            trial.split(own, columns, self.minutes)
        tracker.state[:, columns[is_new]] = trial.state[:, columns[is_new]]

    def check(self, width: int, minutes: float) -> None:
        """Raise unless it was fitted on that many features, of candles of that length."""
        if (width, minutes) != (len(self.feature_names), self.minutes):
            raise DataError(
                f"The forecast was fitted on {len(self.feature_names)} features of candles of "
                f"{self.minutes:g} minutes, and was given {width} of {minutes:g}. "
                "Train again after changing the features or the timeframe."
            )


def _shown(part: str, features: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if part == MARKET:
        return pairs_mean(features, usable), usable.sum(axis=1, keepdims=True) > 0
    return features, usable
