"""SB3's A2C on PPO's kernels."""

import math
from typing import cast

import numpy as np
from stable_baselines3 import A2C
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, unwrap_vec_wrapper

from reinforge.envs.batched import BatchedVecEnv
from reinforge.errors import DivergedError
from reinforge.learners.kernels.actor_critic import make_actor_critic, why_uncompiled
from reinforge.learners.kernels.optimizers import optimizer_params
from reinforge.learners.kernels.rollout import Rollout, collect
from reinforge.learners.kernels.samples import Samples
from reinforge.learners.kernels.update import LOSSES, ActorCritic, Objective, run_epoch
from reinforge.learners.sb3.callbacks import needs_every_step
from reinforge.learners.sb3.episodes import record_episodes
from reinforge.learners.sb3.masks import VecAppendMask
from reinforge.learners.sb3.on_policy import OnPolicyLearner


class CompiledA2C(A2C):
    """It is its parent until `use_kernels`.

    A2C's update is PPO's first step on a whole rollout, where every probability ratio is still 1.
    """

    actor_critic: ActorCritic | None = None
    _samples: Samples
    _losses: np.void | None = None  # of the last compiled update

    def use_kernels(self) -> None:
        """Only for the batched simulator, and with no callback that needs every step."""
        if not why_uncompiled(self.policy):
            self.actor_critic = make_actor_critic(self.policy, self.n_envs * self.n_steps)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
    ) -> bool:
        if self.actor_critic is None:
            return self._collect_uncompiled(env, callback, rollout_buffer, n_rollout_steps)
        callback.on_rollout_start()
        if not callback.on_step():
            return False
        rollout = self._collect(self.actor_critic, env, isinstance(env, VecAppendMask))
        self._samples = rollout.samples
        self.num_timesteps += len(rollout.samples.actions)
        monitor = cast(VecMonitor, unwrap_vec_wrapper(env, VecMonitor))
        record_episodes(rollout.rewards, rollout.dones, monitor, self.ep_info_buffer)
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        if (nets := self.actor_critic) is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        objective = Objective(
            clip_range=math.inf,
            clip_range_vf=math.inf,
            ent_coef=float(self.ent_coef),
            vf_coef=float(self.vf_coef),
            normalize_advantage=self.normalize_advantage,
            kl_limit=math.inf,
        )
        rule = optimizer_params(self.policy.optimizer, self.max_grad_norm)
        count, losses = len(self._samples.actions), np.empty(1, dtype=LOSSES)
        run_epoch(nets, self._samples, np.arange(count), count, objective, rule, losses)
        self._n_updates += 1
        if not np.isfinite(nets.parameters).all():
            raise DivergedError.after(self.num_timesteps)
        self._losses = losses[0]

    def dump_logs(self, iteration: int = 0) -> None:
        # Worked out only now, as updates are many and short.
        if self._losses is not None:
            samples, advantages = self._samples, self._samples.advantages
            if self.normalize_advantage and len(advantages) > 1:
                advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
            figures = {
                "explained_variance": explained_variance(samples.values, samples.returns),
                "entropy_loss": self._losses["entropy_loss"],
                "policy_loss": -(advantages * samples.log_probs).mean(),
                "value_loss": self._losses["value_loss"],
            }
            for name, value in figures.items():
                self.logger.record(f"train/{name}", value)
        super().dump_logs(iteration)

    def _collect(self, nets: ActorCritic, env: VecEnv, use_masks: bool) -> Rollout:
        batched = cast(BatchedVecEnv, env.unwrapped)
        return collect(nets, batched, self.n_steps, use_masks, self.gamma, self.gae_lambda)

    def _collect_uncompiled(
        self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, n_steps: int
    ) -> bool:
        return super().collect_rollouts(env, callback, buffer, n_steps)


class CompiledA2CLearner(OnPolicyLearner):
    """The base of the learners whose model is a `CompiledA2C`."""

    def setup_model(self) -> None:
        super().setup_model()
        if self.job.train_spec().is_batched and not needs_every_step(self.callback):
            self.model.use_kernels()
