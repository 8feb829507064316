"""Plans on exact forecasts, against the optimum that value iteration finds."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ladder_markets import LadderMarket, count_trades, share_of_optimum
from reinforge.errors import DataError, SettingsError
from reinforge.forecast import Plan, fit_plan
from tests.support.forecasts import follow

HORIZONS = (1, 4, 16, 64)
MARKET = LadderMarket(useless_features=0, pairs=4, noise=0.01)


def exact_forecasts(market, seed):
    pairs = market.generate(10_000, seed)
    horizons = np.array(HORIZONS)
    lasting = (1 - market.persistence**horizons) / (1 - market.persistence)
    forecasts = []
    for pair in pairs:
        slow = pair.slow_drift[:, None] / pair.noise
        fast = pair.drift[:, None] / pair.noise - slow - market.drift
        forecasts.append(slow * lasting + fast + market.drift * horizons)
    return pairs, forecasts


def trade(market):
    plan = fit_plan(exact_forecasts(market, 0)[1], HORIZONS)
    pairs, forecasts = exact_forecasts(market, 1)
    return pairs, [
        follow(plan.band(path, market.fee / pair.noise, can_short=market.can_short))
        for pair, path in zip(pairs, forecasts, strict=True)
    ]


@pytest.fixture(scope="module")
def planned():
    paths = exact_forecasts(MARKET, 0)[1]
    return fit_plan(paths, HORIZONS), paths[0]


@pytest.mark.parametrize(
    "law",
    [
        {},
        {"can_short": True, "noise_ratio": 5},
        {"persistence": 0.8, "strength": 0.05},
        {"persistence": 0.998, "fee": 0.003},
        {"fast_strength": 0.05, "fee": 0.0015},
        {"fast_strength": 0.2},
        {"strength": 0.0, "fast_strength": 0.1},
        {"drift": 0.01},
        {"drift": -0.01, "can_short": True},
        {"strength": 0.0, "drift": 0.005},
        {"fee": 0.0},
    ],
    ids=str,
)
def test_a_plan_earns_nearly_the_optimum(law):
    assert 0.95 < share_of_optimum(*trade(replace(MARKET, **law))) < 1.02


def test_a_fast_signal_that_cannot_pay_the_fee_is_not_traded():
    _, positions = trade(replace(MARKET, strength=0.0, fast_strength=0.02, fee=0.001))
    assert count_trades(positions) == 0


def test_margins_are_positive_where_the_band_forces_the_action(planned):
    plan, path = planned
    cost = np.linspace(0.01, 0.3, len(path))
    margins, band = plan.margins(path, cost, 0.002), plan.band(path, cost, 0.002, can_short=True)
    for margin, position, direction in zip(margins, [0, 1, 0, -1], [1, -1, -1, 1], strict=True):
        moves = direction * (np.clip(position, *band) - position) > 0
        assert 0.1 < moves.mean() < 0.5
        np.testing.assert_array_equal(margin > 0, moves)


def test_funding_is_planned_for_like_a_drift(planned):
    plan, _ = planned
    pairs, forecasts = exact_forecasts(replace(MARKET, drift=-0.015), 1)
    before_funding = [path + 0.015 * np.array(HORIZONS) for path in forecasts]
    positions = [follow(plan.band(path, 0.05, funding=0.015)) for path in before_funding]
    assert share_of_optimum(pairs, positions) > 0.95


def test_a_free_sized_position_is_forecast_over_variance(planned):
    plan, path = planned
    for edge in plan.band(path, 0.0, can_short=True, risk_aversion=0.05):
        assert edge == pytest.approx(np.clip(path[:, 0] / 0.05, -1, 1))


def test_a_sized_band_is_about_as_good_as_the_best_width_in_hindsight(planned):
    plan, path = planned

    def utility(band):
        held = follow(band)
        return held @ path[:, 0] - 0.1 / 2 * held @ held - 0.05 * np.abs(np.diff(held)).sum()

    band = plan.band(path, 0.05, can_short=True, risk_aversion=0.1)
    target = path[:, 0] / 0.1
    best = max(
        utility(band._make(np.clip([target - width, target + width], -1, 1)))
        for width in np.linspace(0, 0.5, 26)
    )
    assert utility(band) > 0.95 * best


def test_without_a_forecast_the_plan_is_to_be_flat(planned):
    plan, path = planned
    empty = fit_plan([np.zeros((100, 4))], HORIZONS)
    for rule, forecasts in [(empty, path), (plan, 0 * path), (plan, np.nan * path)]:
        assert not np.any(rule.band(forecasts, 0.05, -1.0, can_short=True))
        assert (rule.margins(forecasts, 0.05).exit_long > 0).all()


def test_a_stored_plan_is_the_same(planned, tmp_path):
    plan, path = planned
    np.savez(tmp_path / "plan.npz", **plan.to_arrays())
    with np.load(tmp_path / "plan.npz", allow_pickle=False) as arrays:
        loaded = Plan.from_arrays(arrays)
    np.testing.assert_array_equal(loaded.margins(path, 0.07), plan.margins(path, 0.07))


def test_bad_input_is_refused(planned):
    plan, path = planned
    with pytest.raises(DataError, match="4 horizons"):
        plan.band(path[:, :2], 0.05)
    with pytest.raises(DataError, match="finite"):
        plan.band(path, np.nan)
    with pytest.raises(DataError, match="finite"):
        fit_plan([np.nan * path], HORIZONS)
    with pytest.raises(SettingsError, match="risk aversion"):
        plan.band(path, 0.05, risk_aversion=0.0)
