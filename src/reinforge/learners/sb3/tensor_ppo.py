"""PPO whose rollouts stay on the tensor simulator's device. The update is SB3's own."""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from reinforge.envs.tensor.vec_env import TensorVecEnv, check_rewards, episode_records
from reinforge.errors import DivergedError
from reinforge.learners.sb3.masks import MASKED_LOGIT
from reinforge.sim.actions import N_ACTIONS

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class _CategoricalPolicy(MaskableActorCriticPolicy):
    """PyTorch's distributions validate their parameters on the host, so this builds none."""

    def sample(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return actions, their log probabilities, and the observations' values."""
        logits, values = _outputs(self, observations)
        log_probs = logits.masked_fill(~masks, MASKED_LOGIT).log_softmax(dim=1)
        # The Gumbel-max trick. The noise is kept finite, or a masked action could win.
        noise = -(-torch.rand_like(logits).clamp(min=1e-20).log()).log()
        actions = (log_probs + noise).argmax(dim=1, keepdim=True)
        return actions, log_probs.gather(1, actions).flatten(), values

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits, values = _outputs(self, obs)
        if action_masks is not None:
            logits = logits.masked_fill(~action_masks, MASKED_LOGIT)
        log_probs = logits.log_softmax(dim=1)
        entropy = -(log_probs.exp() * log_probs).sum(dim=1)
        return values, log_probs.gather(1, actions[:, None]).flatten(), entropy


class _GaussianPolicy(ActorCriticPolicy):
    def sample(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `_CategoricalPolicy.sample`. The simulator clips an exposure to its bounds."""
        means, values = _outputs(self, observations)
        noise = torch.randn_like(means)
        log_probs = -noise.square() / 2 - self.log_std - _LOG_ROOT_TWO_PI
        return means + noise * self.log_std.exp(), log_probs.flatten(), values


def _outputs(policy: Any, observations: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits or the mean action, (count, outputs), and the values, (count,)."""
    features = policy.extract_features(observations)
    for_actor, for_critic = (features, features) if policy.share_features_extractor else features
    outputs = policy.action_net(policy.mlp_extractor.forward_actor(for_actor))
    return outputs, policy.value_net(policy.mlp_extractor.forward_critic(for_critic)).flatten()


class TensorRolloutBuffer:
    """A rollout on the device. It holds rows and positions, and gathers each batch's windows."""

    def __init__(
        self,
        n_steps: int,
        *spaces: Any,
        env: TensorVecEnv,
        gamma: float,
        gae_lambda: float,
        **_: Any,
    ) -> None:
        self._env, self._gamma, self._gae_lambda = env, gamma, gae_lambda

        def each_step(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.ones((n_steps, env.num_envs, *shape), dtype=dtype, device=env.device)

        self.rows = each_step(dtype=torch.int64)
        self.histories, self._next_histories = (
            each_step(*env.simulator.histories.shape[1:]) for _ in range(2)
        )
        self.masks, self.actions = each_step(N_ACTIONS, dtype=torch.bool), each_step(1)
        self.dones, self._terminated = (each_step(dtype=torch.bool) for _ in range(2))
        self.log_probs, self.rewards, self.old_values, self.advantages = (
            each_step() for _ in range(4)
        )
        self.episodes = each_step(2).permute(2, 0, 1)

    @torch.no_grad()
    def collect(self, policy: Any, use_masks: bool, batch_size: int) -> None:
        """Play a rollout and estimate its advantages, with nothing read back from the device."""
        env, simulator = self._env, self._env.simulator
        for step in range(len(self.rows)):
            self.rows[step], self.histories[step] = simulator.rows, simulator.histories
            if use_masks:
                self.masks[step] = env.masks
            actions, log_probs, values = policy.sample(simulator.observe(), self.masks[step])
            self.actions[step], self.log_probs[step] = actions, log_probs
            self.old_values[step] = values
            (
                self.rewards[step],
                self.dones[step],
                self._terminated[step],
                self._next_histories[step],
                self.episodes[:, step],
            ) = env.advance(actions)

        # Only the host could pick out the steps that end an episode, so all are valued again.
        size = max(batch_size, env.num_envs)
        parts = (
            (self.rows + 1).flatten().split(size),
            self._next_histories.flatten(0, 1).split(size),
        )
        next_values = torch.cat(
            [
                policy.predict_values(simulator.observe_at(*part))
                for part in zip(*parts, strict=True)
            ]
        )
        next_values = next_values.view_as(self.rewards).masked_fill(self._terminated, 0.0)
        self.advantages.copy_(self.rewards + self._gamma * next_values - self.old_values)
        decays = self._gamma * self._gae_lambda * ~self.dones
        for step in reversed(range(len(self.rows) - 1)):
            self.advantages[step].addcmul_(decays[step], self.advantages[step + 1])

    # What SB3's `train` asks of a buffer.

    def get(self, batch_size: int) -> Iterator[MaskableRolloutBufferSamples]:
        for chosen in torch.randperm(self.rows.numel(), device=self.rows.device).split(batch_size):
            yield self.samples(chosen)

    def samples(self, chosen: Tensor) -> MaskableRolloutBufferSamples:
        def of(stored: Tensor) -> Tensor:
            return stored.flatten(0, 1)[chosen]

        values, advantages = of(self.old_values), of(self.advantages)
        return MaskableRolloutBufferSamples(
            observations=self._env.simulator.observe_at(of(self.rows), of(self.histories)),
            actions=of(self.actions),
            old_values=values,
            old_log_prob=of(self.log_probs),
            advantages=advantages,
            returns=advantages + values,
            action_masks=of(self.masks),
        )

    @property
    def values(self) -> np.ndarray:
        return self.old_values.cpu().numpy()

    @property
    def returns(self) -> np.ndarray:
        return (self.advantages + self.old_values).cpu().numpy()


class _OnTensors(OnPolicyAlgorithm):
    batch_size: Any
    rollout_buffer: Any

    def _setup_model(self) -> None:
        self.rollout_buffer_class = cast(Any, TensorRolloutBuffer)
        self.rollout_buffer_kwargs = {"env": cast(VecEnv, self.env).unwrapped}
        super()._setup_model()

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: Any,
        n_rollout_steps: int,
        use_masking: bool = False,
    ) -> bool:
        callback.on_rollout_start()
        if not callback.on_step():
            return False
        self.policy.set_training_mode(False)
        rollout_buffer.collect(self.policy, use_masking, self.batch_size)
        self.num_timesteps += n_rollout_steps * env.num_envs
        callback.on_rollout_end()
        return True

    def train(self) -> None:
        buffer, log = self.rollout_buffer, self.ep_info_buffer
        assert log is not None
        check_rewards(buffer.rewards)
        log.extend(episode_records(buffer.episodes[:, buffer.dones], log.maxlen))
        super().train()
        finite = torch.stack([weights.isfinite().all() for weights in self.policy.parameters()])
        if not (finite.all() and np.isfinite(self.logger.name_to_value["train/loss"])):
            raise DivergedError.after(self.num_timesteps)


class TensorPPO(_OnTensors, MaskablePPO):
    policy_aliases = {"MlpPolicy": _CategoricalPolicy}


class SizedTensorPPO(_OnTensors, PPO):
    policy_aliases = {"MlpPolicy": _GaussianPolicy}
