"""The risk model against the truth, and against scikit-learn's estimators."""

import numpy as np
import pytest
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import FactorAnalysis

from reinforge.data.halts import halt
from reinforge.portfolio.risk import RiskModel, candle_returns, turbulence
from reinforge.sim.market import CANDLE


def market(pairs, rows, seed=0):
    """Returns with a market and two sectors, and their true covariance."""
    rng = np.random.default_rng(seed)
    loadings = np.zeros((pairs, 3))
    loadings[:, 0] = rng.uniform(0.005, 0.012, pairs)
    loadings[::3, 1], loadings[1::3, 2] = 0.005, 0.004
    own = rng.uniform(0.003, 0.008, pairs)
    returns = rng.normal(size=(rows, 3)) @ loadings.T + own * rng.normal(size=(rows, pairs))
    return returns, loadings @ loadings.T + np.diag(own**2)


def learned(returns, model=None):
    model = model or RiskModel.empty(returns.shape[1])
    for start in range(0, len(returns), 24):
        model = model.partial_fit(returns[start : start + 24], candle_minutes=60)
    return model


def dense(model):
    covariance = model.covariance()
    return covariance.times(np.eye(len(covariance.specific)))


def correlations(matrix):
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def efficiency(estimate, truth):
    """The share of the best Sharpe ratio that weights from `estimate` reach, over random gains."""
    gains = np.random.default_rng(1).normal(size=(len(truth), 50))
    weights = np.linalg.solve(estimate, gains)
    reached = (weights * gains).sum(0) / np.sqrt((weights * (truth @ weights)).sum(0))
    return (reached / np.sqrt((gains * np.linalg.solve(truth, gains)).sum(0))).mean()


def test_its_correlations_are_those_of_scikit_learns_factor_analysis():
    returns, _ = market(24, 2400)
    scores = returns / returns.std(axis=0)
    reference = FactorAnalysis(3, svd_method="lapack").fit(scores).get_covariance()
    assert np.abs(correlations(dense(learned(returns))) - reference).max() < 0.04


def test_two_hundred_pairs_on_few_candles_are_weighed_better_than_by_ledoit_and_wolf():
    returns, truth = market(200, 360)
    own = efficiency(dense(learned(returns)), truth)
    assert own > max(0.95, efficiency(LedoitWolf().fit(returns).covariance_, truth))


def test_late_listings_gaps_and_a_delisting_bias_nothing():
    returns, truth = market(12, 2400)
    returns[:-240, 0] = returns[:-20, 1] = returns[600:, 2] = np.nan
    returns[np.random.default_rng(0).random(2400) < 0.5, 3] = np.nan
    model = learned(returns)
    assert model.is_known.tolist() == [True, False, False] + [True] * 9
    known = np.ix_(model.is_known, model.is_known)
    estimate, truth = dense(model)[known], truth[known]
    np.testing.assert_allclose(np.sqrt(estimate.diagonal() / truth.diagonal()), 1, atol=0.12)
    np.testing.assert_allclose(correlations(estimate), correlations(truth), atol=0.12)


def test_a_pair_that_joins_is_learned_from_the_rows_that_come_with_it():
    returns, truth = market(6, 960)
    model = learned(returns[:, :5]).for_pairs(np.array([0, 1, 2, 3, 4, -1]))
    joined = model.with_newcomers(returns[-288:])
    np.testing.assert_array_equal(joined.squares[:5], model.squares[:5])
    np.testing.assert_allclose(correlations(dense(joined))[5], correlations(truth)[5], atol=0.15)


def test_it_follows_a_change_of_volatility_within_hours_and_then_within_weeks():
    returns, truth = market(8, 1920)
    returns[960:] *= 3
    before = learned(returns[:960])
    scales = turbulence(returns[:1008], before.covariance(), rows=72, holding=8)
    np.testing.assert_allclose(scales[:24], 1, atol=0.4)
    assert (scales[-1] > 2.5).all()
    after = dense(learned(returns[960:], before))
    np.testing.assert_allclose(np.sqrt(after.diagonal() / truth.diagonal()), 3, rtol=0.12)


def test_twins_and_a_pair_that_never_moves_leave_it_invertible():
    returns, _ = market(4, 480)
    returns[:, 1], returns[:, 2] = returns[:, 0], 0.0
    model = learned(returns)
    assert np.linalg.eigvalsh(correlations(dense(model))).min() > 0.015
    gains = np.arange(4.0)
    assert model.covariance().solve(gains) == pytest.approx(np.linalg.solve(dense(model), gains))


def test_filled_gaps_and_halts_are_no_returns():
    candles = np.zeros((7, 1), CANDLE)
    candles["close"][:, 0] = [100, 101, 101, 110, 99, 0.099, 0.1]
    candles["high"], candles["low"] = candles["close"] * 1.01, candles["close"]
    candles["high"][2] = 101
    halt(candles, slice(5, None))
    expected = [0.01, np.nan, np.nan, -0.1, np.nan, np.nan]
    np.testing.assert_allclose(candle_returns(candles)[:, 0], expected)
