"""Forecasts on markets whose true expected returns are known."""

import io

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from reinforge.errors import DamagedFileError, DataError
from reinforge.forecast import (
    Evidence,
    Forecaster,
    PairRows,
    fit_forecast,
    fit_plan,
)
from reinforge.forecast.pool import Pool
from reinforge.forecast.regression import Moments, forward_select
from reinforge.settings.forecast import ForecastSettings

LINEAR = ForecastSettings(interactions=False, num_leaves=0)


def draw(rows=8000, persistences=(0.9, 0.0, 0.5, 0.99), seed=0):
    """AR(1) features of unit variance, and noise."""
    rng = np.random.default_rng(seed)
    columns = [
        lfilter([np.sqrt(1 - p**2)], [1, -p], rng.standard_normal(rows)) for p in persistences
    ]
    return np.column_stack(columns).astype("f4"), rng.standard_normal(rows)


def pair(features, returns, origin=0):
    return PairRows(features, returns, np.ones(len(returns), bool), origin)


@pytest.fixture(scope="module")
def nonlinear():
    x, noise = draw(12_000)
    truth = 0.4 * np.cos(3 * x[:, 0]) + 0.2 * x[:, 1] * np.sign(x[:, 2]) + 0.1 * x[:, 1]
    return x, truth, fit_forecast([pair(x, truth + noise)])


def test_each_signal_counts_for_as_long_as_it_lasts():
    x, noise = draw(40_000)
    fit = fit_forecast([pair(x, 0.1 * x[:, 0] - 0.1 * x[:, 1] + noise)], LINEAR)
    slow, fast = fit.forecaster.predict(np.eye(4)[:2])
    assert slow == pytest.approx([0.1 * (1 - 0.9**h) / 0.1 for h in (1, 4, 16, 64)], rel=0.15)
    assert fast == pytest.approx([-0.1] * 4, abs=0.03)

    first, second = fit.evidence.features
    assert (first.feature, first.correlation) == (0, pytest.approx(1))
    assert first.horizon >= 16
    assert (second.feature, second.horizon, second.correlation) == (1, 1, pytest.approx(-1))
    assert second.size == pytest.approx(0.1, rel=0.15)
    assert 0.8 < fit.evidence.t_statistic / np.sqrt(0.02 * 40_000) < 1.05  # of the true model's
    assert Evidence.model_validate_json(fit.evidence.model_dump_json()) == fit.evidence


def test_an_effect_that_comes_late_shows_at_longer_horizons():
    x, noise = draw(20_000)
    late = lfilter([0, 0.1, 0.1, 0.1], [1], x[:, 1])
    fit = fit_forecast([pair(x, late + noise)], LINEAR)
    forecast = fit.forecaster.predict(np.eye(4)[1:2])[0]
    assert forecast[:2] == pytest.approx([0.0, 0.3], abs=0.05)
    assert fit.evidence.p_value < 1e-6


def test_an_edge_spread_thinly_over_many_features_is_found():
    x, noise = draw(persistences=[0.0] * 60)
    truth = 0.02 * x.sum(axis=1)
    fit = fit_forecast([pair(x, truth + noise)], LINEAR)
    assert np.corrcoef(fit.forecaster.predict(x)[:, 0], truth)[0, 1] > 0.75


def test_interactions_and_trees_find_a_nonlinear_edge(nonlinear):
    _, truth, fit = nonlinear
    assert fit.evidence.uses_trees
    assert [1, 2] in fit.forecaster.interactions.tolist()
    assert np.corrcoef(fit.out_of_fold[0][:, 0], truth)[0, 1] > 0.85


def test_a_stored_forecaster_predicts_the_same_one_row_at_a_time(nonlinear):
    x, _, fit = nonlinear
    file = io.BytesIO()
    np.savez(file, **fit.forecaster.to_arrays())
    file.seek(0)
    loaded = Forecaster.from_arrays(np.load(file, allow_pickle=False))
    single = np.vstack([loaded.predict(row[None]) for row in x[:50]])
    np.testing.assert_allclose(single, fit.forecaster.predict(x)[:50], rtol=0, atol=1e-12)
    with pytest.raises(DamagedFileError):
        Forecaster.from_arrays({})
    with pytest.raises(DataError, match="4 features"):
        loaded.predict(x[:, :3])


def test_a_fit_is_repeatable():
    x, noise = draw(4000)
    pairs = [pair(x, np.cos(3 * x[:, 0]) + noise)]
    first, second = fit_forecast(pairs, seed=3), fit_forecast(pairs, seed=3)
    assert first.evidence.uses_trees
    assert first.evidence == second.evidence
    np.testing.assert_array_equal(first.out_of_fold[0], second.out_of_fold[0])


def test_a_folds_forecasts_ignore_every_pairs_returns_at_its_dates():
    def out_of_fold(flip):
        pairs = []
        for seed, (origin, rows) in enumerate([(0, 5000), (1000, 3000)]):
            x, noise = draw(rows, seed=seed)
            returns = 0.2 * x[:, 0] + 0.5 * np.cos(3 * x[:, 2]) + noise
            dates = origin + np.arange(rows)
            # The middle fold has the dates from 2100 to 2900, and 64 on each side are purged.
            returns[(dates >= 2040) & (dates < 2960)] *= flip
            pairs.append(pair(x, returns, 480_000 + origin))
        return fit_forecast(pairs).out_of_fold

    before, after = out_of_fold(1), out_of_fold(-1)
    np.testing.assert_allclose(before[0][2101:2899], after[0][2101:2899], atol=1e-4)
    np.testing.assert_allclose(before[1][1101:1899], after[1][1101:1899], atol=1e-4)
    assert np.abs(before[0][:2000] - after[0][:2000]).mean() > 0.05


