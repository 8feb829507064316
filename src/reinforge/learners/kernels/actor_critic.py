"""Moving an SB3 policy's weights into flat arrays that PyTorch and the kernels share."""

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

from reinforge.learners.kernels.optimizers import Moments, is_covered
from reinforge.learners.kernels.update import ActorCritic
from reinforge.policy.encoders import ACTIVATIONS
from reinforge.policy.kernels.mlp import aligned_zeros, layer_offsets, layer_views, make_mlp

Policy = ActorCriticPolicy | MaskableActorCriticPolicy


def why_uncompiled(policy: Policy) -> str | None:
    """Return the reason that the kernels cannot train this policy, or None if they can."""
    if policy.device.type != "cpu":
        return f"the device is {policy.device}"
    if list(policy.features_extractor.parameters()):
        return "the network is not a plain MLP"
    if policy.activation_fn not in ACTIVATIONS.values():
        return f"the activation is {policy.activation_fn.__name__}"
    if not is_covered(policy.optimizer):
        return "of the optimiser's options"
    return None


def _linear_layers(*parts: nn.Module) -> list[nn.Linear]:
    return [layer for part in parts for layer in part.modules() if isinstance(layer, nn.Linear)]


def make_actor_critic(policy: Policy, rows: int) -> ActorCritic:
    """Make the policy's tensors views of one flat array, with room for batches of `rows`."""
    activation = next(name for name, kind in ACTIVATIONS.items() if kind is policy.activation_fn)
    actor_layers = _linear_layers(policy.mlp_extractor.policy_net, policy.action_net)
    critic_layers = _linear_layers(policy.mlp_extractor.value_net, policy.value_net)
    actor_widths = [policy.features_dim, *(layer.out_features for layer in actor_layers)]
    critic_widths = [policy.features_dim, *(layer.out_features for layer in critic_layers)]

    actor_size = int(layer_offsets(actor_widths)[-1])
    critic_start = -(-actor_size // 16) * 16  # the next cache line
    size = critic_start + int(layer_offsets(critic_widths)[-1])
    parameters = aligned_zeros(size)
    actor = make_mlp(parameters[:actor_size], actor_widths, activation, rows)
    critic = make_mlp(parameters[critic_start:], critic_widths, activation, rows)
    for net, layers in (actor, actor_layers), (critic, critic_layers):
        for views, layer in zip(layer_views(net), layers, strict=True):
            for view, tensor in zip(views, (layer.weight, layer.bias), strict=True):
                tensor.data = torch.from_numpy(view).copy_(tensor.data)

    return ActorCritic(
        parameters=parameters,
        gradient=aligned_zeros(size),
        moments=Moments(aligned_zeros(size), aligned_zeros(size), np.zeros(1, dtype=np.int64)),
        actor=actor,
        critic=critic,
        inputs=aligned_zeros(rows * policy.features_dim).reshape(rows, -1),
        logit_deltas=aligned_zeros(rows * actor_widths[-1]).reshape(rows, -1),
        value_deltas=aligned_zeros(rows).reshape(rows, 1),
    )
