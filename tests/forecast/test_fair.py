"""No forecast where prices are a fair game, and the defaults that follow from that."""

from dataclasses import replace

import numpy as np
import pytest

import reinforge
from benchmarks.fair import LAWS, watch
from benchmarks.ladder_markets import LADDER, LadderMarket
from reinforge.config import load_settings
from reinforge.data.expected_funding import expected_funding
from reinforge.data.generated import PlantedMarket
from reinforge.forecast import OnlineForecast
from reinforge.records.training import load_records
from tests.forecast.panels import UNIT, panel_of
from tests.support.markets import START

PLANNER = {"model_type": "Planner", "pool_pairs": True}


@pytest.mark.parametrize("law", ["5% a day", "squeezes"])
def test_half_the_variance_and_clipped_squeezes_are_no_reason_to_go_short(law):
    market = replace(LAWS[law], noise=0.05, squeezes=5 * LAWS[law].squeezes)

    found = [watch(market, "volatility", seed, days=150) for seed in range(4)]

    assert sum(own.claimed for own in found) <= 1


def test_the_price_level_seldom_forecasts_a_random_walk():
    found = 0
    for returns in np.random.default_rng(0).standard_normal((40, 1000, 1)):
        level = np.cumsum(returns, axis=0) - returns
        features = ((level - level.mean()) / level.std())[..., None]
        found += OnlineForecast.fit(panel_of(features, returns, minutes=30)).claimed

    assert found <= 2  # a plain regression finds 25%


def test_a_price_that_does_revert_is_still_found():
    noise, level = np.random.default_rng(0).standard_normal(8000), np.zeros(8001)
    for row, shock in enumerate(noise):
        level[row + 1] = 0.99 * level[row] + shock
    panel = panel_of(level[:-1, None, None] / level.std(), np.diff(level)[:, None])

    expected = OnlineForecast.fit(panel).latest().predict(panel).expected[:, 0, 0] / UNIT

    assert np.polyfit(level[:-1], expected, 1)[0] == pytest.approx(-0.01, rel=0.3)


def test_generated_markets_without_an_edge_are_a_fair_game():
    planted = PlantedMarket(strength=0, noise=0.02).candles(START, 200_000, 0, decimals=100)
    (pair,) = LadderMarket(strength=0, noise=0.02, pairs=1, useless_features=0).generate(200_000, 0)

    for candles in planted, pair.candles:  # half the variance is 4.5 standard errors
        returns = candles["close"] / candles["open"] - 1
        assert abs(returns.mean()) < 2.2 * returns.sem()


@pytest.mark.parametrize(
    ("freqai", "code", "reward"),
    [
        ({}, {}, "forecast"),
        ({"rl_config": {"model_type": "DQN"}, "conv_width": 2}, {}, "forecast"),
        ({"rl_config": {"reward": "pnl"}}, {}, "pnl"),
        ({"rl_config": {"model_reward_parameters": {"base_factor": 50}}}, {}, "shaped"),
        ({"rl_config": {"network": "lstm"}, "conv_width": 4}, {}, "pnl"),
        ({"rl_config": {"action_space": "execution"}}, {}, "pnl"),
        ({}, {"user_env": True}, "pnl"),
        ({}, {"user_reward": True}, "pnl"),
        ({}, {"user_learner": True}, "pnl"),
    ],
)
def test_the_default_reward_is_the_forecast_unless_the_user_needs_another(freqai, code, reward):
    settings = load_settings(freqai, **code)

    assert settings.reward == reward and settings.rl.has_forecast == (reward == "forecast")


def test_a_falling_market_is_no_evidence_against_an_agent_that_cannot_short(tmp_path):
    (pair,) = LADDER["one_pair"].generate(8760, seed=411)  # a real edge, in a bad year

    data = reinforge.Dataset.from_frames({"P/USDT": pair.candles}, 0.0005)
    reinforge.train(data, {"rl_config": PLANNER}, folder=tmp_path)

    (record,) = load_records(tmp_path / "records" / "pooled")
    assert record.validation.net_return < 0 and not (
        record.stands_aside or record.forecast.is_empty
    )


def test_a_model_follows_funding_that_turns_round_as_its_evidence_did():
    market = LadderMarket(strength=0.12, pairs=2, useless_features=1)
    rate = market.strength * market.noise
    frames = {}
    for number, pair in enumerate(market.generate(6000, seed=0)):
        turned = (pair.candles.index // 1500) % 2
        frames[f"P{number}/USDT"] = pair.candles.assign(funding_rate=np.where(turned, -rate, rate))
    earlier = {pair: frame[:3000] for pair, frame in frames.items()}
    model = reinforge.train(
        reinforge.Dataset.from_frames(earlier, 0.0005, can_short=True), {"rl_config": PLANNER}
    )

    actions = model.predict(reinforge.Dataset.from_frames(frames, 0.0005, can_short=True))

    sides = actions["action"].map({1: 1, 2: 0, 3: -1, 4: 0}).ffill().to_numpy().reshape(2, 4, 1500)
    longs = (sides[:, :, 400:] > 0).mean(axis=(0, 2))
    assert max(longs[::2]) < 0.35 and min(longs[1::2]) > 0.65


def test_expected_funding_is_the_last_two_weeks_mean_however_it_is_paid():
    hours = 3600.0 * np.arange(24 * 40)
    rates = np.where(hours % (8 * 3600) == 0, np.sin(hours / 2e5) * 1e-4, 0.0)

    by_candle = expected_funding(hours, rates, hours, 3600)
    by_payment = expected_funding(hours[::8], rates[::8], hours, 3600)

    means = np.convolve(rates, np.ones(336) / 336, "valid")
    np.testing.assert_allclose(by_candle[335:], means, atol=1e-15)
    np.testing.assert_allclose(by_payment[335:], means, atol=1e-15)
