"""The statistics of episodes that a rollout of ours played, bypassing the VecMonitor."""

import time
from collections import deque

import numpy as np
from stable_baselines3.common.vec_env import VecMonitor


def record_episodes(
    rewards: np.ndarray, dones: np.ndarray, monitor: VecMonitor, ep_info_buffer: deque | None
) -> None:
    """Update the monitor, and add each finished episode to a model's buffer."""
    assert ep_info_buffer is not None
    returns = monitor.episode_returns + rewards.cumsum(axis=0)
    lengths = monitor.episode_lengths + np.arange(1, len(returns) + 1)[:, None]
    elapsed = round(time.time() - monitor.t_start, 6)
    for candle, env in np.argwhere(dones).tolist():
        episode_return, length = returns[candle, env], lengths[candle, env]
        ep_info_buffer.append({"r": episode_return, "l": length, "t": elapsed})
        monitor.episode_count += 1
        returns[candle:, env] -= episode_return
        lengths[candle:, env] -= length
    monitor.episode_returns[:], monitor.episode_lengths[:] = returns[-1], lengths[-1]
