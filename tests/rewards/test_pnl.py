import numpy as np
import pytest

from reinforge.policy.runners import rollout
from reinforge.rewards.pnl import LEAST_VARIANCE
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, priced, returns_of
from tests.support.rewards import paid

PRICES = [100, 100, 110, 99, 104, 88, 88, 88]
HOLD = [1, 0, 0, 0, 0, 2, 0]


def in_returns(rl):
    return paid(priced(PRICES), HOLD, rl)[0] * np.diff(np.log(PRICES)).std()


def test_pnl_is_the_scaled_log_return():
    assert in_returns({"reward_scale": 3}) == pytest.approx(3 * np.diff(np.log(PRICES)))


def test_turnover_is_charged_for_each_fill():
    penalties = in_returns({}) - in_returns({"model_reward_parameters": {"turnover_penalty": 0.01}})

    assert penalties == pytest.approx([0.01, 0, 0, 0, 0, 0.01, 0])


def test_drawdown_penalties_add_up_to_the_worst_drawdown():
    penalties = in_returns({}) - in_returns({"model_reward_parameters": {"drawdown_penalty": 2}})

    assert penalties / 2 == pytest.approx([0, 0, np.log(110 / 99), 0, np.log(99 / 88), 0, 0])


def test_the_differential_sharpe_ratio_is_the_slope_of_a_moving_one():
    market = planted(60, first_row=0)
    rl = {"reward": "differential_sharpe", "model_reward_parameters": {"sharpe_window_candles": 8}}
    rewards, steps = paid(market, [1] + [0] * 50, rl)

    def moved(moments, gain, rate):
        return moments + rate * (np.array([gain, gain**2]) - moments)

    def ratio(moments):
        return moments[0] / np.sqrt(moments[1] - moments[0] ** 2 + LEAST_VARIANCE)

    moments, volatility = np.zeros(2), np.diff(np.log(market.candles["close"])).std()
    for reward, gain in zip(rewards, steps["log_return"] / volatility, strict=True):
        slope = (ratio(moved(moments, gain, 1e-7)) - ratio(moments)) / 1e-7
        assert reward == pytest.approx(slope, rel=1e-3, abs=1e-5)
        moments = moved(moments, gain, 1 / 8)


@pytest.mark.parametrize("reward", ["differential_sharpe", "shaped"])
def test_other_rewards_learn_a_planted_edge(reward):
    job = job_of({"reward": reward, "train_cycles": 50}, market=planted(3000))

    play = rollout(fit(job).agent, planted(seed=5))

    assert returns_of(play).net_return > 0.5
