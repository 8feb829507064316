"""sb3-contrib's maskable policy, with a faster step for rollouts that cannot be compiled."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from reinforge.learners.sb3.masks import MASKED_LOGIT

Layer = Callable[[torch.Tensor], torch.Tensor]


class LeanMaskablePolicy(MaskableActorCriticPolicy):
    """Building and validating three distributions takes its parent longer than the networks do.

    This one draws the same actions from the same seed, with log probabilities equal to the bit.
    """

    def forward(
        self, obs: torch.Tensor, deterministic: bool = False, action_masks: np.ndarray | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        if deterministic or not self.share_features_extractor:
            return super().forward(obs, deterministic, action_masks)
        extractor, actor, critic = self._layers
        features = extractor(obs)
        logits = _normalised(_through(actor, features))
        if action_masks is not None:
            allowed = torch.as_tensor(action_masks, dtype=torch.bool, device=logits.device)
            logits = logits.where(allowed, MASKED_LOGIT)
        logits = _normalised(logits)
        # What `torch.multinomial` does for one draw, without its checks.
        actions = logits.softmax(-1).div_(torch.empty_like(logits).exponential_()).argmax(-1, True)
        return actions.view(-1), _through(critic, features), logits.gather(-1, actions).view(-1)

    @cached_property
    def _layers(self) -> tuple[Layer, list[Layer], list[Layer]]:
        """On a few rows, finding and calling a module costs more than its arithmetic."""
        hidden = self.mlp_extractor
        actor, critic = [*hidden.policy_net, self.action_net], [*hidden.value_net, self.value_net]
        extractor: nn.Module = self.features_extractor
        if isinstance(extractor, FlattenExtractor):
            extractor = extractor.flatten
        return extractor.forward, [*map(_plain, actor)], [*map(_plain, critic)]


def _plain(layer: nn.Module) -> Layer:
    if isinstance(layer, nn.Linear):
        return partial(nn.functional.linear, weight=layer.weight, bias=layer.bias)
    return torch.relu if isinstance(layer, nn.ReLU) else layer.forward


def _through(layers: list[Layer], values: torch.Tensor) -> torch.Tensor:
    for layer in layers:
        values = layer(values)
    return values


def _normalised(logits: torch.Tensor) -> torch.Tensor:
    return logits - logits.logsumexp(-1, keepdim=True)
