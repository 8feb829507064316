"""Whether a forecast holds out of fold, and what it rests on."""

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtr

from reinforge.forecast.forecaster import Forecaster
from reinforge.forecast.path import coefficients
from reinforge.forecast.pool import Pool
from reinforge.forecast.regressor import Regressor
from reinforge.forecast.signals import Layout, lag_weights

_ONE_CANDLE_SHARE = 0.7  # of the significance level; the other horizons split the rest
_DATES_A_CLUSTER = 8  # allows for returns that are correlated from one candle to the next
_SAMPLE = 4096
_MENTIONED = 0.1  # of the forecast's size; a feature that adds less is left out


class HorizonEvidence(BaseModel, frozen=True):
    horizon: int  # candles
    size: float  # the root mean square of the final forecast, in units of volatility


class FeatureEvidence(BaseModel, frozen=True):
    feature: int  # the column
    horizon: int  # the shortest at which its effect has reached 80% of its peak
    size: float  # what it adds to the forecast at that horizon: a root mean square, as above
    correlation: float  # of the feature with that effect; near 0 if the effect is not monotonic


class Evidence(BaseModel, frozen=True):
    """The case for an edge. To compare a size with a fee, divide the fee by the volatility."""

    t_statistic: float  # the largest of the horizons'; 0 if the folds forecast nothing
    p_value: float  # one-sided, corrected for the number of horizons
    horizon: int  # the shortest at which the forecast has reached 80% of its peak
    size: float  # the forecast's root mean square at that horizon, in units of volatility
    horizons: tuple[HorizonEvidence, ...]
    features: tuple[FeatureEvidence, ...]  # the largest first
    intercept: float  # the one-candle forecast where every feature is at its mean
    uses_trees: bool = False
    rows: int
    belief: float | None = None  # that there is an edge now; a frozen forecast has none


def describe(layout: Layout, regressor: Regressor, horizons: tuple[int, ...]) -> Evidence:
    """Describe the latest estimate of `regressor`, and how its earlier forecasts did."""
    estimate, width = regressor.estimate, layout.width
    by = coefficients(layout, estimate, lag_weights(horizons, ()))
    gram = regressor.mean_gram()
    by[:width] += np.outer(estimate.blend, by[layout.blend])
    by[layout.blend] = 0

    def profile(own: np.ndarray) -> tuple[np.ndarray, int]:
        sizes = np.sqrt(np.maximum((own * (gram @ own)).sum(axis=0), 0))
        return sizes, int(np.argmax(sizes >= 0.8 * sizes.max()))

    owners = np.r_[np.arange(layout.drift) % width, -1, -1, estimate.slots[:, 0]]
    sizes, reached = profile(by)
    features = []
    for feature in np.unique(owners[by.any(axis=1) & (owners >= 0)]).tolist():
        effects, place = profile(own := by * (owners == feature)[:, None])
        if effects[place] > _MENTIONED * sizes[place]:
            spreads = effects[place] * np.sqrt(gram[feature, feature]) + 1e-30
            correlation = np.clip(gram[feature] @ own[:, place] / spreads, -1, 1)
            found = {"horizon": horizons[place], "size": effects[place], "correlation": correlation}
            features.append(FeatureEvidence(feature=feature, **found))
    earned, squares, rows, _ = regressor.record
    return Evidence(
        t_statistic=earned / np.sqrt(squares) if squares else 0.0,
        p_value=np.exp(-max(float(estimate.log_evidence), 0.0)),
        horizon=horizons[reached],
        size=sizes[reached],
        horizons=tuple(
            HorizonEvidence(horizon=horizon, size=size)
            for horizon, size in zip(horizons, sizes, strict=True)
        ),
        features=tuple(sorted(features, key=lambda own: -own.size)),
        intercept=by[layout.drift, 0],
        rows=int(rows),
        belief=float(estimate.belief),
    )


def gather_evidence(pool: Pool, forecaster: Forecaster, out_of_fold: np.ndarray) -> Evidence:
    """Test `out_of_fold` (rows, horizons), and describe the final `forecaster`."""
    horizons = forecaster.horizons
    # Overlapping horizons: pair each return with the sum of the forecasts that covered it, so
    # that no return is counted twice (Hodrick's standard errors).
    statistics = np.array(
        [
            pool.t_statistic(
                pool.weights * pool.returns * pool.sum_behind(forecasts, horizon), _DATES_A_CLUSTER
            )
            for horizon, forecasts in zip(horizons, out_of_fold.T, strict=True)
        ]
    )
    shares = np.full(len(horizons), (1 - _ONE_CANDLE_SHARE) / max(len(horizons) - 1, 1))
    shares[0] = 1 - shares[1:].sum()
    p_value = min(1.0, (ndtr(-statistics) / shares).min()) if out_of_fold.any() else 1.0

    known = np.flatnonzero(pool.weights)
    # Random rows, as a stride could fall in step with the hour of the day.
    sample = pool.features[np.random.default_rng(0).permutation(known)[:_SAMPLE]]
    forecasts = forecaster.predict(sample)
    sizes, reached = _profile(forecasts)
    return Evidence(
        t_statistic=statistics.max(),
        p_value=p_value,
        horizon=horizons[reached],
        size=sizes[reached],
        horizons=tuple(
            HorizonEvidence(horizon=horizon, size=size)
            for horizon, size in zip(horizons, sizes, strict=True)
        ),
        features=_attribute(forecaster, sample, forecasts),
        intercept=forecaster.predict(np.zeros_like(sample[:1]))[0, 0],
        uses_trees=forecaster.trees is not None,
        rows=len(known),
    )


def _attribute(
    forecaster: Forecaster, sample: np.ndarray, forecasts: np.ndarray
) -> tuple[FeatureEvidence, ...]:
    """Measure what the `forecasts` of a `sample` lose when each feature is held at its mean."""
    found = []
    for feature in forecaster.used_features:
        values = sample[:, feature].copy()
        sample[:, feature] = 0
        effects = forecasts - forecaster.predict(sample)
        sample[:, feature] = values
        sizes, reached = _profile(effects)
        if values.std() > 0 and effects[:, reached].std() > 0:
            found.append(
                FeatureEvidence(
                    feature=int(feature),
                    horizon=forecaster.horizons[reached],
                    size=sizes[reached],
                    correlation=np.corrcoef(values, effects[:, reached])[0, 1],
                )
            )
    return tuple(sorted(found, key=lambda evidence: -evidence.size))


def _profile(forecasts: np.ndarray) -> tuple[np.ndarray, int]:
    """The root mean square at each horizon, and the index of the first near their peak."""
    sizes = np.sqrt((forecasts**2).mean(axis=0))
    return sizes, int(np.argmax(sizes >= 0.8 * sizes.max()))
