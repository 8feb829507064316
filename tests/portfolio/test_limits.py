"""The limits hold for any wanted weights, with orders that an exchange takes."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reinforge.portfolio.limits import BOUNDS, Limits, enforce

EPS = 1e-9


def enforced(wanted, held=0.0, lower=-9.0, upper=9.0, least=0.0, slots=99, limits=(1, 1, 1)):
    arrays = np.broadcast_arrays(np.array(wanted, float), held, lower, upper, least)
    weights, bound = enforce(*arrays, slots, Limits(*limits))
    return weights, [BOUNDS[code] for code in bound]


def check_random_book(seed):
    """Trade, let prices move, halt and freeze pairs, and trade again."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 12)
    limits = Limits(rng.choice([0.5, 1, 3]), rng.choice([0, 0.02, 0.2, 3]), rng.choice([0.1, 0.5]))
    least = rng.choice([0, 0.002, 0.03]) * rng.uniform(0.3, 1, count)
    slots, held, is_spot = rng.integers(1, 14), np.zeros(count), rng.random() < 0.2
    for _ in range(8):
        wanted = np.where(rng.random(count) < rng.random(), held, rng.normal(0, 0.2, count))
        is_halted, is_frozen = rng.random((2, count)) < rng.choice([0, 0.2])
        lower = np.where(is_frozen, held, np.where(is_halted | is_spot, 0, -np.inf))
        upper = np.where(is_frozen, held, np.where(is_halted, 0, np.inf))
        weights, _ = enforce(wanted, held, lower, upper, least, slots, limits)

        assert ((lower <= weights) & (weights <= upper)).all()
        assert (np.abs(weights[~is_frozen]) <= limits.max_weight + EPS).all()
        is_whole = np.minimum(np.abs(weights), np.abs(weights - held)) >= least - EPS
        assert (is_whole | (weights == held) | (weights == 0)).all()
        assert np.count_nonzero(weights) <= slots
        assert np.abs(weights).sum() <= max(limits.max_gross, np.abs(held[is_frozen]).sum()) + EPS
        allowed = max(limits.max_net, least.max(), abs(held[is_frozen].sum()))
        assert abs(weights.sum()) <= allowed + EPS
        could_stay = ((lower <= held) & (held <= upper) & (np.abs(held) <= limits.max_weight)).all()
        if limits.max_net and could_stay and np.abs(held).sum() <= limits.max_gross:
            assert abs(weights.sum()) <= max(limits.max_net, abs(held.sum())) + EPS
        if abs(weights.sum()) <= limits.max_net + 1e-12 and not is_frozen.any():
            again, bound = enforce(weights, held, lower, upper, least, slots, limits)
            assert (again == weights).all()
            assert not bound.any()
        held = weights * np.exp(rng.normal(0, rng.choice([0.01, 0.4]), count))


@settings(max_examples=300, deadline=None)
@given(st.integers(0, 2**32))
def test_no_order_passes_a_limit_and_a_breach_is_cured(seed):
    check_random_book(seed)


@pytest.mark.parametrize("limits", [(1, 1, 0.3), (1, 0, 0.3), (3, 0.1, 1), (0.5, 0.1, 0.2)])
def test_without_least_orders_it_is_the_projection(limits):
    wanted = np.random.default_rng(0).normal(0.1, 0.3, 10)
    x = cp.Variable(10)
    kept = [cp.norm1(x) <= limits[0], cp.abs(cp.sum(x)) <= limits[1], cp.abs(x) <= limits[2]]
    goal = cp.Minimize(cp.sum_squares(x - wanted.clip(-limits[2], limits[2])))
    cp.Problem(goal, [*kept, cp.multiply(np.sign(wanted), x) >= 0]).solve(cp.CLARABEL)
    np.testing.assert_allclose(enforced(wanted, limits=limits)[0], x.value, atol=1e-4)


def test_a_small_breach_is_cured_by_one_least_order():
    held = [0.3, 0.301, -0.2, -0.2]
    weights, bound = enforced(held, held, least=0.01)
    assert np.count_nonzero(weights - held) == 1
    assert np.abs(weights).sum() == pytest.approx(0.991)
    assert "max_gross" in bound


def test_a_neutral_book_drifts_by_less_than_an_order_and_is_exact_when_it_trades():
    held = [0.204, -0.2, 0.0, 0.0]
    assert enforced(held, held, least=0.01, limits=(1, 0, 1))[0].tolist() == held
    weights, _ = enforced([0.204, -0.2, 0.1, -0.1], held, least=0.01, limits=(1, 0, 1))
    assert weights.sum() == pytest.approx(0, abs=EPS)
    assert weights[:2].tolist() == held[:2]


def test_a_pair_that_cannot_be_traded_is_hedged_with_another():
    weights, bound = enforced([0, 0], [0.3, 0], [0.3, -1], [0.3, 1], limits=(1, 0.1, 1))
    assert weights == pytest.approx([0.3, -0.2])
    assert bound == ["restricted", "max_net"]


def test_slots_go_to_the_largest_weights_with_a_preference_for_those_held():
    weights, bound = enforced([0.1, 0.15, 0.3, 0.02], [0.1, 0, 0, 0.02], slots=2)
    assert weights.tolist() == [0.1, 0, 0.3, 0]
    assert bound == ["", "slots", "", "slots"]


def test_a_weight_that_is_no_number_is_an_error():
    with pytest.raises(ValueError, match="must be numbers"):
        enforced([0.1, np.nan])
