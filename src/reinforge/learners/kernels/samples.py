"""A rollout as the compiled update reads it: row numbers, not copies of windows."""

from typing import NamedTuple

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer

from reinforge.sim.market import read_only
from reinforge.sim.observations import STATE_SIZE, ObservationSpec


class ObservationRefs(NamedTuple):
    """What it takes to rebuild some observations."""

    features: np.ndarray
    layout: ObservationSpec
    rows: np.ndarray  # (observations,)
    histories: np.ndarray  # (observations, frames, STATE_SIZE)


class Samples(NamedTuple):
    views: ObservationRefs
    masks: np.ndarray  # (samples, actions); the rest are (samples,)
    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


def samples_from_buffer(buffer: MaskableRolloutBuffer) -> Samples:
    """SB3's own rollout, in its own order. Each observation becomes a row of features."""
    count = buffer.buffer_size * buffer.n_envs

    def flat(values: np.ndarray, dtype: type) -> np.ndarray:
        return np.ascontiguousarray(values.swapaxes(0, 1), dtype=dtype).reshape(count, -1)

    features = read_only(flat(buffer.observations, np.float32), np.float32)
    return Samples(
        views=ObservationRefs(
            features=features,
            layout=ObservationSpec(n_features=features.shape[1], state_size=0),
            rows=np.arange(count),
            histories=np.zeros((count, 1, STATE_SIZE), dtype=np.float32),
        ),
        masks=flat(buffer.action_masks, np.bool_),
        actions=flat(buffer.actions, np.int64).ravel(),
        log_probs=flat(buffer.log_probs, np.float32).ravel(),
        values=flat(buffer.values, np.float32).ravel(),
        advantages=flat(buffer.advantages, np.float32).ravel(),
        returns=flat(buffer.returns, np.float32).ravel(),
    )
