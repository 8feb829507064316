"""sb3-contrib's MaskablePPO, with compiled rollouts and updates wherever they apply."""

import math
from typing import Any, cast

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from reinforge.envs.batched import BatchedVecEnv
from reinforge.errors import DivergedError
from reinforge.learners.kernels.actor_critic import make_actor_critic, why_uncompiled
from reinforge.learners.kernels.optimizers import optimizer_params
from reinforge.learners.kernels.rollout import collect
from reinforge.learners.kernels.samples import Samples, samples_from_buffer
from reinforge.learners.kernels.update import LOSSES, Objective, run_epoch
from reinforge.learners.sb3.callbacks import needs_every_step
from reinforge.learners.sb3.episodes import record_episodes
from reinforge.learners.sb3.lean_policy import LeanMaskablePolicy
from reinforge.learners.sb3.lean_rollout import collect_in_process


class CompiledPPO(MaskablePPO):
    """The same algorithm as its parent, whose code runs whatever the kernels do not cover."""

    policy_aliases = MaskablePPO.policy_aliases | {"MlpPolicy": LeanMaskablePolicy}
    batch_size: int

    def _setup_model(self) -> None:
        super()._setup_model()
        self.why_uncompiled = why_uncompiled(self.policy)
        rows = max(self.batch_size, self.n_envs)
        self.actor_critic = None if self.why_uncompiled else make_actor_critic(self.policy, rows)
        self._samples: Samples | None = None

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        self._samples = None
        inner = env.venv if isinstance(env, VecMonitor) else None
        if (
            self.actor_critic is None
            or needs_every_step(callback)
            or not isinstance(inner, BatchedVecEnv | DummyVecEnv)
        ):
            return super().collect_rollouts(
                env, callback, rollout_buffer, n_rollout_steps, use_masking
            )
        assert isinstance(env, VecMonitor)
        callback.on_rollout_start()
        if isinstance(inner, DummyVecEnv):
            if not collect_in_process(self, self.actor_critic, env, use_masking, callback.on_step):
                return False
            callback.on_rollout_end()
            return True
        if not callback.on_step():
            return False
        rollout = collect(
            self.actor_critic, inner, n_rollout_steps, use_masking, self.gamma, self.gae_lambda
        )
        self.num_timesteps += rollout.rewards.size
        self._samples = rollout.samples
        record_episodes(rollout.rewards, rollout.dones, env, self.ep_info_buffer)
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        if self.actor_critic is None:
            super().train()
            finite = all(weights.isfinite().all() for weights in self.policy.parameters())
        else:
            self._train_compiled(self._samples or samples_from_buffer(self.rollout_buffer))
            finite = bool(np.isfinite(self.actor_critic.parameters).all())
        if not (finite and np.isfinite(self.logger.name_to_value["train/loss"])):
            raise DivergedError.after(self.num_timesteps)

    def _train_compiled(self, samples: Samples) -> None:
        assert self.actor_critic is not None
        self._update_learning_rate(self.policy.optimizer)
        objective = self._objective()
        rule = optimizer_params(self.policy.optimizer, self.max_grad_norm)
        count = len(samples.actions)
        epochs = []
        for _ in range(self.n_epochs):
            losses = np.empty(math.ceil(count / self.batch_size), dtype=LOSSES)
            order = np.random.permutation(count)
            taken = run_epoch(
                self.actor_critic, samples, order, self.batch_size, objective, rule, losses
            )
            epochs.append(losses[: taken + 1])
            self._n_updates += 1
            if taken < len(losses):
                break
        self._record_update(epochs, samples, objective)

    def _objective(self) -> Objective:
        def now(schedule: Any) -> float:
            return math.inf if schedule is None else schedule(self._current_progress_remaining)

        return Objective(
            clip_range=now(self.clip_range),
            clip_range_vf=now(self.clip_range_vf),
            ent_coef=float(self.ent_coef),
            vf_coef=float(self.vf_coef),
            normalize_advantage=self.normalize_advantage,
            kl_limit=math.inf if self.target_kl is None else 1.5 * self.target_kl,
        )

    def _record_update(
        self, epochs: list[np.ndarray], samples: Samples, objective: Objective
    ) -> None:
        batches, last = np.concatenate(epochs), epochs[-1][-1]
        with np.errstate(all="ignore"):  # `train` reports a divergence
            figures = {name: batches[name].mean() for name in cast(tuple, LOSSES.names)}
            figures["approx_kl"] = epochs[-1]["approx_kl"].mean()
            figures["loss"] = (
                last["policy_gradient_loss"]
                + self.ent_coef * last["entropy_loss"]
                + self.vf_coef * last["value_loss"]
            )
            figures["explained_variance"] = explained_variance(samples.values, samples.returns)
        figures["clip_range"] = objective.clip_range
        if self.clip_range_vf is not None:
            figures["clip_range_vf"] = objective.clip_range_vf
        for name, value in figures.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
