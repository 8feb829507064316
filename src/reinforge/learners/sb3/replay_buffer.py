"""Carrying an SB3 replay buffer over to the next training."""

import logging
from typing import Any

import numpy as np

from reinforge.policy.actor import Weights

logger = logging.getLogger(__name__)

BUFFER_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def experience_of(buffer: Any) -> Weights:
    """Return the buffer's steps, oldest first. Each array is (steps, envs, ...)."""
    order = np.arange(buffer.pos - buffer.size(), buffer.pos)
    return {name: getattr(buffer, name)[order] for name in BUFFER_ARRAYS}


def refill(buffer: Any, experience: Weights) -> None:
    """Fill the buffer with the newest steps that fit, from any number of environments."""
    if experience["observations"].shape[2:] != buffer.observations.shape[2:]:
        logger.warning("The replay buffer starts empty, because action_masking has changed.")
        return
    count = min(experience["rewards"].size // buffer.n_envs, buffer.buffer_size)
    for name, values in experience.items():
        steps = values.reshape(-1, *values.shape[2:])[
            values.shape[0] * values.shape[1] - count * buffer.n_envs :
        ]
        getattr(buffer, name)[:count] = steps.reshape(count, buffer.n_envs, *values.shape[2:])
    buffer.timeouts[count - 1] = 1 - buffer.dones[count - 1] + buffer.timeouts[count - 1]
    buffer.dones[count - 1] = 1  # no episode runs on into the new steps
    buffer.pos, buffer.full = count % buffer.buffer_size, count == buffer.buffer_size
