"""What a forecast rests on, and how it has done, for the record of a training."""

import numpy as np
from pydantic import BaseModel

from reinforge.forecast.path import coefficients
from reinforge.forecast.regressor import Regressor
from reinforge.forecast.signals import Layout, lag_weights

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

    t_statistic: float  # of the forecasts that it made before their outcomes
    p_value: float  # the inverse of the Bayes factor, which holds under repeated looks
    horizon: int  # the shortest at which the forecast has reached 80% of its peak
    size: float  # the forecast's root mean square at that horizon, in units of volatility
    horizons: tuple[HorizonEvidence, ...]
    features: tuple[FeatureEvidence, ...]  # the largest first
    intercept: float  # the one-candle forecast where every feature is at its mean
    uses_trees: bool = False  # only a frozen forecast may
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
