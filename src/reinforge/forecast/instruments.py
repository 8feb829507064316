"""Stand-ins with which to test features that follow the price, such as its level or a slow mean.

Such a feature is above its mean only if the price went on to fall, since that mean is taken over
later rows too. So it looks predictive on pure noise (Stambaugh's bias). Its distance from its own
trailing mean uses no later row, and has the same coefficient where the feature does predict. That
is the IVX method of Phillips and Magdalinos.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MEMORY = 1 / 8  # of the trailing mean, as a share of the period
_FOLLOWS = 0.3  # the correlation with the price, each less its trailing mean
_SAMPLE = 256  # rows of each pair on which that is measured


class Instruments(NamedTuple):
    columns: np.ndarray  # (K,) the features that follow the price
    values: np.ndarray  # (rows, K) float32; 0 where a row is not usable


def find_instruments(
    features: np.ndarray, returns: np.ndarray, usable: np.ndarray, pairs: Sequence[slice]
) -> Instruments:
    """`features` is (rows, F), and the others (rows,), for the `pairs` one after another."""
    memory = _MEMORY * max(pair.stop - pair.start for pair in pairs)
    stride = max(round(memory / _MEMORY / _SAMPLE), 1)
    prices = np.cumsum(returns) - returns  # as known at each row
    rows_of = [pair.start + np.flatnonzero(usable[pair]) for pair in pairs]
    rows_of = [rows for rows in rows_of if len(rows)]

    correlations = []
    for rows in (each[::stride] for each in rows_of):
        sample = _less_trailing_mean(
            np.column_stack([prices[rows], features[rows]]), memory / stride
        )
        sample -= sample.mean(axis=0)
        sample /= np.maximum(np.linalg.norm(sample, axis=0), 1e-12)
        correlations.append(sample[:, 0] @ sample[:, 1:])
    pooled = np.average(correlations, axis=0, weights=[len(rows) for rows in rows_of])
    columns = np.flatnonzero(np.abs(pooled) > _FOLLOWS)

    values = np.zeros((len(features), len(columns)), np.float32)
    for rows in rows_of if len(columns) else ():
        values[rows] = _less_trailing_mean(features[np.ix_(rows, columns)], memory)
    return Instruments(columns, values)


def _less_trailing_mean(values: np.ndarray, memory: float) -> np.ndarray:
    """Subtract from each column its exponential mean, which starts at its first row."""
    from scipy.signal import lfilter  # it would add a third to the start of `reinforge report`

    return lfilter([1, -1], [1, -np.exp(-1 / memory)], values - values[0], axis=0)
