"""Everything that a model and its environments need in order to go on exactly where they were."""

import logging
from collections import deque
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.vec_env import VecMonitor, unwrap_vec_wrapper

from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.tensor.vec_env import TensorVecEnv
from reinforge.learners.sb3.replay_buffer import BUFFER_ARRAYS

logger = logging.getLogger(__name__)

_COUNTERS = (
    "num_timesteps",
    "_n_updates",
    "_n_calls",
    "_episode_num",
    "_current_progress_remaining",
    "exploration_rate",
)


def capture(model: Any) -> dict[str, Any]:
    """Return only tensors and plain values, so that loading them runs no code."""
    kind, key, *rest = np.random.get_state()
    buffer = getattr(model, "replay_buffer", None)
    return {
        "parameters": model.get_parameters(),
        "counters": {
            name: np.array(getattr(model, name)).item()
            for name in _COUNTERS
            if hasattr(model, name)
        },
        "arrays": {name: _as_bytes(array) for name, array in _arrays(model).items()},
        "episodes": [[float(info["r"]), int(info["l"])] for info in model.ep_info_buffer],
        "numpy": (kind, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "lstm": [list(pair) for pair in getattr(model, "_last_lstm_states", None) or ()],
        "log_ent_coef": getattr(model, "log_ent_coef", None),
        "buffer": [buffer.pos, buffer.full] if buffer else None,
        **_device_state(model),
    }


def restore(model: Any, state: dict[str, Any]) -> None:
    """Load `state` into a model that was built alike and is set up to learn."""
    model.set_parameters(state["parameters"])
    vars(model).update(state["counters"])
    _restore_arrays(model, state)
    episodes = [{"r": reward, "l": length} for reward, length in state["episodes"]]
    model.ep_info_buffer = deque(episodes, model.ep_info_buffer.maxlen)
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if "cuda" in state and model.device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"], model.device)
    if state["lstm"]:
        pairs = [tuple(part.to(model.device) for part in pair) for pair in state["lstm"]]
        model._last_lstm_states = RNNStates(*pairs)
    if state["log_ent_coef"] is not None:
        model.log_ent_coef.data.copy_(state["log_ent_coef"])
    if state["buffer"]:
        model.replay_buffer.pos, model.replay_buffer.full = state["buffer"]
    if not isinstance(model.env.unwrapped, BatchedVecEnv | TensorVecEnv):
        # Their episodes are not saved, and must not be the first ones over again.
        model.env.seed(int(np.random.randint(2**31)))
        model._last_obs = model.env.reset()
        model._last_episode_starts = np.ones(model.n_envs, dtype=np.bool_)


def _device_state(model: Any) -> dict[str, Any]:
    """Actions are drawn from the device's own generator, whichever simulator runs."""
    state: dict[str, Any] = {}
    if model.device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(model.device)
    if isinstance(env := model.env.unwrapped, TensorVecEnv):
        state["tensor_env"] = env.state_dict()
    return state


def _restore_arrays(model: Any, state: dict[str, Any]) -> None:
    on_tensors = isinstance(env := model.env.unwrapped, TensorVecEnv)
    if on_tensors != ("tensor_env" in state):  # `device: auto` has gained or lost its GPU
        logger.info("The checkpoint is of the other simulator, so episodes start afresh.")
    elif on_tensors:
        env.load_state_dict(state["tensor_env"])
    else:
        for name, array in _arrays(model).items():
            array[...] = _from_bytes(state["arrays"][name].numpy(), array)


def _arrays(model: Any) -> dict[str, np.ndarray]:
    """Return the arrays that are restored in place."""
    if isinstance(model.env.unwrapped, TensorVecEnv):
        return {}
    arrays = {"observations": model._last_obs, "episode_starts": model._last_episode_starts}
    if isinstance(env := model.env.unwrapped, BatchedVecEnv):
        batch, monitor = env.simulator.batch, unwrap_vec_wrapper(model.env, VecMonitor)
        arrays |= {
            name: getattr(batch, name) for name in ("rows", "accounts", "episodes", "histories")
        }
        arrays |= {name: getattr(monitor, name) for name in ("episode_returns", "episode_lengths")}
        arrays["reward_memory"] = env.reward.memory
    if compiled := getattr(model, "actor_critic", None):
        arrays |= compiled.moments._asdict()
    if buffer := getattr(model, "replay_buffer", None):
        arrays |= {f"buffer_{name}": getattr(buffer, name) for name in BUFFER_ARRAYS}
    return arrays


def _as_bytes(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def _from_bytes(stored: np.ndarray, like: np.ndarray) -> np.ndarray:
    """An earlier release's records may lack the last fields, which are then 0."""
    if like.dtype.names:
        records = stored.reshape(like.size, -1)
        stored = np.pad(records, [(0, 0), (0, like.itemsize - records.shape[1])])
    return stored.view(like.dtype).reshape(like.shape)
