"""The differentiable simulator: its weights are the optimiser's, and its gradients are right."""

import numpy as np
import pytest

from reinforge.portfolio.limits import Limits
from reinforge.portfolio.optimiser import optimise
from reinforge.portfolio.risk import Covariance
from reinforge.portfolio.simulator import Problems, Rollout

ROWS, PAIRS = 24, 5
LIMITS = {"free": (9, 9, 9), "gross": (1.2, 9, 9), "neutral": (9, 0, 9), "all": (1.5, 0.2, 0.5)}


def drawn(limits, factors=2, lowest=-9.0):
    rng, shape = np.random.default_rng(0), (ROWS, PAIRS)
    problems = Problems(
        expected=rng.normal(0, 0.7, PAIRS) + rng.normal(0, 0.25, shape),
        cost=rng.uniform(0.05, 0.3, shape),
        impact=rng.uniform(0.01, 0.2, shape),
        lower=np.full(shape, lowest),
        upper=np.full(shape, 9.0),
        specific=rng.uniform(0.7, 1.4, shape),
        loadings=rng.normal(0.5, 0.3, (*shape, factors)),
        limits=np.tile(np.array(limits, float), (ROWS, 1)),
    )
    return problems, rng.normal(0, 0.05, shape), rng.uniform(0, 0.1, (2, PAIRS))


def test_its_weights_are_those_of_one_step_after_another():
    problems, returns, first = drawn(LIMITS["all"])

    rollout, held = Rollout(problems, returns, first), first[1]

    for row in range(ROWS // 2, ROWS):
        expected, *bounded, specific, loadings, limits = (each[row] for each in problems)
        covariance = Covariance(specific, loadings)
        weights, *_ = optimise(expected, covariance, 1.0, held, *bounded, Limits(*limits))
        np.testing.assert_allclose(rollout.weights[row], weights, atol=1e-9)
        held = weights * (1 + returns[row]) / (1 + weights @ returns[row])


@pytest.mark.parametrize(("factors", "lowest"), [(2, -9.0), (0, -9.0), (1, 0.0)])
@pytest.mark.parametrize("limits", ["free", "gross", "all", "neutral"])
def test_its_gradients_are_the_finite_differences(limits, factors, lowest):
    problems, returns, first = drawn(LIMITS[limits], factors, lowest)
    rng = np.random.default_rng(1)
    by_weights, by_trades = rng.normal(size=(2, ROWS, PAIRS))

    def objective(name, change):
        own = getattr(problems, name)
        moved = own * np.exp(change / 2)[:, None, None] if name == "loadings" else own + change
        rollout = Rollout(problems._replace(**{name: moved}), returns, first)
        return (by_weights * rollout.weights + by_trades * rollout.trades).sum()

    gradients = Rollout(problems, returns, first).gradients(by_weights, by_trades)

    for name, gradient in gradients._asdict().items():
        change = 1e-6 * rng.normal(size=gradient.shape)
        difference = (objective(name, change) - objective(name, -change)) / 2
        assert (gradient * change).sum() == pytest.approx(difference, rel=1e-3, abs=1e-10), name
