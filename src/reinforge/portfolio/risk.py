"""The risk model: exponentially weighted volatilities, and correlations by factor analysis.

Volatilities are followed within days, and correlations within months. Each moment counts only the
candles that its pairs have, so listings and gaps bias nothing. A pair with few candles leans on the
others. The factor form is positive definite for any number of pairs.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevr

from reinforge.compiled import vectorised
from reinforge.data.halts import is_halted
from reinforge.sim.market import LEAST_VOLATILITY

MOST_FACTORS = 8
LEAST_CANDLES = 30  # of a pair, before it has a risk and may be held
TURBULENCE_CANDLES = 256

# Half-lives: so many days, and at least so many candles.
_VOLATILITY_MEMORY, _CORRELATION_MEMORY = (10, 40), (90, 250)
_PRIOR_CANDLES = 20  # what the other pairs' typical variance and correlation count for
_LARGEST_SCORE = 8.0  # so that one crash does not set the correlations for months
_LEAST_UNIQUENESS = 0.02  # no pair is taken for a perfect hedge of another
_BURST_HALF_LIVES = 20, 96  # in candles, the least and the most
_BURST_SHARE = 0.75  # of the variance that the latest candles may decide
_ROUNDS = 2  # of the factor analysis at each update; it starts from the last one


class Covariance(NamedTuple):
    """`diag(specific) + loadings @ loadings.T`, of one candle's simple returns."""

    specific: np.ndarray  # (pairs,) positive
    loadings: np.ndarray  # (pairs, factors)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Multiply `weights` (..., pairs) by the matrix."""
        return self.specific * weights + weights @ self.loadings @ self.loadings.T

    def solve(self, returns: np.ndarray) -> np.ndarray:
        """Multiply `returns` (..., pairs) by the inverse, through Woodbury's identity."""
        scaled = self.loadings / self.specific[:, None]
        core = np.eye(scaled.shape[1]) + self.loadings.T @ scaled
        return returns / self.specific - returns @ scaled @ np.linalg.solve(core, scaled.T)


class RiskModel(NamedTuple):
    """Decayed sums over the candles so far. All are 0 for a pair that was never seen."""

    squares: np.ndarray  # (pairs,) of returns
    counts: np.ndarray  # (pairs,)
    products: np.ndarray  # (pairs, pairs) of returns over their volatilities
    overlaps: np.ndarray  # (pairs, pairs) the candles in those
    communality: np.ndarray  # (pairs,) the share of the variance that the factors explain
    loadings: np.ndarray  # (pairs, MOST_FACTORS) of the correlations

    @classmethod
    def empty(cls, pairs: int) -> "RiskModel":
        shapes = (pairs,), (pairs,), (pairs, pairs), (pairs, pairs), (pairs,), (pairs, MOST_FACTORS)
        return cls._make(np.zeros(shape) for shape in shapes)

    def for_pairs(self, index: np.ndarray) -> "RiskModel":
        """Return the model of the pairs at `index`, where -1 is a new one."""
        own = RiskModel(*(reindexed(array, index) for array in self))
        products, overlaps = (reindexed(array.T, index) for array in (own.products, own.overlaps))
        return own._replace(products=products, overlaps=overlaps)

    @property
    def is_known(self) -> np.ndarray:
        """Whether each pair has had enough candles of late."""
        return self.counts >= LEAST_CANDLES

    @property
    def is_forgotten(self) -> np.ndarray:
        return self.overlaps.diagonal() < 0.01

    def partial_fit(self, returns: np.ndarray, candle_minutes: float) -> "RiskModel":
        """Learn consecutive `returns` (rows, pairs), which are NaN where they are not known."""
        fast, slow = (
            0.5 ** (len(returns) / max(days * 1440 / candle_minutes, least))
            for days, least in (_VOLATILITY_MEMORY, _CORRELATION_MEMORY)
        )
        decayed = self._replace(
            squares=fast * self.squares,
            counts=fast * self.counts,
            products=slow * self.products,
            overlaps=slow * self.overlaps,
        )
        return decayed._with_sums(returns, np.ones(len(self.counts), np.bool_))._with_factors()

    def with_newcomers(self, returns: np.ndarray) -> "RiskModel":
        """Learn the pairs that it has never seen from `returns` that it has otherwise learned."""
        is_new = (self.overlaps.diagonal() == 0) & np.isfinite(returns).any(axis=0)
        return self._with_sums(returns, is_new)._with_factors() if is_new.any() else self

    def covariance(self) -> Covariance:
        """A pair that is not known has no loadings and a specific variance of 1."""
        variances = np.where(self.is_known, self._variances(), 1.0)
        return Covariance(
            variances * (1 - self.communality), self.loadings * np.sqrt(variances)[:, None]
        )

    def _variances(self) -> np.ndarray:
        """Few candles may make a pair look calmer than the others, but are not believed."""
        own, is_known = self.squares / np.maximum(self.counts, 1e-300), self.is_known
        lacking = np.maximum(self.counts.max(initial=0.0) - self.counts, 0.0)
        prior = _PRIOR_CANDLES * lacking / np.maximum(lacking + self.counts, 1e-300)
        typical = median(own[is_known]) if is_known.any() else 0.0
        shrunk = (self.squares + prior * typical) / np.maximum(self.counts + prior, 1e-300)
        return np.maximum(np.maximum(own, shrunk), LEAST_VOLATILITY**2)

    def _with_sums(self, returns: np.ndarray, learns: np.ndarray) -> "RiskModel":
        is_seen = np.isfinite(returns)
        returns, seen = np.where(is_seen, returns, 0.0), is_seen.astype(np.float64)
        own = self._replace(
            squares=self.squares + learns * (returns**2).sum(axis=0),
            counts=self.counts + learns * seen.sum(axis=0),
        )
        scores = (returns / np.sqrt(own._variances())).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        entries = learns | learns[:, None]
        return own._replace(
            products=self.products + entries * (scores.T @ scores),
            overlaps=self.overlaps + entries * (seen.T @ seen),
        )

    def _with_factors(self) -> "RiskModel":
        known, loadings = np.flatnonzero(self.is_known), np.zeros_like(self.loadings)
        if len(known) > 1:
            products, overlaps = (a[known][:, known] for a in (self.products, self.overlaps))
            # Exponential weights that add up to n are worth 2n equal ones.
            candles = 2 * median(overlaps.diagonal())
            found = _factors(_correlations(products, overlaps), self.communality[known], candles)
            loadings[known, : found.shape[1]] = found
        return self._replace(loadings=loadings, communality=(loadings**2).sum(axis=1))


def candle_returns(candles: np.ndarray) -> np.ndarray:
    """Return the simple returns (rows - 1, pairs) from each close of `candles` to the next.

    They are NaN in a halt, in a gap that was filled with flat candles, and across its end.
    """
    closes = candles["close"]
    with np.errstate(invalid="ignore"):
        returns = closes[1:] / closes[:-1] - 1
    is_flat = candles["high"] == candles["low"]
    is_stale = is_flat[1:] & (returns == 0)
    returns[is_stale | is_halted(candles[1:]) | (is_flat[:-1] & ~is_flat[1:])] = np.nan
    return returns


