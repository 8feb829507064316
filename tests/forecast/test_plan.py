"""Plans on exact forecasts, against the optimum that value iteration finds."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ladder_markets import LadderMarket, count_trades, share_of_optimum
from reinforge.errors import DataError, SettingsError
from reinforge.forecast import OnlineForecast, Plan
from reinforge.forecast.signals import LAGS
from tests.forecast.panels import panel_of
from tests.support.forecasts import follow, market_of

MARKET = LadderMarket(useless_features=0, pairs=4, noise=0.01)


def verdicts(market, funding=0.0):
    """The pairs, and the plan's verdicts on a forecast that knows their law."""
    pairs = market.generate(10_000, 1)
    signals = [2 * (pair.candles["%-log_volume"] - np.log(1000)) for pair in pairs]
    fast = [pair.candles.get("%-fast", 0 * signals[0]) for pair in pairs]
    panel = panel_of(np.transpose([signals, fast]), np.zeros((10_000, len(pairs))))
    empty = OnlineForecast.fit(panel.take(0, 1))
    (step,), (layout,) = empty.steps, empty.layouts
    weights = np.zeros(layout.count)
    weights[[0, 1, layout.drift]] = market.strength, market.fast_strength, market.drift + funding
    known = step.estimates[0]._replace(
        decays=np.outer(LAGS, np.log([market.persistence, 1e-9])),
        weights=weights,
        scales=np.ones(layout.count),
        strength=np.linalg.norm(weights),
        gain=1.0,
        size=1.0,
    )
    plan = Plan(replace(empty, steps=(step._replace(estimates=(known,)),)))
    return pairs, [
        plan.verdict(market_of(panel, index), np.full(10_000, market.fee / pair.noise), funding)
        for index, pair in enumerate(pairs)
    ]


def trade(market, funding=0.0):
    pairs, found = verdicts(market, funding)
    return pairs, [follow(verdict.margins(), market.can_short) for verdict in found]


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


def test_funding_is_planned_for_like_a_drift():
    assert share_of_optimum(*trade(replace(MARKET, drift=-0.015), funding=0.015)) > 0.95


def test_a_free_sized_position_is_forecast_over_variance():
    pairs, found = verdicts(replace(MARKET, fee=0.0))
    for edge in found[0].band(0.05, can_short=True):
        assert edge == pytest.approx(np.clip(pairs[0].drift / 0.01 / 0.05, -1, 1), abs=1e-5)


def test_a_sized_band_is_about_as_good_as_the_best_width_in_hindsight():
    pairs, found = verdicts(MARKET)
    drift = pairs[0].drift / 0.01

    def utility(lower, upper):
        held = [0.0]
        for least, most in zip(lower.tolist(), upper.tolist(), strict=True):
            held.append(min(max(held[-1], least), most))
        return held[1:] @ drift - 0.05 * np.dot(held, held) - 0.05 * np.abs(np.diff(held)).sum()

    widths = np.linspace(0, 0.5, 11)
    best = max(utility(*np.clip([drift / 0.1 - own, drift / 0.1 + own], -1, 1)) for own in widths)
    assert utility(*found[0].band(0.1, can_short=True)) > 0.95 * best


def test_without_a_forecast_the_plan_is_to_be_flat_whatever_funding_pays():
    panel = panel_of(np.ones((50, 1, 2)), np.zeros((50, 1)))
    plan, market = Plan(OnlineForecast.fit(panel)), market_of(panel)

    verdict = plan.verdict(market, np.full(50, 0.05), -1.0)

    assert not np.any(verdict.band(0.1, can_short=True)) and (verdict.margins().exit_long > 0).all()
    with pytest.raises(DataError, match="finite"):
        plan.verdict(market, np.full(50, np.nan), 0.0)
    with pytest.raises(SettingsError, match="risk aversion"):
        verdict.band(0.0, can_short=False)
