"""Sources of users' models. Each pays for a habit that earns nothing, so that its effect shows."""

# Long in the first half of each hour.
COMPILED_REWARD = """
from reinforge import Reinforge


class Mine(Reinforge):
    reward_columns = {"minute": "minute_{pair}"}

    @staticmethod
    def reward(step):
        return step.bonus * step.next_position * (1 if step.minute < 30 else -1)
"""

# The same, as freqtrade's documentation teaches it. The agent saw the row two before the tick.
REWARD_ONLY_ENV = """
from freqtrade.freqai.RL.Base5ActionRLEnv import Actions, Base5ActionRLEnv, Positions
from reinforge import Reinforge


class Mine(Reinforge):
    class MyRLEnv(Base5ActionRLEnv):
        def calculate_reward(self, action):
            if not self._is_valid(action):
                raise AssertionError("an invalid action was not masked")
            assert abs(self.get_unrealized_profit()) < 1 and len(self.prices) > self._current_tick
            minute = self.raw_features["%-minute"].iloc[self._current_tick - 2]
            is_long = self._position == Positions.Long and action != Actions.Long_exit.value
            wanted = (is_long or action == Actions.Long_enter.value) == (minute < 30)
            self.tensorboard_log("wanted", float(wanted))
            return self.rl_config["my_bonus"] * wanted
"""

# Holds each trade for exactly three candles, by a counter of its own that it shows to the agent.
STATEFUL_ENV = """
import os

import numpy as np
from freqtrade.freqai.RL.Base4ActionRLEnv import Actions, Base4ActionRLEnv, Positions
from my_helpers import HOLD
from reinforge import Reinforge


class Mine(Reinforge):
    class MyRLEnv(Base4ActionRLEnv):
        def reset(self, seed=None):
            self.held = 0
            open(os.path.join(self.rl_config["my_folder"], f"{os.getpid()}.pid"), "w").close()
            return super().reset(seed)

        def step(self, action):
            _, *rest = super().step(action)
            self.held = self.held + 1 if self._position == Positions.Long else 0
            return self._get_observation(), *rest

        def _get_observation(self):
            window = np.asarray(super()._get_observation())
            return np.column_stack([window, np.full(len(window), 3.0 * (self.held >= HOLD))])

        def calculate_reward(self, action):
            if self._position == Positions.Neutral:
                return float(action == Actions.Long_enter.value)
            return float((action == Actions.Exit.value) == (self.held >= HOLD))
"""

# Long in the first half of each hour, and short in the second.
THREE_ACTION_ENV = """
from freqtrade.freqai.RL.Base3ActionRLEnv import Actions, Base3ActionRLEnv, Positions
from reinforge import Reinforge


class Mine(Reinforge):
    class MyRLEnv(Base3ActionRLEnv):
        def calculate_reward(self, action):
            early = self.raw_features["%-minute"].iloc[self._current_tick - 2] < 30
            return float(action == (Actions.Buy.value if early else Actions.Sell.value))
"""

FAULTY_ENV = """
from freqtrade.freqai.RL.Base5ActionRLEnv import Base5ActionRLEnv
from reinforge import Reinforge


class Mine(Reinforge):
    class MyRLEnv(Base5ActionRLEnv):
        def calculate_reward(self, action):
            return {"ETH/USDT": 0.0}[self.pair]
"""

# Enters long whenever it is flat, and exits at once if EXIT_BIAS is positive.
SCRIPTED = """
from dataclasses import replace

import numpy as np
from reinforge import Reinforge


class Scripted(Reinforge):
    def fit(self, data_dictionary, dk, **kwargs):
        agent = super().fit(data_dictionary, dk, **kwargs)
        weights = {name: np.zeros_like(old) for name, old in agent.weights.items()}
        weights["action_net.bias"][1:3] = 1, EXIT_BIAS
        return agent.with_weights(weights)
"""

# Random weights that wander over all exposures.
SIZING = """
from dataclasses import replace

import numpy as np
from reinforge import Reinforge


class Sizing(Reinforge):
    def fit(self, data_dictionary, dk, **kwargs):
        agent = super().fit(data_dictionary, dk, **kwargs)
        rng = np.random.default_rng(data_dictionary["seed"])
        weights = {
            name: np.float32(rng.normal(0, (old.ndim > 1) / old.shape[-1] ** 0.5, old.shape))
            for name, old in agent.weights.items()
        }
        first = weights[agent.policy.spec.layers[0] + ".weight"]
        first.reshape(len(first), 2, -1)[:, :, -2] *= 0.3
        policy = replace(agent.policy, activation="tanh", weights=weights)
        return replace(agent, policy=policy, stands_aside=False)
"""

# Prints its memory, descriptors and children after each training.
GAUGED = """
import psutil
from reinforge import Reinforge


class Gauged(Reinforge):
    def train(self, *args, **kwargs):
        model, own = super().train(*args, **kwargs), psutil.Process()
        print("GAUGE", own.memory_info().rss, own.num_fds(), len(own.children()), flush=True)
        return model
"""
