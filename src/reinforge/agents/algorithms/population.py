"""Random search and evolution strategies, with each candidate in an environment of the batch."""

from functools import partial
from typing import Any, Self, cast

import numpy as np
import scipy  # it loads `stats` when that is used, which spares each worker a second
import torch
from gymnasium import spaces
from sb3_contrib import ARS
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from torch import nn
from torch.nn.utils import parameters_to_vector

from reinforge.agents.masks import masks_of


class BatchedARS(ARS):
    """sb3-contrib's update. Its own loop plays candidates one by one, and cannot be stopped."""

    use_masks = True
    gamma = 1.0
    policy: Any
    weights: Any

    def learn(self, total_timesteps: int, callback: Any = None, *args: Any, **kwargs: Any) -> Self:
        total_timesteps, callback = self._setup_learn(total_timesteps, callback)
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total_timesteps:
            callback.on_rollout_start()
            if not callback.on_step():
                break
            self._update_current_progress_remaining(self.num_timesteps, total_timesteps)
            # The policy may have been loaded from an earlier agent or from a checkpoint.
            self.weights = parameters_to_vector(self.policy.parameters()).detach()
            self._generation(callback)
            callback.on_rollout_end()
        callback.on_training_end()
        return self

    def evaluate_candidates(
        self, candidate_weights: torch.Tensor, callback: BaseCallback, async_eval: Any
    ) -> torch.Tensor:
        """Mirrored candidates play the same episode, and score by how they differ on it."""
        env = cast(VecEnv, self.env)
        env.unwrapped._seeds = 2 * np.random.randint(2**31, size=self.n_delta).tolist()
        observations: Any = env.reset()
        layers = self._layers(candidate_weights)
        returns, weights = np.zeros(self.pop_size), np.ones(self.pop_size)
        while weights.any():
            observations, rewards, dones, infos = env.step(self._act(layers, observations))
            self.num_timesteps += self.pop_size
            self._update_info_buffer([infos[index] for index in np.flatnonzero(dones * weights)])
            returns += weights * rewards
            weights *= self.gamma * ~dones
        by_pair = returns.reshape(2, -1)
        return torch.as_tensor(by_pair - by_pair.mean(axis=0)).flatten().to(candidate_weights)

    def _generation(self, callback: BaseCallback) -> None:
        before = self.weights
        self._do_one_update(callback, None)
        self._set_gradient(before - self.weights)  # only for the log

    def _layers(self, candidates: torch.Tensor) -> list[Any]:
        layers: list[Any] = []
        for module in self.policy.action_net:
            if isinstance(module, nn.Linear):
                sizes = module.weight.numel(), module.out_features
                matrices, biases, candidates = candidates.tensor_split((sizes[0], sum(sizes)), 1)
                matrices = matrices.reshape(-1, *module.weight.shape)
                layers.append(partial(torch.baddbmm, biases[..., None], matrices))
            else:
                layers.append(module)
        return layers

    def _act(self, layers: list[Any], observations: np.ndarray) -> np.ndarray:
        values = torch.as_tensor(observations, device=self.device).reshape(self.pop_size, -1, 1)
        for layer in layers:
            values = layer(values)
        outputs = values[..., 0].cpu().numpy()
        if isinstance(self.action_space, spaces.Box):
            return outputs
        if self.use_masks:
            outputs[~masks_of(cast(VecEnv, self.env))] = -np.inf
        return outputs.argmax(axis=1)

    def _set_gradient(self, gradient: torch.Tensor) -> None:
        parameters = list(self.policy.parameters())
        parts = gradient.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter)


class EvolutionStrategies(BatchedARS):
    """Mirrored noise, centred ranks, and an optimiser's step along the estimated gradient."""

    def _generation(self, callback: BaseCallback) -> None:
        deviation = self.delta_std_schedule(self._current_progress_remaining)
        noise = torch.randn(self.n_delta, self.n_params, device=self.device)
        candidates = self.weights + deviation * torch.cat([noise, -noise])
        scores = self.evaluate_candidates(candidates, callback, None)
        ranks = (scipy.stats.rankdata(scores.cpu()) - 1) / (self.pop_size - 1) - 0.5
        ahead, behind = torch.as_tensor(ranks).to(noise).reshape(2, -1)
        self._set_gradient((behind - ahead) @ noise / (self.pop_size * deviation))
        self._update_learning_rate(self.policy.optimizer)
        self.policy.optimizer.step()
        self._n_updates += 1
        self.logger.record("rollout/return_std", scores.std().item())

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []
