"""Boosted trees for what the regression leaves unexplained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reinforge.forecast.pool import Pool

_BLOCKS = 12  # of dates; every third is held out
_LEAST_LEAF = 100
_LEAST_T = 3.0  # high, because the number of trees is chosen on the same rows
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
    columns: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    *,
    num_leaves: int,
    purge: int,
    seed: int,
) -> Trees | None:
    """Fit trees to the rows with weight, or return None if they fail on held-out dates."""
    known = weights > 0
    dates = pool.dates - pool.dates[known].min()
    length = int(dates[known].max()) // _BLOCKS + 1
    phase = dates % (3 * length)
    held_out = known & (phase >= 2 * length)
    training = known & (phase >= purge) & (phase < 2 * length - purge)
    if min(held_out.sum(), training.sum()) < 4 * _LEAST_LEAF:
        return None

    import lightgbm

    # Trees would otherwise bring back a drift that the regression found insignificant.
    residuals = residuals - np.average(residuals, weights=weights)
    inputs = pool.features[:, columns]
    parameters = {
        "objective": "l2",
        "boost_from_average": False,
        "learning_rate": 0.15,
        "num_leaves": num_leaves,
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
    output = np.asarray(trial.predict(inputs[held_out], num_threads=1))
    scores = np.zeros(len(weights))
    scores[held_out] = (weights * residuals)[held_out] * (output - output.mean())
    if pool.t_statistic(scores) < _LEAST_T:
        return None
    final = lightgbm.train(parameters, dataset(known), trial.best_iteration)
    return Trees(columns, final.model_to_string())
