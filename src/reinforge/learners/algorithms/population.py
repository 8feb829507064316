"""Random search and evolution strategies, with each candidate in an environment of the batch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, cast

import numpy as np
import scipy  # it loads `stats` when that is used, which spares each worker a second
import torch
from gymnasium import spaces
from pydantic import Field
from sb3_contrib import ARS
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from torch import nn
from torch.nn.utils import parameters_to_vector

from reinforge.envs.tensor.vec_env import TensorVecEnv, check_rewards, episode_records
from reinforge.learners.budget import Budget, make_budget
from reinforge.learners.protocol import log_range
from reinforge.learners.sb3.learner import PolicyModules, SB3Learner
from reinforge.learners.sb3.masks import masks_of
from reinforge.learners.warmup import WITH_WARMUP
from reinforge.policy.encoders import ACTIVATIONS
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count, NonNegative, Positive
from reinforge.settings.network import (
    Layers,
)
from reinforge.settings.root import Settings


class PopulationSettings(AlgorithmSettings):
    DEFAULTS = {"gamma": 1.0, "learning_rate": 0.1}

    n_delta: Annotated[Count, Field(le=2**15)] = 32
    """Directions tried in each generation, each by a mirrored pair of candidates."""
    delta_std: Positive = 0.1
    """The deviation of the noise on each weight."""


class ARSSettings(PopulationSettings):
    n_top: Count | None = None
    """How many of the best directions are followed. By default all."""
    zero_policy: bool = True
    """A policy without hidden layers starts at zero."""

    def conflicts(self, n_envs: int | None) -> Iterator[str]:
        if (self.n_top or 0) > self.n_delta:
            yield "freqai.model_training_parameters.n_top is above n_delta. Lower it."


class ESSettings(PopulationSettings):
    DEFAULTS = {**PopulationSettings.DEFAULTS, "delta_std": 0.3}

    weight_decay: NonNegative = 0.1
    """AdamW's, unless `optimizer_kwargs` has one."""


