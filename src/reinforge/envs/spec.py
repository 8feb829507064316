"""The specification of an environment: plain data, which can travel to a worker process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces

from reinforge.data.panel import Panel
from reinforge.envs.user_env import UserEnvClass
from reinforge.portfolio.terms import RowTerms
from reinforge.rewards.base import Reward
from reinforge.rewards.custom import RewardFunction
from reinforge.rewards.registry import make_reward
from reinforge.settings.root import Settings
from reinforge.sim.actions import N_ACTIONS
from reinforge.sim.episodes import EpisodeSpec
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import ONE_PASS, Simulator


@dataclass(frozen=True, eq=False)
class BookRows:
    """All pairs' rows, with the Planner's terms for each as they were known at its close."""

    panel: Panel
    terms: RowTerms
    returns: np.ndarray  # (rows - 1, pairs) from each close to the next, as ratios
    funding: np.ndarray  # the same, of what a long pays
    columns: Mapping[str, np.ndarray]  # (rows, pairs) each, for a user's reward
    rows: range  # on which decisions are made

    @property
    def wallet(self) -> float:
        """A stake for each pair. Its size matters only to impact and least orders."""
        return len(self.panel.pairs) * self.panel.rules[0].stake or 1.0


@dataclass(frozen=True)
class EnvSpec:
    markets: tuple[Market, ...]  # one for each pair
    layout: ObservationSpec
    settings: Settings
    plan: EpisodeSpec = ONE_PASS
    user_reward: RewardFunction | None = None
    user_env: UserEnvClass | None = None
    book: BookRows | None = None  # if so, an environment is the whole book

    @property
    def is_batched(self) -> bool:
        return self.settings.rl.vec_env in ("auto", "tensor") and self.user_env is None

    def by_pair(self) -> list["EnvSpec"]:
        return (
            [self] if self.book else [replace(self, markets=(market,)) for market in self.markets]
        )

    def simulator(self, n_envs: int) -> Simulator:
        return Simulator(self.markets, self.layout, n_envs, self.plan)

    def reward(self, n_envs: int) -> Reward:
        return make_reward(self.settings, self.markets, n_envs, self.user_reward)

    def action_space(self) -> spaces.Space:
        if self.book and (portfolio := self.settings.rl.portfolio):
            most, can_short = portfolio.max_weight, self.markets[0].rules.can_short
            return spaces.Box(-most if can_short else 0.0, most, (len(self.markets),), np.float32)
        if self.settings.rl.sized:  # on spot, all below 0 means flat
            return spaces.Box(-1.0, 1.0, (1,), np.float32)
        return spaces.Discrete(N_ACTIONS)

    def observation_space(self) -> spaces.Box:
        bound = float(np.finfo(np.float32).max)
        shape = (len(self.markets), self.layout.size) if self.book else self.layout.shape
        return spaces.Box(-bound, bound, shape, np.float32)
