"""Masks for any SB3 algorithm, in one place.

The forbidden actions travel at the end of each observation, so every buffer stores them and every
target network sees them. A hook on the network's last layer then rules those actions out.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import nn

from reinforge.envs.batched import BatchedVecEnv

MASKED_LOGIT = -1e8  # finite, so that a probability of 0 times its logarithm is 0


def masks_of(env: VecEnv) -> np.ndarray:
    inner = env.unwrapped
    return inner.action_masks() if isinstance(inner, BatchedVecEnv) else get_action_masks(env)


class VecAppendMask(VecEnvWrapper):
    """Flattens each observation, and appends 1 for each forbidden action."""

    def __init__(self, env: VecEnv) -> None:
        size = spaces.flatdim(env.observation_space) + spaces.flatdim(env.action_space)
        super().__init__(env, spaces.Box(-np.inf, np.inf, (size,), np.float32))

    def reset(self) -> np.ndarray:
        return self._joined(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for env in dones.nonzero()[0]:
            last = infos[env]["terminal_observation"].ravel(), ~infos[env]["final_mask"]
            infos[env]["terminal_observation"] = np.concatenate(last, dtype=np.float32)
        return self._joined(observations), rewards, dones, infos

    def _joined(self, observations: Any) -> np.ndarray:
        parts = observations.reshape(self.num_envs, -1), ~masks_of(self.venv)
        return np.concatenate(parts, axis=1, dtype=np.float32)


class MaskingExtractor(BaseFeaturesExtractor):
    """Gives the observation to the encoder, and keeps its forbidden actions for `mask_outputs`."""

    def __init__(self, observation_space: spaces.Space, make_encoder: Any, n_flags: int) -> None:
        encoder = make_encoder() if make_encoder else None
        self._size = spaces.flatdim(observation_space) - n_flags
        super().__init__(observation_space, encoder.size if encoder else self._size)
        self.encoder = encoder or nn.Identity()
        self.forbidden = torch.empty(0)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        flat = observations.flatten(1)
        self.forbidden = flat[:, self._size :] > 0
        return self.encoder(flat[:, : self._size])


def mask_outputs(extractor: Any, last_layer: nn.Module) -> None:
    """Hook the layer, which has one output for each action, or for each quantile and action."""

    def hook(layer: nn.Module, inputs: Any, outputs: torch.Tensor) -> torch.Tensor:
        rows, n_actions = extractor.forbidden.shape
        by_action = outputs.view(rows, -1, n_actions)
        return by_action.masked_fill(extractor.forbidden[:, None], MASKED_LOGIT).view_as(outputs)

    last_layer.register_forward_hook(hook)
