"""Sparse weighted least squares, with standard errors clustered by date.

With terms x, returns y and weights w, the score of a date is s = sum of w y x over its pairs.
Where there is no edge the scores of different dates are uncorrelated, whatever ties the pairs
together, so the total score has the covariance sum of s s'. The libraries' sparse regressions
take rows as independent, and so find edges in any feature that correlated pairs share.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, log_ndtr

_COLLINEAR = 1e-4  # a term with less than this share of its variance left is a duplicate
_MOST_TERMS = 24


@dataclass(frozen=True)
class Moments:
    """Sufficient statistics of a regression. They add up over disjoint dates."""

    gram: np.ndarray  # (terms, terms) sum of w x x'
    score: np.ndarray  # (terms,)
    covariance: np.ndarray  # (terms, terms) of the score

    @classmethod
    def of(
        cls, pairs: Iterable[tuple[int, np.ndarray, np.ndarray, np.ndarray]], shape: tuple[int, int]
    ) -> "Moments":
        """Sum up each pair's first date, terms, returns and weights. `shape` is (dates, terms)."""
        gram = np.zeros((shape[1], shape[1]))
        scores = np.zeros(shape, np.float32)
        for first, terms, returns, weights in pairs:
            roots = np.sqrt(weights).astype(np.float32)
            weighted = terms * roots[:, None]
            gram += weighted.T @ weighted
            weighted *= (roots * returns).astype(np.float32)[:, None]
            scores[first : first + len(terms)] += weighted
        return cls(gram, scores.sum(axis=0, dtype=np.float64), (scores.T @ scores).astype(float))

    def plus(self, other: "Moments", sign: int = 1) -> "Moments":
        return Moments(
            self.gram + sign * other.gram,
            self.score + sign * other.score,
            self.covariance + sign * other.covariance,
        )


def forward_select(
    moments: Moments, shares: np.ndarray, significance: float, shrinkage: float
) -> tuple[list[int], np.ndarray]:
    """Add the most significant term until none is. Return those chosen, and all coefficients.

    Term 0 is the constant. `shares` (terms,) splits the significance level among the terms, as in
    a weighted Bonferroni test.
    """
    gram, score, covariance = moments.gram, moments.score, moments.covariance
    chosen: list[int] = []
    coefficients = np.zeros(len(score))
    # A term that is absent from these rows is left with the rounding error of a subtraction.
    least_size = _COLLINEAR * np.maximum(gram.diagonal(), _COLLINEAR * gram[0, 0])
    while len(chosen) < _MOST_TERMS:
        # Partial the chosen terms out of the others (Frisch-Waugh-Lovell).
        block = np.ix_(chosen, chosen)
        loadings = np.linalg.solve(gram[block], gram[chosen])
        sizes = gram.diagonal() - (loadings * gram[chosen]).sum(axis=0)
        scores = score - score[chosen] @ loadings
        variances = covariance.diagonal() + (
            loadings * (covariance[block] @ loadings - 2 * covariance[chosen])
        ).sum(axis=0)
        free = (sizes > least_size) & (variances > 0)
        t = np.where(free, np.abs(scores), 0) / np.sqrt(np.where(free, variances, 1))
        log_p = np.where(free, np.log(2 / shares) + log_ndtr(-t), np.inf)
        best = int(log_p.argmin())
        if log_p[best] > np.log(level(significance, chosen)):
            break
        step = max(0.0, 1 - shrinkage / t[best] ** 2) * scores[best] / sizes[best]
        coefficients[best] += step
        coefficients[chosen] -= step * loadings[:, best]
        chosen.append(best)
    return chosen, coefficients


def level(significance: float, chosen: list[int]) -> float:
    """The level for a further term.

    The first decides whether to trade at all, and must be sure. After it a false term only blurs
    the forecast, so the level grows with each discovery, as in the Benjamini-Hochberg procedure.
    """
    discoveries = np.count_nonzero(chosen)
    return max(significance, min(5 * significance * float(discoveries), 0.5))


def james_stein(
    moments: Moments, chosen: list[int], others: list[int], significance: float
) -> np.ndarray:
    """Coefficients (terms,) for an edge spread over `others` too thinly to show in any one.

    They are 0 unless a joint score test is significant, given the `chosen` terms.
    """
    used = chosen + others
    gram = moments.gram[np.ix_(used, used)]
    count = len(chosen)
    basis = np.vstack(
        [-np.linalg.solve(gram[:count, :count], gram[:count, count:]), np.eye(len(others))]
    )
    sizes, directions = np.linalg.eigh(basis.T @ gram @ basis)
    distinct = sizes > _COLLINEAR * gram.diagonal().max(initial=0.0)
    coefficients = np.zeros(len(moments.score))
    rank = int(distinct.sum())
    if rank < 3:  # below three dimensions, shrinking them together gains nothing
        return coefficients
    basis = basis @ directions[:, distinct] / np.sqrt(sizes[distinct])  # now orthonormal
    scores = moments.score[used] @ basis
    covariance = basis.T @ moments.covariance[np.ix_(used, used)] @ basis
    precision = np.linalg.pinv(covariance, _COLLINEAR, hermitian=True)
    statistic = scores @ precision @ scores
    if chdtrc(rank, statistic) < significance:
        # The posterior mean under the ridge prior whose variance explains the statistic.
        prior = max(statistic - rank, 0.0) / np.trace(precision)
        coefficients[used] = basis @ np.linalg.solve(
            covariance + prior * np.eye(rank), prior * scores
        )
    return coefficients
