"""The interface of every reward."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reinforge.compiled import exact
from reinforge.errors import DivergedError
from reinforge.sim.actions import ACTION_NAMES, N_ACTIONS

# (steps, parts, memory, parameters): from `steps`, (candles, envs), fills in each one's components.
Kernel = Callable[[np.ndarray, np.ndarray, np.ndarray, Any], None]

_LARGEST = float(np.finfo(np.float32).max)  # learners work in float32


class Reward:
    """Computes the rewards of a group of environments. It must be given their steps in order.

    No reward changes what happens next, so a whole rollout can be rewarded after it was played.
    """

    def __init__(
        self,
        kernel: Kernel,
        parameters: Any,
        components: Sequence[str],
        n_envs: int,
        memory_size: int = 0,
    ) -> None:
        self._kernel, self._parameters = kernel, parameters
        self.components = components
        self.memory = np.zeros((n_envs, memory_size))
        self.parts = np.empty((0, n_envs, len(components)))  # of the last call's steps
        self._tally = np.zeros(N_ACTIONS + len(components))

    def reset(self) -> None:
        """Begin new episodes. After a step that ends one, kernels do this by themselves."""
        self.memory[:] = 0

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        """The rewards of `steps`, (candles, envs)."""
        if len(self.parts) != len(steps):
            self.parts = np.empty((*steps.shape, len(self.components)))
        rewards = np.empty(steps.shape)
        self._kernel(steps, self.parts, self.memory, self._parameters)
        if not _add_up(steps, self.parts, rewards, self._tally):
            culprit = ~(np.abs(rewards) < _LARGEST)
            step = dict(zip(steps.dtype.names or (), steps[culprit][0].item(), strict=True))
            raise DivergedError(
                f"The reward is {rewards[culprit][0]} for the step {step}. "
                "A reward must be a finite number: check its code and its parameters."
            )
        return rewards

    def pop_metrics(self) -> dict[str, float]:
        """Each action's share and each component's mean, since the last call."""
        names = [f"actions/{name}" for name in ACTION_NAMES]
        names += [f"reward/{name}" for name in self.components]
        count, tally = self._tally[:N_ACTIONS].sum(), self._tally.copy()
        self._tally[:] = 0
        return dict(zip(names, (tally / count).tolist(), strict=True)) if count else {}


@exact
def _add_up(steps: np.ndarray, parts: np.ndarray, rewards: np.ndarray, tally: np.ndarray) -> bool:
    """Returns whether every reward is finite."""
    finite = True
    for candle in range(parts.shape[0]):
        for env in range(parts.shape[1]):
            reward = 0.0
            for part in range(parts.shape[2]):
                reward += parts[candle, env, part]
                tally[N_ACTIONS + part] += parts[candle, env, part]
            tally[min(max(steps[candle, env]["action"], 0), N_ACTIONS - 1)] += 1
            rewards[candle, env] = reward
            finite &= abs(reward) < _LARGEST
    return finite
