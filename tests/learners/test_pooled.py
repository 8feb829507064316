"""One agent for several pairs."""

import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

import reinforge
from reinforge.models import training_data
from reinforge.rewards.base import Reward
from tests.support.algorithms import VARIANTS
from tests.support.markets import frames

pytestmark = pytest.mark.slow

FEES = {"CALM/USDT": 0.0005, "WILD/USDT": 0.002}


def calm_and_wild(days):
    """The same edge, in returns that are four times as large on the second pair."""
    made = frames(FEES, days)
    prices = ["open", "high", "low", "close"]
    made["WILD/USDT"][prices] = 100 * (made["WILD/USDT"][prices] / 100) ** 4
    return made


@pytest.mark.parametrize("name", ["PPO", "ES target"])
def test_a_walk_forward_trains_on_both_pairs_and_profits_on_both(name, monkeypatch):
    """test_every_algorithm.py has each algorithm learn from two pairs."""
    rl = VARIANTS[name]
    pay, units = Reward.__call__, set()

    def noted(reward, steps):
        units.update(np.unique(steps["volatility"]))
        return pay(reward, steps)

    monkeypatch.setattr(Reward, "__call__", noted)
    cycles = 150 if rl["model_type"] == "ES" else 15
    rl = rl | {"pool_pairs": True, "train_cycles": cycles, "n_eval_steps": 400 * cycles}
    config = {"train_period_days": 2, "backtest_period_days": 1, "rl_config": rl}

    run = reinforge.walk_forward(reinforge.Dataset.from_frames(calm_and_wild(3), FEES), config)

    calm, wild = sorted(units)
    assert wild / calm == pytest.approx(4, rel=0.15)
    profits = run.trades.groupby("pair")["profit_abs"].sum()
    assert len(profits) == 2 and (profits > 0).all() and not run.trades["is_short"].any()


@pytest.mark.parametrize("batched", [True, False])
def test_each_pair_is_rewarded_after_its_own_fee_and_in_its_own_volatility(batched):
    made = calm_and_wild(4)
    data, config = reinforge.Dataset.from_frames(made, FEES), {"rl_config": {"reward_scale": 1}}
    if batched:
        env = reinforge.make_vec_env(data, config, validation=True)
    else:
        env = DummyVecEnv([lambda: reinforge.make_env(data, config, validation=True)])
    env.reset()

    for pair, frame in made.items():
        rewards, done = [], False
        while not done:  # it enters at once, and holds
            _, (reward,), (done,), _ = env.step(np.array([0 if rewards else 1]))
            rewards.append(reward)

        held, trained_on = frame[-len(rewards) :], frame[1 : -len(rewards) - 1]
        expected = np.diff(np.log([held["open"].iloc[0], *held["close"]]))
        expected[0] += np.log((1 - FEES[pair]) / (1 + FEES[pair]))
        volatility = np.diff(np.log(trained_on["close"])).std()
        np.testing.assert_allclose(rewards, expected / volatility, atol=1e-5)


@pytest.mark.parametrize("validation", [False, True])
def test_a_large_pool_is_scaled_by_a_sample_as_by_all_its_rows(validation, monkeypatch):
    made = calm_and_wild(20)
    for frame in made.values():
        frame["%-rare"] = 0.0
        frame.loc[100, "%-volume"] = np.nan
    made["WILD/USDT"].loc[777, "%-rare"] = 1
    data = reinforge.Dataset.from_frames(made, FEES)

    def shown():
        return reinforge.make_env(data, validation=validation).simulator.batch.features

    exact = shown()
    monkeypatch.setattr(training_data, "_MOST_VALUES", 0)
    monkeypatch.setattr(training_data, "_SAMPLED_ROWS", 3000)
    sampled = shown()

    assert not np.array_equal(sampled, exact) and sampled[:, 3].max() == 10
    np.testing.assert_allclose(sampled, exact, atol=0.05, rtol=0.05)
