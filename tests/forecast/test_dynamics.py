"""One signal's posterior, against dense Gaussian algebra and plain enumeration."""

import itertools

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm
from sklearn.gaussian_process.kernels import Matern

from reinforge.forecast.dynamics import ALIVE, LOG_BAYES_FACTOR, MEAN, SIGN, SQUARE, Laws, weigh
from reinforge.forecast.history import bin_edges, rebinned


def weighed(scores, information, widths, laws):
    out = np.empty((1, 5))
    weigh(
        np.array([scores, information])[..., None].copy(), np.zeros(1, np.int64), widths, laws, out
    )
    return out[0]


def test_the_drift_filter_is_a_matern_process():
    rng, widths = np.random.default_rng(0), np.full(300, 1 / 365)
    times = np.cumsum(widths)
    information = widths * rng.uniform(0.5, 1.5, 300)
    information *= widths.sum() / information.sum()
    scores = 6 * np.cos(5 * times) * information + np.sqrt(information) * rng.standard_normal(300)
    laws = Laws(np.zeros((0, 3)), np.zeros((0, 2)), np.array([[1.0, 5.0, 0.4]]), 0.0, 0.0)

    found = weighed(scores, information, widths, laws)

    kernel = 25 * Matern(0.4, nu=1.5)(np.r_[times, times[-1] + widths[-1]][:, None])
    seen, noise, ahead = scores / information, np.diag(1 / information), kernel[-1, :-1]
    covariance = kernel[:-1, :-1] + noise
    ratio = multivariate_normal(cov=covariance).logpdf(seen)
    ratio -= multivariate_normal(cov=noise).logpdf(seen)
    mean = ahead @ np.linalg.solve(covariance, seen)
    variance = 25 - ahead @ np.linalg.solve(covariance, ahead)
    expected = ratio, mean, mean**2 + variance, 2 * norm.cdf(mean / np.sqrt(variance)) - 1
    assert found[[LOG_BAYES_FACTOR, MEAN, SQUARE, SIGN]] == pytest.approx(expected, rel=1e-3)


def test_the_sum_over_changes_is_that_of_a_markov_chain_on_a_grid():
    widths, scores = np.full(6, 0.25), np.array([0.1, 1.6, 1.1, 0.9, -0.3, -1.2])
    hazard, births, ends = 0.8, 0.15, 0.6
    laws = Laws(
        np.array([[1.0, 4.0, 1.5]]), np.array([[1, hazard]]), np.zeros((0, 3)), births, ends
    )

    found = weighed(scores, widths, widths, laws)

    grid = np.linspace(-15, 15, 3001)
    fresh = norm.pdf(grid, 4, 1.5) + norm.pdf(grid, -4, 1.5)
    fresh, change = fresh / fresh.sum(), 1 - np.exp(-hazard * 0.25)
    alive, dead = fresh * np.exp(grid * scores[0] - grid**2 / 8), 0.0
    for score in scores[1:]:
        new = 0.25 * births + change * ((1 - ends) * alive.sum() + dead / 2)
        dead += change * (ends * alive.sum() - dead / 2)
        alive = ((1 - change) * alive + new * fresh) * np.exp(grid * score - grid**2 / 8)
    total = alive.sum() + dead
    expected = np.log(total), alive.sum() / total, alive @ grid / total
    assert found[[LOG_BAYES_FACTOR, ALIVE, MEAN]] == pytest.approx(expected, rel=1e-4)


def test_bins_hold_exactly_their_own_periods_however_time_passes():
    values, first = np.random.default_rng(0).standard_normal(2600), 19_123
    sums, period = np.zeros((3, len(bin_edges(first)) - 1, 1)), first
    for later in itertools.chain(range(first + 1, first + 700), range(first + 790, first + 2600)):
        values[period - first : later - first - 1] = 0  # the periods that are skipped
        sums, period = rebinned(sums, period, later), later
        sums[:, -1] += values[later - first - 1]

    totals = np.r_[0, np.cumsum(values)][bin_edges(period) - first]
    np.testing.assert_allclose(sums[0, :, 0], np.diff(totals), atol=1e-9)
    assert len(totals) < 25
