"""A rollout on Python environments in this process, such as a `MyRLEnv`.

It fills the buffer as sb3-contrib does, to rounding. But the compiled actor chooses the actions,
and it steps the environments itself: on a few rows, PyTorch's calls and the copies that the
VecEnvs and the buffer make cost many times a step.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecMonitor

from reinforge.compiled import TypedCall, exact
from reinforge.learners.kernels.update import ActorCritic
from reinforge.learners.sb3.episodes import record_episodes
from reinforge.policy.kernels.distributions import log_normaliser, most_likely
from reinforge.policy.kernels.mlp import Mlp, forward


def collect_in_process(
    model: MaskablePPO,
    nets: ActorCritic,
    monitor: VecMonitor,
    use_masks: bool,
    goes_on: Callable[[], bool],
) -> bool:
    """`monitor` wraps a DummyVecEnv. Return False, as SB3 does, once `goes_on` does."""
    buffer, envs = model.rollout_buffer, cast(Any, monitor.venv).envs
    buffer.reset()
    shape = buffer.buffer_size, len(envs)
    seen = np.concatenate([cast(np.ndarray, model._last_obs)[None], buffer.observations])
    inputs, actions = seen.reshape(len(seen), len(envs), -1), np.empty(shape, dtype=np.int64)
    rewards, dones = np.empty(shape, dtype=np.float32), np.zeros(shape, dtype=np.bool_)
    masks = np.ones((*shape, buffer.action_masks.shape[-1]), dtype=np.bool_)
    noise = torch.empty(masks.shape).exponential_().numpy()
    maskers = [env.get_wrapper_attr("action_masks") for env in envs] if use_masks else []
    draw, arrays = TypedCall(_draw), (inputs, masks, noise, actions, buffer.log_probs)
    for step in range(buffer.buffer_size):
        for index, masker in enumerate(maskers):
            masks[step, index] = masker()
        draw(nets.actor, step, *arrays, nets.logit_deltas)
        for index, action in enumerate(actions[step].tolist()):
            observation, rewards[step, index], terminated, truncated, _ = envs[index].step(action)
            if terminated or truncated:
                dones[step, index] = True
                if not terminated:  # the rest of an episode that was cut short still counts
                    last = np.array(observation, dtype=np.float32).reshape(1, -1)
                    buffer.rewards[step, index] = model.gamma * _values(nets, last).item()
                observation, _ = envs[index].reset()
            seen[step + 1, index] = observation
        model.num_timesteps += len(envs)
        if not goes_on():
            return False

    values = _values(nets, inputs.reshape(-1, inputs.shape[2])).reshape(len(seen), -1)
    buffer.observations[:], buffer.action_masks[:] = seen[:-1], masks
    buffer.actions[..., 0], buffer.values[:] = actions, values[:-1]
    buffer.rewards += rewards
    buffer.episode_starts[:] = np.vstack([cast(np.ndarray, model._last_episode_starts), dones[:-1]])
    buffer.pos, buffer.full = buffer.buffer_size, True
    model._last_obs, model._last_episode_starts = seen[-1].copy(), dones[-1]

    discounts = np.float32(model.gamma) * ~dones
    buffer.advantages[:] = buffer.rewards + discounts * values[1:] - values[:-1]
    decays, advantages = model.gae_lambda * discounts, buffer.advantages
    for step in reversed(range(len(decays) - 1)):
        advantages[step] += decays[step] * advantages[step + 1]
    buffer.returns = advantages + buffer.values
    record_episodes(rewards, dones, monitor, model.ep_info_buffer)
    return True


def _values(nets: ActorCritic, inputs: np.ndarray) -> np.ndarray:
    """Return the critic's (rows,), in batches that it has room for."""
    batches = np.split(inputs, range(len(nets.inputs), len(inputs), len(nets.inputs)))
    return np.concatenate([forward(nets.critic, batch).flatten() for batch in batches])


@exact
def _draw(
    actor: Mlp,
    step: int,
    inputs: np.ndarray,
    masks: np.ndarray,
    noise: np.ndarray,
    actions: np.ndarray,
    log_probs: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill in one step of `actions` and `log_probs`. The arrays begin (steps, envs).

    As in `torch.multinomial`, the largest probability over its exponential `noise` wins.
    """
    logits, probabilities = forward(actor, inputs[step]), scratch[0]
    for env in range(len(logits)):
        normaliser = log_normaliser(logits[env], masks[step, env], probabilities)
        for action in range(len(probabilities)):
            probabilities[action] /= noise[step, env, action]
        actions[step, env] = most_likely(probabilities, masks[step, env])
        log_probs[step, env] = logits[env, actions[step, env]] - normaliser