class BatchedARS(ARS):
    """sb3-contrib's update. Its own loop plays candidates one by one, and cannot be stopped."""

    use_masks = True
    gamma = 1.0
    policy: Any
    weights: Any

    def run_generation(self, callback: BaseCallback) -> bool:
        callback.on_rollout_start()
        if not callback.on_step():
            return False
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        # The policy may have been loaded from an earlier agent or from a checkpoint.
        self.weights = parameters_to_vector(self.policy.parameters()).detach()
        self._generation(callback)
        callback.on_rollout_end()
        return True

    def evaluate_candidates(
        self, candidate_weights: torch.Tensor, callback: BaseCallback, async_eval: Any
    ) -> torch.Tensor:
        """Mirrored candidates play the same episode, and score by how they differ on it."""
        env = cast(VecEnv, self.env)
        env.unwrapped._seeds = 2 * np.random.randint(2**31, size=self.n_delta).tolist()
        if isinstance(env.unwrapped, TensorVecEnv):
            returns = self._returns_on_tensors(env.unwrapped, candidate_weights)
        else:
            returns = self._returns(env, candidate_weights)
        by_pair = returns.reshape(2, -1)
        return torch.as_tensor(by_pair - by_pair.mean(axis=0)).flatten().to(candidate_weights)

    @torch.no_grad()
    def play(self, env: TensorVecEnv, candidates: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return each candidate's discounted return, and its episode's total and length.

        Nothing is read back from the device, so all play for as long as any episode can last.
        """
        layers, is_sized = self._layers(candidates), isinstance(self.action_space, spaces.Box)
        returns = torch.zeros(env.num_envs, dtype=torch.float64, device=env.device)
        episodes, plays = returns.expand(2, -1), returns == 0
        for candle in range(env.simulator.longest_episode):
            outputs = self._outputs(layers, env.simulator.observe())
            if self.use_masks and not is_sized:
                outputs = outputs.masked_fill(~env.masks, -math.inf)
            step = env.advance(outputs if is_sized else outputs.argmax(dim=1))
            returns.add_(torch.where(plays, step.rewards, 0.0), alpha=self.gamma**candle)
            episodes = torch.where(plays, step.episodes, episodes)
            plays = plays & ~step.dones
        return returns, episodes

    def _returns_on_tensors(self, env: TensorVecEnv, candidates: torch.Tensor) -> np.ndarray:
        env.begin()
        returns, episodes = self.play(env, candidates)
        self.num_timesteps += self.pop_size * env.simulator.longest_episode
        check_rewards(returns)
        assert self.ep_info_buffer is not None
        self.ep_info_buffer.extend(episode_records(episodes, self.ep_info_buffer.maxlen))
        return returns.cpu().numpy()

    def _returns(self, env: VecEnv, candidates: torch.Tensor) -> np.ndarray:
        observations: Any = env.reset()
        layers = self._layers(candidates)
        returns, weights = np.zeros(self.pop_size), np.ones(self.pop_size)
        while weights.any():
            observations, rewards, dones, infos = env.step(self._act(layers, observations))
            self.num_timesteps += self.pop_size
            self._update_info_buffer([infos[index] for index in np.flatnonzero(dones * weights)])
            returns += weights * rewards
            weights *= self.gamma * ~dones
        return returns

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

    def _outputs(self, layers: list[Any], observations: torch.Tensor) -> torch.Tensor:
        values = observations.reshape(self.pop_size, -1, 1)
        for layer in layers:
            values = layer(values)
        return values[..., 0]

    def _act(self, layers: list[Any], observations: np.ndarray) -> np.ndarray:
        inputs = torch.as_tensor(observations, device=self.device)
        outputs = self._outputs(layers, inputs).cpu().numpy()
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


class ARSLearner(SB3Learner):
    capabilities = Capabilities(
        {"discrete": ARSSettings},
        networks=("mlp",),
        policy_types=("MlpPolicy", "LinearPolicy"),
        vec_envs=("auto", "dummy", "tensor"),
        takes_user_env=False,  # candidates are compared on short episodes that start alike
        needs_random_starts=True,
        sets_n_envs=True,
        rl_defaults={
            "net_arch": Layers(pi=(), vf=()),
            "episode_candles": 24,
            "feature_shrinkage": 0.0,
        },
        rl_defaults_on_returns=WITH_WARMUP,
        misses_slow_edges=("discrete", "target"),
    )
    model_class = BatchedARS
    modules = PolicyModules(("action_net",), "", (), ("action_net",), squashes=True)
    not_arguments = SB3Learner.not_arguments | {"gamma", "weight_decay"}

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        n_envs = 2 * cast(PopulationSettings, settings.algo).n_delta
        return make_budget(settings, n_rows, n_envs, settings.rl.episode_candles, n_envs)

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        space = {
            "learning_rate": log_range(0.005, 0.3),
            "lr_schedule": [False, True],
            "delta_std": log_range(0.02, 0.5),
            "n_delta": [16, 32, 64, 128],
            "episode_candles": [8, 16, 32, 64],
            "weight_decay": log_range(0.01, 1.0),
        }
        if getattr(settings.algo, "n_top", None):
            del space["n_delta"]  # a sample could fall below it
        return space

    @classmethod
    def search_limits(cls, settings: Settings, longest_rollout: int) -> dict[str, int]:
        candles = math.isqrt(longest_rollout // 2)  # a generation is the product of the two
        return {"episode_candles": candles, "n_delta": longest_rollout // (2 * min(candles, 64))}

    def model_arguments(self, budget: Budget) -> dict[str, Any]:
        arguments = super().model_arguments(budget)
        is_linear = not self.settings.layers.pi
        return arguments | {"zero_policy": arguments.get("zero_policy", True) and is_linear}

    def policy_arguments(self, mask_size: int) -> dict[str, Any]:
        activation = ACTIVATIONS[self.settings.algo.policy_kwargs.activation_fn]
        return {"net_arch": list(self.settings.layers.pi), "activation_fn": activation}

    def setup_model(self) -> None:
        self.model.use_masks = self.settings.rl.action_masking
        self.model.gamma = self.settings.algo.gamma

    def collect_and_train(self) -> bool:
        return self.model.run_generation(self.callback)


class ESLearner(ARSLearner):
    capabilities = replace(
        ARSLearner.capabilities, parameters={"discrete": ESSettings, "target": ESSettings}
    )
    model_class = EvolutionStrategies

    def setup_model(self) -> None:
        super().setup_model()
        self.model.policy.optimizer = self.optimizer(self.settings)(self.model.policy.parameters())
