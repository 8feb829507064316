"""The specification of an environment: plain data, which can travel to a worker process."""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces

from reinforge.envs.user_env import UserEnvClass
from reinforge.rewards.base import Reward
from reinforge.rewards.custom import RewardFunction
from reinforge.rewards.registry import make_reward
from reinforge.settings.root import Settings
from reinforge.sim.actions import N_ACTIONS
from reinforge.sim.episodes import EpisodeSpec
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import ONE_PASS, Simulator


@dataclass(frozen=True)
class EnvSpec:
    markets: tuple[Market, ...]  # one for each pair
    layout: ObservationSpec
    settings: Settings
    plan: EpisodeSpec = ONE_PASS
    user_reward: RewardFunction | None = None
    user_env: UserEnvClass | None = None

    @property
    def is_batched(self) -> bool:
        return self.settings.rl.vec_env in ("auto", "tensor") and self.user_env is None

    def by_pair(self) -> list["EnvSpec"]:
        return [replace(self, markets=(market,)) for market in self.markets]

    def simulator(self, n_envs: int) -> Simulator:
        return Simulator(self.markets, self.layout, n_envs, self.plan)

    def reward(self, n_envs: int) -> Reward:
        return make_reward(self.settings, self.markets, n_envs, self.user_reward)

    def action_space(self) -> spaces.Space:
        if self.settings.rl.sized:  # on spot, all below 0 means flat
            return spaces.Box(-1.0, 1.0, (1,), np.float32)
        return spaces.Discrete(N_ACTIONS)

    def observation_space(self) -> spaces.Box:
        bound = float(np.finfo(np.float32).max)
        return spaces.Box(-bound, bound, self.layout.shape, np.float32)
