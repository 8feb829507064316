"""The faster subclass of a user's environment, against the class as freqtrade runs it."""

import numpy as np
import pandas as pd
import pytest
from freqtrade.freqai.RL.Base3ActionRLEnv import Base3ActionRLEnv
from freqtrade.freqai.RL.Base4ActionRLEnv import Base4ActionRLEnv
from freqtrade.freqai.RL.Base5ActionRLEnv import Base5ActionRLEnv

from reinforge.envs.array_backed import array_backed
from tests.support.markets import EASY, START


class RewardOnly:
    def calculate_reward(self, action):
        return self.get_unrealized_profit() + self.current_price() + self.get_trade_duration()


class OwnFeesAndMasks(RewardOnly):
    def add_entry_fee(self, price):
        return price + 0.3

    def get_unrealized_profit(self):
        return 2 * super().get_unrealized_profit()

    def _is_valid(self, action):
        return super()._is_valid(action) and (action == 0 or self._current_tick % 3 > 0)


class ChangesItsFee(RewardOnly):
    def calculate_reward(self, action):
        self.fee += 1e-5
        return super().calculate_reward(action) + self._is_valid(action)


class CountsItsFees(RewardOnly):
    calls = 0

    def add_exit_fee(self, price):
        self.calls += 1
        return price - 1e-3 * self.calls


class EditsItsFrames(RewardOnly):
    def calculate_reward(self, action):
        if self._current_tick % 7 == 0:
            self.prices["open"] *= 1.01
            self.signal_features["a"] += 1
        if self._current_tick % 11 == 0:
            self.prices, self.signal_features = self.prices + 1, self.signal_features * 2
        return super().calculate_reward(action)


class ReadsTheObservation(RewardOnly):
    def calculate_reward(self, action):
        return self._get_observation()["a"].iloc[-1]


class ReadsItAfterAStep(RewardOnly):
    def step(self, action):
        observation, *rest = super().step(action)
        return observation.drop(columns="b"), *rest


def play(env_class, add_state_info):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.standard_normal((40, 2), dtype=np.float32), columns=["a", "b"])
    env = env_class(
        df=features,
        df_raw=features,
        prices=EASY.candles(START, 40, seed=0)[["open", "high", "low", "close"]],
        reward_kwargs={"rr": 1, "profit_aim": 0.02},
        window_size=3,
        config={"stake_amount": 1, "freqai": {"rl_config": {"add_state_info": add_state_info}}},
        live=True,
        can_short=True,
    )
    seen = []
    for _ in range(2):
        seen.append(np.float32(env.reset()[0]).tolist())
        done = False
        while not done:
            observation, reward, done, _, info = env.step(int(rng.integers(env.action_space.n)))
            seen.append((np.float32(observation).tolist(), reward, info, env.action_masks()))
        assert {"Long", "Short"} <= {side.name for side in env._position_history if side}
        seen.append(env.trade_history)
    return seen


@pytest.mark.parametrize("add_state_info", [True, False])
@pytest.mark.parametrize("base", [Base3ActionRLEnv, Base4ActionRLEnv, Base5ActionRLEnv])
@pytest.mark.parametrize(
    "own",
    [
        *(RewardOnly, OwnFeesAndMasks, ChangesItsFee, CountsItsFees),
        *(EditsItsFrames, ReadsTheObservation, ReadsItAfterAStep),
    ],
)
def test_each_step_is_that_of_freqtrades_own_classes(own, base, add_state_info):
    env_class = type("MyRLEnv", (own, base), {})

    assert play(array_backed(env_class), add_state_info) == play(env_class, add_state_info)


def test_a_reward_only_class_steps_without_indexing_a_frame(monkeypatch):
    env_class = array_backed(type("MyRLEnv", (RewardOnly, Base5ActionRLEnv), {}))
    monkeypatch.setattr(pd, "concat", None)
    monkeypatch.setattr(pd.DataFrame, "iloc", None)

    assert len(play(env_class, add_state_info=True)) == 76
