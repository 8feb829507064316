"""Boosted trees for what the regression leaves unexplained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from reinforge.forecast.pool import Pool
from reinforge.settings.forecast import ForecastSettings

_BINS = 10  # of a feature in the screen, each half a deviation wide
_HELD_OUT = 0.4
_LEAST_LEAF = 100
_MOST_KNOWN = 5  # inputs that the regression found
_SCREENED = 3  # further inputs
_SHARE = 0.05  # of the significance level; small, as early stopping sees the rows of the test
_MOST_TREES = 60
_PATIENCE = 5


@dataclass(frozen=True)
class Trees:
    """A LightGBM model over a few of the features."""

    columns: np.ndarray  # (inputs,) which features it reads
    text: str  # LightGBM's own format

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The output (rows,) for `features` (rows, F)."""
        return self._booster.predict(features[:, self.columns], num_threads=1)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)


def fit_trees(
    pool: Pool,
    features: list[int],
    residuals: np.ndarray,
    weights: np.ndarray,
    options: ForecastSettings,
    seed: int,
) -> Trees | None:
    """Fit trees to the rows with weight, or return None if they fail on held-out dates.

    They read the first few of `features`, and the others that look most promising.
    """
    # The newest rows are held out: features of later candles would give away earlier returns.
    known = weights > 0
    split = np.quantile(pool.dates[known], 1 - _HELD_OUT)
    held_out = known & (pool.dates >= split)
    training = known & (pool.dates < split - options.horizons[-1])
    if min(held_out.sum(), training.sum()) < 4 * _LEAST_LEAF:
        return None

    import lightgbm

    # Trees would otherwise bring back a drift that the regression found insignificant.
    residuals = residuals - np.average(residuals, weights=weights)
    # Screening the held-out rows too would let noise pass the test.
    screened = _screen(pool.features, weights * residuals, np.flatnonzero(training))
    columns = np.union1d(features[:_MOST_KNOWN], screened).astype(np.int64)
    inputs = pool.features[:, columns]
    parameters = {
        "objective": "l2",
        "boost_from_average": False,
        "learning_rate": 0.15,
        "num_leaves": options.num_leaves,
        "min_data_in_leaf": max(_LEAST_LEAF, int(known.sum()) // 100),
        "max_bin": 31,
        "bin_construct_sample_cnt": 4000,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": seed % 2**31,
        "verbosity": -1,
    }

    def dataset(rows: np.ndarray, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            inputs[rows], residuals[rows], reference, weights[rows], params=parameters
        )

    training_set = dataset(training)
    trial = lightgbm.train(
        parameters,
        training_set,
        _MOST_TREES,
        valid_sets=[dataset(held_out, training_set)],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    output = np.zeros(len(weights))
    output[held_out] = trial.predict(inputs[held_out], num_threads=1)
    # Centred on earlier rows alone, for the reason that `instruments` gives.
    totals, counts = (pool.sum_behind(values, len(output)) for values in (output, 1.0 * held_out))
    scores = held_out * weights * residuals * (output - totals / np.maximum(counts, 1))
    if ndtr(-pool.t_statistic(scores)) > _SHARE * options.significance:
        return None
    final = lightgbm.train(parameters, dataset(known), trial.best_iteration)
    return Trees(columns, final.model_to_string())


def _screen(features: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The features whose bins differ most in their `scores`, by chi-squared over `rows`."""
    bins = features.shape[1] * _BINS
    offsets = np.arange(0, bins, _BINS)
    sums, counts = np.zeros((2, bins))
    for part in np.array_split(rows, len(rows) // 1024 + 1):
        index = (
            np.clip(2 * features[part] + _BINS / 2, 0, _BINS - 1).astype(int) + offsets
        ).ravel()
        sums += np.bincount(index, np.repeat(scores[part], len(offsets)), bins)
        counts += np.bincount(index, minlength=bins)
    # Less each bin's mean under noise, so that a flag with two values competes fairly.
    excess = sums**2 / np.maximum(counts, 1) - (counts > 0) * np.mean(scores[rows] ** 2)
    return np.argsort(-excess.reshape(-1, _BINS).sum(axis=1), kind="stable")[:_SCREENED]
