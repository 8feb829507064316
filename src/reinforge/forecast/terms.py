"""The candidate terms of the regression, and their moments over a pool."""

from collections.abc import Callable, Iterator

import numpy as np

from reinforge.forecast.forecaster import gate
from reinforge.forecast.pool import Pool, trailing_sum
from reinforge.forecast.regression import Moments

# A feature's trailing means reveal effects that come late, or that outlast the feature.
WINDOWS = (1, 4, 32)

# How the significance level is split among the kinds of term.
_DRIFT_SHARE = 0.05
_WINDOW_SHARES = (0.65, 0.05, 0.05)
INTERACTION_SHARE = 0.1
DENSE_SHARE = 0.1

_CHUNK = 1024  # rows at a time, which bounds memory and stays in the cache


def linear_shares(features: int) -> np.ndarray:
    """The share of each linear term: the constant, then all features for each window in turn."""
    return np.r_[_DRIFT_SHARE, np.repeat(_WINDOW_SHARES, features) / features]


def feature_of(pool: Pool, term: int) -> int:
    """The feature behind a linear term other than the constant."""
    return (term - 1) % pool.features.shape[1]


def linear_term(pool: Pool, term: int) -> np.ndarray:
    """The values (rows,) of one linear term."""
    if term == 0:
        return np.ones(len(pool.dates))
    window = WINDOWS[(term - 1) // pool.features.shape[1]]
    return pool.sum_behind(pool.features[:, feature_of(pool, term)].astype(float), window) / window


def linear_moments(pool: Pool, start: int, stop: int) -> Moments:
    """The moments of all linear terms over the dates from `start` until before `stop`.

    A feature that follows the price is represented by its instrument.
    """
    width = 1 + len(WINDOWS) * pool.features.shape[1]
    total = Moments.of([], (0, width))
    for first in range(start, stop, _CHUNK):
        last = min(first + _CHUNK, stop)
        total = total.plus(Moments.of(_linear_terms(pool, first, last), (last - first, width)))
    return total


def _linear_terms(
    pool: Pool, start: int, stop: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    for pair in pool.pairs:
        low, high = pair.start + np.searchsorted(pool.dates[pair], [start, stop])
        if low == high:
            continue
        lead = min(WINDOWS[-1], low - pair.start)
        history = pool.features[low - lead : high].copy()
        history[:, pool.instruments.columns] = pool.instruments.values[low - lead : high]
        means = [trailing_sum(history, window)[lead:] / window for window in WINDOWS[1:]]
        terms = np.hstack([np.ones((high - low, 1), np.float32), history[lead:], *means])
        yield pool.dates[low] - start, terms, pool.returns[low:high], pool.weights[low:high]


def column_moments(
    pool: Pool,
    column: Callable[[int], np.ndarray],
    count: int,
    returns: np.ndarray,
    weights: np.ndarray,
) -> Moments:
    """The moments of `count` terms, whose values (rows,) `column` gives."""
    terms = np.empty((len(returns), count), np.float32, order="F")
    for index in range(count):
        terms[:, index] = column(index)
    pairs = ((pool.dates[p.start], terms[p], returns[p], weights[p]) for p in pool.pairs)
    return Moments.of(pairs, (pool.dates.max() + 1, count))


def screen_interactions(pool: Pool, scores: np.ndarray, count: int) -> np.ndarray:
    """The (count, 2) pairs of a feature and a gate whose product best matches `scores` (rows,).

    A shortlist, best first: it ranks all F * F products by one matrix product, and tests nothing.
    """
    width = pool.features.shape[1]
    totals = np.zeros((width, width))
    for first in range(0, len(scores), _CHUNK):
        features, part = pool.features[first : first + _CHUNK], scores[first : first + _CHUNK]
        if part.any():
            totals += (features * part.astype(np.float32)[:, None]).T @ gate(features)
    # The gate of a rare flag is small nearly everywhere, which must not count against it.
    sample = pool.features[:: 1 + len(scores) // (4 * _CHUNK)]
    sizes = np.sqrt((gate(sample) ** 2).mean(axis=0)) + 0.01
    best = np.argsort(-np.abs(totals / sizes), axis=None, kind="stable")[:count]
    return np.column_stack(np.unravel_index(best, totals.shape))
