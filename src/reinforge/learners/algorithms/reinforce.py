"""REINFORCE with a baseline: A2C's gradient step, on whole episodes and their rewards-to-go."""

from typing import Any, cast

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from reinforge.envs.batched import BatchedVecEnv
from reinforge.learners.kernels.rollout import Rollout, collect_episodes
from reinforge.learners.kernels.update import ActorCritic
from reinforge.learners.sb3.compiled_a2c import CompiledA2C, CompiledA2CLearner
from reinforge.learners.sb3.on_policy import PolicyGradientSettings
from reinforge.learners.warmup import WITH_WARMUP
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.root import Settings


class ReinforceSettings(PolicyGradientSettings):
    DEFAULTS = {"gamma": 0.9}


class Reinforce(CompiledA2C):
    """A rollout is one episode from each environment. Those that end early are then ignored."""

    def train(self) -> None:
        count = len(self._samples.actions) if self.actor_critic else self.rollout_buffer.size()
        if count > 1:  # a single step has no spread to normalise by
            super().train()
        if not self.actor_critic:
            self.rollout_buffer = self._empty(0)

    def _collect(self, nets: ActorCritic, env: VecEnv, use_masks: bool) -> Rollout:
        env.reset()
        batched = cast(BatchedVecEnv, env.unwrapped)
        return collect_episodes(nets, batched, self.n_steps, use_masks, self.gamma)

    def _collect_uncompiled(
        self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, n_steps: int
    ) -> bool:
        self.policy.set_training_mode(False)
        callback.on_rollout_start()
        observations, playing, trace = env.reset(), np.ones(env.num_envs, dtype=np.bool_), []
        while playing.any():
            with torch.no_grad():
                chosen, values, _ = self.policy(torch.as_tensor(observations, device=self.device))
            actions = chosen.cpu().numpy()
            following, rewards, dones, infos = env.step(actions)
            self.num_timesteps += int(playing.sum())
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            self._update_info_buffer([infos[index] for index in np.flatnonzero(playing & dones)])
            trace.append((observations, actions, values.cpu().numpy()[:, 0], rewards, playing))
            observations, playing = following, playing & ~dones
        self.rollout_buffer = self._batch(*map(np.stack, zip(*trace, strict=True)))
        callback.on_rollout_end()
        return True

    def _batch(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        values: np.ndarray,
        rewards: np.ndarray,
        played: np.ndarray,
    ) -> RolloutBuffer:
        to_go = rewards * played
        for candle in range(len(to_go) - 2, -1, -1):
            to_go[candle] += self.gamma * to_go[candle + 1]
        batch = self._empty(int(played.sum()))
        batch.observations[:, 0], batch.actions[:, 0, 0] = observations[played], actions[played]
        batch.values[:, 0], batch.returns[:, 0] = values[played], to_go[played]
        batch.advantages, batch.full = batch.returns - batch.values, True
        return batch

    def _empty(self, size: int) -> RolloutBuffer:
        return RolloutBuffer(size, self.observation_space, self.action_space, self.device)


class ReinforceLearner(CompiledA2CLearner):
    capabilities = Capabilities(
        {"discrete": ReinforceSettings},
        takes_user_env=False,  # whose episodes are so long that it would hardly ever update
        needs_random_starts=True,
        rl_defaults={"episode_candles": 32},
        rl_defaults_on_returns=WITH_WARMUP,
    )
    model_class = Reinforce
    longest_rollout = 512

    @classmethod
    def fixed_n_steps(cls, settings: Settings) -> int | None:
        return settings.rl.episode_candles

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        own = {"episode_candles": [16, 32, 64], "gamma": [0.5, 0.8, 0.9, 0.95]}
        return super().search_space(settings) | own
