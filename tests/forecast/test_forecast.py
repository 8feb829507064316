"""The online forecast on markets whose true expected returns are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from reinforge.forecast import Evidence, OnlineForecast
from tests.forecast.panels import UNIT, draw, panel_of


def latest(x, returns, **options):
    """The last estimates' forecasts of all rows, in UNITs, and the forecast."""
    panel = panel_of(x, returns, **options)
    forecast = OnlineForecast.fit(panel).latest()
    return forecast.predict(panel).expected / UNIT, forecast


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def slopes(x, values):
    design = np.c_[x.reshape(-1, x.shape[-1]), np.ones(x[..., 0].size)]
    return np.linalg.lstsq(design, values.reshape(len(design), -1), rcond=None)[0]


def test_each_signal_counts_for_as_long_as_it_lasts():
    x, noise = draw(4000, pairs=10)
    expected, forecast = latest(x, 0.1 * x[..., 0] - 0.1 * x[..., 1] + noise)

    slow, fast, *others = slopes(x, expected)
    assert slow == pytest.approx([1 - 0.9**h for h in (1, 4, 16, 64)], rel=0.2)
    assert fast == pytest.approx([-0.1] * 4, abs=0.03)
    assert np.abs(others)[:, 0].max() < 0.01
    evidence = forecast.evidence()
    first, second = evidence.features
    assert (first.feature, first.correlation) == (0, pytest.approx(1, abs=0.01))
    assert first.horizon >= 16
    assert (second.feature, second.horizon, second.size) == (1, 1, pytest.approx(0.1, rel=0.2))
    assert 0.8 < evidence.t_statistic / np.sqrt(0.02 * 40_000) < 1.05  # of the true model's
    assert Evidence.model_validate_json(evidence.model_dump_json()) == evidence


def test_a_discount_sums_a_signal_beyond_any_horizon():
    x, noise = draw(3000, pairs=10)
    panel = panel_of(x, 0.1 * x[..., 3] + noise)

    expected = OnlineForecast.fit(panel).latest().predict(panel, (1,), (0.5, 0.999)).expected

    one, *sums = slopes(x, expected)[3]
    assert sums / one == pytest.approx([1 / (1 - 0.99 * d) for d in (0.5, 0.999)], rel=0.2)


def test_an_effect_that_comes_late_shows_at_longer_horizons():
    x, noise = draw(3000, pairs=7)
    expected, _ = latest(x, lfilter([0.1] * 4, [1], x[..., 1], axis=0) + noise)

    assert slopes(x, expected)[1] == pytest.approx([0.1, 0.4, 0.4, 0.4], abs=0.05)


def test_an_edge_spread_thinly_over_many_features_is_found():
    x, noise = draw(3000, [0.0] * 60, pairs=4)
    truth = 0.02 * x.sum(axis=2)

    assert correlation(latest(x, truth + noise)[0][..., 0], truth) > 0.75


def test_products_and_shapes_find_a_nonlinear_edge():
    x, noise = draw(3000, pairs=4)
    truth = 0.4 * np.cos(3 * x[..., 0]) + 0.2 * x[..., 1] * np.sign(x[..., 2]) + 0.1 * x[..., 1]

    expected, forecast = latest(x, truth + noise)

    assert correlation(expected[..., 0], truth) > 0.88
    assert {"a shape of %-x0", "%-x1 times the sign of %-x2"} <= {*forecast.signal_path().names}


def test_copies_of_a_pair_add_no_evidence():
    x, noise = draw(3000)
    returns = 0.15 * x[..., 0] + noise

    alone, copied = (latest(x.repeat(n, 1), returns.repeat(n, 1))[1].evidence() for n in (1, 6))

    assert alone.p_value < 0.01
    assert np.log(copied.p_value) == pytest.approx(np.log(alone.p_value), rel=0.1)


def test_copies_and_near_copies_of_a_feature_share_one_weight():
    x, noise = draw(3000, (0.9,) * 12, pairs=4)
    near = 0.9 * x[..., :1] + 0.44 * x[..., 1:]
    wide = np.concatenate([near, *[x[..., :1]] * 5, -x[..., :1], 0 * near, 1 + 0 * near], axis=2)
    usable = np.random.default_rng(1).random(noise.shape) > 0.1
    usable[:1000, 0] = usable[1500:1700] = False

    expected, _ = latest(wide, 0.1 * x[..., 0] + noise, usable=usable)

    assert np.std(expected[usable][:, 0] - 0.1 * x[usable][:, 0]) < 0.025
    assert not expected[~usable].any()


