"""Cross-validate a forecast in purged blocks of time, and fit it on all rows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reinforge.forecast.estimation import estimate
from reinforge.forecast.evidence import Evidence, gather_evidence
from reinforge.forecast.forecaster import Forecaster
from reinforge.forecast.pool import PairRows, Pool
from reinforge.forecast.terms import linear_moments
from reinforge.settings.forecast import ForecastSettings


class ForecastFit(NamedTuple):
    forecaster: Forecaster  # fitted on all rows
    out_of_fold: list[np.ndarray]  # (rows, horizons) for each pair; 0 where a row is not usable
    evidence: Evidence


def fit_forecast(
    pairs: Sequence[PairRows], options: ForecastSettings | None = None, seed: int = 0
) -> ForecastFit:
    """Fit one forecast for all `pairs`. It is exactly 0 where no edge is significant.

    A row's out-of-fold forecast comes from a model that was selected and fitted without the
    returns of any pair in the row's block of dates, or within the longest horizon of that block.
    """
    options = options or ForecastSettings()
    pool = Pool.join(pairs, options.half_life)
    end, purge = int(pool.dates.max()) + 1, options.horizons[-1]
    moments = linear_moments(pool, 0, end)
    forecaster = estimate(pool, pool.usable, moments, options, seed)

    # Equal numbers of rows, not of dates, so that late listings leave no fold nearly empty.
    inner = np.quantile(pool.dates[pool.weights > 0], np.arange(1, options.folds) / options.folds)
    out_of_fold = np.zeros((len(pool.dates), len(options.horizons)))
    for start, stop in pairwise([0, *np.ceil(inner).astype(int), end]):
        low, high = max(start - purge, 0), min(stop + purge, end)
        training = (pool.dates < low) | (pool.dates >= high)
        rest = moments.plus(linear_moments(pool, low, high), sign=-1)
        held_out = pool.usable & (pool.dates >= start) & (pool.dates < stop)
        model = estimate(pool, training, rest, options, seed)
        out_of_fold[held_out] = model.predict(pool.features[held_out])

    evidence = gather_evidence(pool, forecaster, out_of_fold)
    return ForecastFit(forecaster, [out_of_fold[pair] for pair in pool.pairs], evidence)
