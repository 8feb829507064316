"""A rollout on Python environments in this process, such as a `MyRLEnv`.

It fills the buffer as sb3-contrib does, to the bit. But it steps the environments itself, since
the copies that the VecEnvs and the buffer make of each step cost more than the step.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecMonitor

from reinforge.learners.sb3.episodes import record_episodes


@torch.no_grad()
def collect_in_process(
    model: MaskablePPO, monitor: VecMonitor, use_masks: bool, goes_on: Callable[[], bool]
) -> bool:
    """`monitor` wraps a DummyVecEnv. Return False, as SB3 does, once `goes_on` does."""
    policy, buffer, envs = model.policy, model.rollout_buffer, cast(Any, monitor.venv).envs
    policy.set_training_mode(False)
    buffer.reset()
    shape = buffer.buffer_size, len(envs)
    seen = np.concatenate([cast(np.ndarray, model._last_obs)[None], buffer.observations])
    rewards, dones = np.empty(shape, dtype=np.float32), np.zeros(shape, dtype=np.bool_)
    masks = np.ones((*shape, buffer.action_masks.shape[-1]), dtype=np.bool_)
    maskers = [env.get_wrapper_attr("action_masks") for env in envs] if use_masks else []
    outputs = []
    for step in range(buffer.buffer_size):
        for index, masker in enumerate(maskers):
            masks[step, index] = masker()
        outputs.append(policy.forward(torch.from_numpy(seen[step]), action_masks=masks[step]))
        for index, (env, action) in enumerate(zip(envs, outputs[-1][0].numpy(), strict=True)):
            observation, rewards[step, index], terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                dones[step, index] = True
                if not terminated:  # the rest of an episode that was cut short still counts
                    last_value = policy.predict_values(policy.obs_to_tensor(observation)[0])
                    buffer.rewards[step, index] = (model.gamma * last_value).item()
                observation, _ = env.reset()
            seen[step + 1, index] = observation
        model.num_timesteps += len(envs)
        if not goes_on():
            return False

    filled = buffer.actions, buffer.values, buffer.log_probs
    for target, parts in zip(filled, zip(*outputs, strict=True), strict=True):
        target[:] = torch.stack(parts).numpy().reshape(target.shape)
    buffer.observations[:], buffer.action_masks[:] = seen[:-1], masks
    buffer.rewards += rewards
    buffer.episode_starts[:] = np.vstack([cast(np.ndarray, model._last_episode_starts), dones[:-1]])
    buffer.pos, buffer.full = buffer.buffer_size, True
    model._last_obs, model._last_episode_starts = seen[-1].copy(), dones[-1]
    buffer.compute_returns_and_advantage(policy.predict_values(torch.tensor(seen[-1])), dones[-1])
    record_episodes(rewards, dones, monitor, model.ep_info_buffer)
    return True