def turbulence(
    returns: np.ndarray, covariance: Covariance, rows: int, holding: float
) -> np.ndarray:
    """Return (rows, 2): by how much the specific and the common variance now exceed `covariance`.

    So risk follows a burst between two updates. `returns` (NaN where not known) end with those
    `rows`, and up to TURBULENCE_CANDLES before each count. A burst matters less to a position that
    is held for long.
    """
    specific, loadings = covariance
    market = loadings[:, 0].copy() if loadings.size else np.zeros(len(specific))
    others = specific + (loadings[:, 1:] ** 2).sum(axis=1)
    half_life = min(max(2 * holding, _BURST_HALF_LIVES[0]), _BURST_HALF_LIVES[1])
    kernel = np.exp2(np.arange(TURBULENCE_CANDLES) / -half_life)
    kernel *= _BURST_SHARE * half_life / (half_life + holding) / kernel.sum()
    excess, found = np.empty((2, len(returns))), np.empty((rows, 2))
    _bursts(
        np.ascontiguousarray(returns), market, market / specific, 1 / others, kernel, excess, found
    )
    return found


@vectorised
def _bursts(
    returns: np.ndarray,
    market: np.ndarray,
    hedge: np.ndarray,
    precisions: np.ndarray,
    kernel: np.ndarray,
    excess: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in range(len(returns)):
        seen = precision = factor = own = 0.0
        for pair, value in enumerate(returns[row]):
            if np.isfinite(value):
                seen, precision = seen + 1, precision + market[pair] * hedge[pair]
                factor += value * hedge[pair]
        factor /= 1 + precision
        for pair, value in enumerate(returns[row]):
            if np.isfinite(value):
                own += (value - factor * market[pair]) ** 2 * precisions[pair]
        explained = precision / (1 + precision)  # the variance of `factor`, and what it takes away
        parts = (own, seen - explained * (2 - explained)), (factor**2, explained)
        for column, (square, usual) in enumerate(parts):
            excess[column, row] = min(square / usual - 1, _LARGEST_SCORE**2) if usual > 0.1 else 0.0
    for place in range(len(found)):
        row = len(returns) - len(found) + place
        for column in range(2):
            total = 1.0
            for lag in range(min(len(kernel), row + 1)):
                total += kernel[lag] * excess[column, row - lag]
            found[place, column] = total


def median(values: np.ndarray) -> float:
    """NumPy's own takes ten times as long for a few values."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def reindexed(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return `array[index]`, with zeros where `index` is -1."""
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])[index]


def _correlations(products: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Pairwise correlations, shrunk towards their mean where two pairs share few candles."""
    scales = np.sqrt(np.maximum(products.diagonal() / overlaps.diagonal(), 1e-12))
    sums = (products / np.outer(scales, scales)).clip(-overlaps, overlaps)
    mean = (sums.sum() - sums.trace()) / max(overlaps.sum() - overlaps.trace(), 1e-12)
    correlations = (sums + _PRIOR_CANDLES * mean) / (overlaps + _PRIOR_CANDLES)
    np.fill_diagonal(correlations, 1.0)
    return correlations


def _factors(correlations: np.ndarray, communality: np.ndarray, candles: float) -> np.ndarray:
    """Maximum-likelihood loadings (pairs, factors), less what `candles` of noise would show.

    Noise has eigenvalues up to the edge of the Marchenko-Pastur law, so each loses that much.
    """
    count = len(correlations)
    edge = (1 + np.sqrt(count / candles)) ** 2
    first = max(count - MOST_FACTORS, 0) + 1  # of the ascending eigenvalues, counted from 1
    for _ in range(_ROUNDS):
        scales = np.sqrt(1 - communality)
        # `scipy.linalg.eigh` calls this, after checks that take longer for a few pairs.
        values, vectors, found, _, failed = dsyevr(
            correlations / np.outer(scales, scales), range="I", il=first, iu=count, lower=True
        )
        if failed:
            raise np.linalg.LinAlgError(f"The correlations have no eigenvalues: code {failed}")
        values, vectors = values[:found], vectors[:, :found]
        loadings = (scales[:, None] * vectors * np.sqrt(np.maximum(values - edge, 0.0)))[:, ::-1]
        explained = (loadings**2).sum(axis=1)
        communality = np.minimum(explained, 1 - _LEAST_UNIQUENESS)
    return loadings * np.sqrt(communality / np.maximum(explained, 1e-300))[:, None]