def test_copies_of_a_pair_add_no_evidence():
    x, noise = draw()
    one = pair(x, 0.08 * x[:, 0] + noise)
    alone, copied = (fit_forecast([one] * count, LINEAR).evidence for count in (1, 6))
    assert alone.t_statistic > 4
    assert copied.t_statistic == pytest.approx(alone.t_statistic, rel=1e-3)


def test_correlated_pairs_with_shared_features_rarely_show_a_false_edge():
    found = []
    for seed in range(60):
        x, common = draw(1500, (0.0, 0.5, 0.9, 0.99, 0.999) * 2, seed)
        own = np.random.default_rng([seed, 1]).standard_t(3, (4, 1500))
        found.append(fit_forecast([pair(x, 0.9 * common + 0.25 * e) for e in own]).evidence)
    assert sum(evidence.p_value < 0.05 for evidence in found) <= 3
    assert sum(evidence.size > 0 for evidence in found) <= 3


@pytest.mark.parametrize(("drift", "expected"), [(0.015, 0.0), (0.1, 0.1)])
def test_a_drift_counts_only_if_it_is_significant(drift, expected):
    x, noise = draw()
    fit = fit_forecast([pair(x, noise - noise.mean() + drift)])
    assert fit.forecaster.predict(x)[:, 0] == pytest.approx(expected, rel=0.1)


def test_gains_that_rare_crashes_take_back_are_no_edge():
    x, noise = draw()
    noise[::100] -= 10 * x[::100, 0]

    assert not fit_forecast([pair(x, 0.1 * x[:, 0] + noise)], LINEAR).forecaster.predicts


def test_wild_candles_do_not_hide_an_edge():
    x, noise = draw()
    noise[::400] = 80 * np.sign(noise[::400])
    fit = fit_forecast([pair(x, 0.1 * x[:, 0] + noise)], LINEAR)
    assert fit.forecaster.linear[0, 0] == pytest.approx(0.1, abs=0.04)


def test_a_half_life_favours_the_newest_rows():
    x, noise = draw()
    returns = np.where(np.arange(8000) < 5000, -0.3, 0.3) * x[:, 1] + noise
    even, recent = (
        fit_forecast(
            [pair(x, returns)], LINEAR.model_copy(update={"half_life": half_life})
        ).forecaster
        for half_life in (None, 500)
    )
    assert even.linear[1, 0] < 0
    assert recent.linear[1, 0] == pytest.approx(0.3, abs=0.07)


def test_constant_and_duplicated_features_and_unusable_rows_do_no_harm():
    x, noise = draw()
    returns = 0.2 * x[:, 0] + noise
    wide = np.column_stack([x, x[:, 0], -x[:, 0], np.zeros(8000), np.ones(8000)]).astype("f4")
    usable = np.arange(8000) >= 300
    wide[~usable], returns[-5:] = np.nan, np.nan
    fit = fit_forecast([PairRows(wide, returns, usable)])
    assert fit.forecaster.predict(wide[300:])[:, 0] == pytest.approx(0.2 * x[300:, 0], abs=0.1)
    assert not fit.out_of_fold[0][:300].any()
    assert fit.out_of_fold[0][300:].all()
    assert fit.evidence.rows == 7695


@pytest.mark.parametrize("rows", [1, 2, 30, 150])
@pytest.mark.parametrize("width", [1, 50])
@pytest.mark.parametrize("noise_size", [0.0, 1.0])
@pytest.mark.parametrize("strength", [0.0, 1.0])
@pytest.mark.filterwarnings("error")
def test_tiny_inputs_give_finite_forecasts_and_a_plan(rows, width, noise_size, strength):
    x, noise = draw(rows, [0.5] * width)
    fit = fit_forecast([pair(x, strength * x[:, 0] + noise_size * noise)])
    forecasts = fit.forecaster.predict(x)
    assert np.isfinite(forecasts).all()
    assert strength or not forecasts.any()
    plan = fit_plan(fit.out_of_fold, fit.forecaster.horizons)
    assert np.isfinite(plan.margins(forecasts, 0.1)).all()


def test_unshrunk_selection_agrees_with_weighted_least_squares():
    x, noise = draw(3000)
    x[:, 1] += x[:, 0]
    returns = 0.5 + x[:, 0] - 0.5 * x[:, 1] + noise
    weights = np.random.default_rng(1).uniform(0.2, 2, 3000)
    terms = np.column_stack([np.ones(3000, "f4"), x])
    moments = Moments.of([(0, terms, returns, weights)], terms.shape)
    chosen, coefficients = forward_select(moments, np.full(5, 0.2), 0.001, shrinkage=0)
    reference = LinearRegression().fit(x[:, :2], returns, weights)
    assert sorted(chosen) == [0, 1, 2]
    assert coefficients == pytest.approx([reference.intercept_, *reference.coef_, 0, 0], abs=1e-4)


def test_rows_in_a_burst_of_volatility_weigh_less():
    returns = np.r_[np.full(500, 0.5), np.full(500, 2.0)]
    weights = Pool.join([pair(np.zeros((1000, 1), "f4"), returns)], None).weights
    assert weights[499] == pytest.approx(weights[500])  # a row's own return is not used
    assert weights[499] > 8 * weights[999]


def test_bad_input_is_refused():
    x, noise = draw(100)
    for pairs, message in [
        ([], "at least one pair"),
        ([pair(x, noise), pair(x[:, :2], noise)], "Pair 1"),
        ([pair(x * np.nan, noise)], "not finite"),
        ([pair(x, noise * np.nan)], "known return"),
    ]:
        with pytest.raises(DataError, match=message):
            fit_forecast(pairs)
