"""Each step's objective is that of a general convex solver."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reinforge.portfolio.limits import Limits
from reinforge.portfolio.optimiser import optimise
from reinforge.portfolio.risk import Covariance

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def random_problem(seed, count=None):
    """Halted and frozen pairs, holdings after a crash, and every mix of limits and costs."""
    rng = np.random.default_rng(seed)
    count, factors = count or rng.choice([1, 2, 3, 8, 16, 60]), rng.integers(0, 5)
    noise = rng.choice([0.001, 0.01, 0.04])
    loadings = noise * rng.normal(0, 0.3, (count, factors))
    loadings[:, :1] += noise
    covariance = Covariance(noise**2 * rng.uniform(0.02, 1, count), loadings)
    held = rng.choice([0, 0.3, 2]) * rng.normal(0, 1 / count, count) * (rng.random(count) < 0.8)
    is_halted, is_spot = rng.random(count) < rng.choice([0, 0.3]), rng.random() < 0.2
    lower, upper = np.where(is_halted | is_spot, 0, -np.inf), np.where(is_halted, 0, np.inf)
    limits = Limits(rng.choice([0.3, 1, 20]), rng.choice([0, 0.1, 1]), rng.choice([0.05, 0.25, 5]))
    if count > 3 and limits.max_net and rng.random() < 0.3:
        lower[0] = upper[0] = held[0] = 0.04
    return {
        "expected": noise * rng.choice([0.001, 0.02]) * rng.normal(rng.choice([0, 1]), 1, count),
        "covariance": covariance,
        "risk_aversion": rng.choice([0.3, 5, 100]),
        "held": held,
        "cost": noise * rng.choice([0, 0.001, 0.02]) * rng.uniform(0.5, 1, count),
        "impact": noise * rng.choice([0, 0.003, 0.1]) * rng.uniform(0, 1, count),
        "lower": lower,
        "upper": upper,
        "limits": limits,
    }


def check_against_cvxpy(problem):
    weights, _, _ = optimise(**problem)
    expected, (specific, loadings), aversion, held, cost, impact, lower, upper, limits = (
        problem.values()
    )
    w = cp.Variable(len(held))
    trades, unit = cp.abs(w - held), np.abs(expected).mean()
    risk = specific @ cp.square(w) + (cp.sum_squares(loadings.T @ w) if loadings.size else 0)
    objective = (expected @ w - aversion / 2 * risk - cost @ trades - impact @ trades**1.5) / unit
    constraints = [
        w >= np.maximum(lower, -limits.max_weight),
        w <= np.minimum(upper, limits.max_weight),
        cp.norm1(w) <= limits.max_gross,
        cp.abs(cp.sum(w)) <= limits.max_net,
    ]
    cp.Problem(cp.Maximize(objective), constraints).solve(cp.CLARABEL)
    best = objective.value
    w.value = weights
    assert max(np.max(each.violation()) for each in constraints) < 1e-9
    assert objective.value >= best - 1e-4 * abs(best) - 1e-7


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_objective_is_within_a_ten_thousandth_of_cvxpys(seed):
    check_against_cvxpy(random_problem(seed))


def test_two_hundred_pairs():
    for seed in range(3):
        check_against_cvxpy(random_problem(seed, count=200))


def step(expected, held, lower, upper, limits):
    covariance = Covariance(np.full(2, 1e-4), np.full((2, 1), 0.01))
    arrays = np.array([held, [1e-4] * 2, [0] * 2, lower, upper], float)
    return optimise(np.array(expected), covariance, 5.0, *arrays, Limits(*limits))


def test_a_gain_below_the_cost_leaves_the_holdings_exactly_alone():
    weights, *prices = step([1e-4, -5e-5], [0.1, -0.07], [-1, -1], [1, 1], (1, 1, 1))
    assert weights.tolist() == [0.1, -0.07]
    assert prices == [0, 0]


def test_a_limit_that_the_bounds_put_out_of_reach_is_kept_as_nearly_as_they_allow():
    weights, _, _ = step([0, 1e-3], [0.6, 0], [0.6, -1], [0.6, 1], (0.9, 0, 1))
    assert weights == pytest.approx([0.6, -0.3])
