"""The cost warm-up, which keeps a new agent from settling on never trading."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import reinforge
from benchmarks.experiments import earnings, planted_data, walk
from reinforge.config import setting_notices
from reinforge.envs.factory import open_environments
from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, settings_of


def walked(market, seed, **rl):
    data = planted_data(market, seed)
    run = walk(data, {"rl_config": rl, "activate_tensorboard": False})
    return *earnings(run, market, data), len(run.trades)


@pytest.mark.parametrize("model_type", ["A2C", "PPO"])
def test_a_slow_edge_is_traded_after_a_falling_month_and_noise_is_not(model_type):
    """Holding lost in this seed's training rows, which teaches "never enter" all the faster."""
    earned, optimal, _ = walked("slow", 110, model_type=model_type)

    assert earned > 0.8 * optimal > 0
    assert walked("none", 110, model_type=model_type)[2] == 0


def test_without_shrinkage_an_edge_is_traded_and_noise_only_if_the_user_asks(caplog):
    caplog.set_level(logging.INFO)
    rl = {"model_type": "ES", "action_space": "target", "train_cycles": 10}

    earned, optimal, _ = walked("fast", 110, **rl)

    assert earned > 0.5 * optimal > 0 and "stands aside" not in caplog.text
    assert walked("none", 110, **rl)[2] == 0 and "does not beat staying flat" in caplog.text
    for asked in {"require_edge": False}, {"best_checkpoint": "final"}:
        assert walked("none", 110, **rl, **asked)[2] > 0


def test_a_users_own_reward_need_not_beat_staying_flat():
    def holding(step):
        return abs(step.exposure)

    rl = {"model_type": "ES", "action_space": "target", "train_cycles": 3}
    config = {"train_period_days": 30, "backtest_period_days": 30, "rl_config": rl}

    assert len(reinforge.walk_forward(planted_data("none", 110), config, reward=holding).trades)


def costly_job(kind, share):
    market = planted(300, can_short=True, fee=share * 0.002, slippage=share * 0.001)
    market.candles["impact"] = share * 0.003
    return job_of({"vec_env": kind}, market=market)


@pytest.mark.parametrize("kind", ["auto", "dummy", "tensor"])
def test_a_share_of_the_costs_pays_as_a_market_that_costs_that_much(kind):
    actions = np.random.default_rng(0).integers(5, size=(40, 2))

    def rewards(job, *shares):
        with open_environments(job.train_spec(), None, 2, seed=1) as envs:
            for share in shares:
                envs.train.env_method("scale_costs", share)
            envs.train.reset()
            return np.array([envs.train.step(each)[1] for each in actions])

    job = costly_job(kind, 1.0)
    real = rewards(job)

    for share in 0.0, 0.25:
        cheaper = rewards(costly_job(kind, share))
        np.testing.assert_allclose(rewards(job, 0.5, share), cheaper, atol=1e-5)
        assert cheaper.sum() > real.sum() + 10
    np.testing.assert_equal(rewards(job, 0.0, 1.0), real)


class Fees(RolloutCallback):
    """Keeps each rollout's fee, as a share of the market's."""

    def __init__(self):
        super().__init__()
        self.shares = []

    def _on_rollout_end(self):
        self.shares.append(self.model.env.unwrapped.simulator.batch.segments["fee"][0] / 0.0005)


@pytest.mark.parametrize(
    ("rl", "shares"),
    [
        ({}, [0, 0.25, 0.5, 0.75, 1, 1, 1, 1, 1, 1]),
        ({"cost_warmup": 0}, [1] * 10),
        ({"rollout_steps": 1000}, [1]),
    ],
)
def test_only_weights_that_have_met_the_real_costs_are_evaluated(rl, shares):
    budget = {"train_cycles": 1, "n_envs": 2, "rollout_steps": 100, "n_eval_steps": 1}
    job = job_of(budget | rl)
    job = replace(job, train=(planted(1008),))

    history = fit(job, [fees := Fees()]).history

    assert fees.shares == pytest.approx(shares)
    rollout = 1000 // len(shares)
    real = [rollout * (index + 1) for index, share in enumerate(shares) if share == 1]
    assert [each.steps for each in history.evaluations] == real


@pytest.mark.parametrize(
    ("rl", "start"),
    [
        ({"model_type": "ARS"}, "ARS misses much of a slow edge"),
        ({"model_type": "ES", "action_space": "target"}, "ES misses much of a slow edge"),
        ({"model_type": "ES", "reward": "forecast"}, None),
        ({"model_type": "A2C"}, None),
        ({"model_type": "SAC", "portfolio": True, "reward": "forecast"}, "SAC learns a portfolio"),
        ({"model_type": "TD3", "portfolio": True}, "TD3 learns a portfolio poorly"),
        ({"model_type": "PPO", "portfolio": True}, None),
        ({"reward": "forecast", "cost_warmup": 0.2}, "cost_warmup: not for"),
    ],
)
def test_start_up_names_a_weak_learner_and_a_warm_up_without_effect(rl, start):
    lines = setting_notices(settings_of(rl))

    assert [line.startswith(start) for line in lines] == [True] * bool(start)