@pytest.mark.parametrize(("drift", "found"), [(0.01, 0.0), (0.25, 0.25)])
def test_a_drift_counts_only_with_evidence(drift, found):
    x, noise = draw(2400, pairs=6)
    expected, _ = latest(x, noise - noise.mean() + drift)
    assert expected[..., 0].mean() == pytest.approx(found, rel=0.25)


def test_gains_that_rare_crashes_take_back_are_no_edge():
    x, noise = draw(4000)
    noise[::100] -= 10 * x[::100, :, 0]
    assert latest(x, 0.1 * x[..., 0] + noise)[1].is_empty


def test_wild_candles_do_not_hide_an_edge():
    x, noise = draw(4000, pairs=3)
    noise[200::400, 0] = 80 * np.sign(noise[200::400, 0])
    assert slopes(x, latest(x, 0.1 * x[..., 0] + noise)[0])[0, 0] == pytest.approx(0.1, abs=0.04)


def test_each_signal_has_its_own_memory():
    x, noise = draw(6000, (0.95,) * 4, pairs=8)
    rows = np.arange(6000)[:, None]
    turning, ending = np.where(rows < 4000, 0.06, -0.06), np.where(rows < 2500, 0.06, 0)
    truth = 0.06 * x[..., 0] + turning * x[..., 1] + ending * x[..., 2]
    truth += np.where(rows < 3500, 0, 0.06) * x[..., 3]

    path = OnlineForecast.fit(panel_of(x, truth + noise)).signal_path()

    columns = [path.names.index(f"%-x{number}") for number in range(4)]
    assert path.mean[100, columns[:3]] == pytest.approx([0.06] * 3, abs=0.025)
    assert abs(path.mean[100, columns[3]]) < 0.035  # the blend of all features gives it some
    assert path.mean[-1, columns] == pytest.approx([0.06, -0.06, 0, 0.06], abs=0.025)
    assert path.error[-1, columns[0]] < path.error[-1, columns[1]] < 0.04


def test_the_market_and_the_relative_return_each_have_their_own_evidence():
    x, noise = draw(3000, (0.97, 0.97, 0.5), pairs=12)
    x[..., 1], betas = x[:, :1, 1], np.linspace(0.5, 1.5, 12)
    market = 2 * np.random.default_rng(1).standard_t(4, (3000, 1))
    relative = 0.05 * (x[..., 0] - x[..., 0].mean(axis=1, keepdims=True))
    for timing in (0, 0.4 * x[..., 1]):
        panel = panel_of(x, relative + betas * (timing + market) + noise)
        forecast = OnlineForecast.fit(panel, split=True).latest()

        found = forecast.predict(panel, (1,))

        assert found.claimed[-1].tolist() == [np.any(timing), True]
        assert correlation(found.relative, relative) > 0.95
        assert found.betas[-1] == pytest.approx(betas, abs=0.05)
        error = found.expected[..., 0] / UNIT - relative - betas * timing
        assert error.std() < 0.3 * (relative + betas * timing).std()
        parts = forecast.explain(panel, slice(-50, None))
        np.testing.assert_allclose(parts.sum(axis=2), found.expected[-50:, :, 0], atol=1e-7)
    assert np.abs(parts).sum(axis=(0, 1)).argsort()[-2:].tolist() == [0, 1]


def test_slow_signals_that_share_a_lucky_day_never_blow_up():
    for seed in range(3):
        x, noise = draw(2400, (0.999, 0.99) * 8, seed=seed)
        noise[2000:2048] += 0.8
        panel = panel_of(x, noise)
        assert np.abs(OnlineForecast.fit(panel).predict(panel, (1,)).expected).max() < 1.5 * UNIT


@pytest.mark.parametrize("rows", [1, 30, 150])
@pytest.mark.parametrize(("width", "pairs"), [(1, 1), (50, 2)])
@pytest.mark.parametrize(("strength", "noise_size"), [(0, 0), (0, 1), (1, 0)])
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.filterwarnings("error")
def test_tiny_inputs_give_finite_forecasts(rows, width, pairs, strength, noise_size, split):
    x, noise = draw(rows, [0.5] * width, pairs)
    panel = panel_of(x, strength * x[..., 0] + noise_size * noise, minutes=240)

    forecast = OnlineForecast.fit(panel, split=split)

    expected = forecast.predict(panel).expected
    assert np.isfinite(expected).all() and (strength or split or not expected.any())
    assert 0 < forecast.evidence().p_value <= 1 and len(forecast.signal_path().belief)
