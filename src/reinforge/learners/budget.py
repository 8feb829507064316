"""How a training's steps are divided among environments, rollouts and batches."""

import math
from typing import NamedTuple

from reinforge.settings.root import Settings

UNBATCHED_ENVS = 4  # the default where each environment is a Python object
_EVALUATIONS = 16


class Budget(NamedTuple):
    n_envs: int
    n_steps: int  # of each environment, between updates
    batch_size: int
    n_rollouts: int
    evaluation_interval: int  # in steps

    @property
    def total_steps(self) -> int:
        return self.n_envs * self.n_steps * self.n_rollouts


def make_budget(
    settings: Settings, n_rows: int, n_envs: int, n_steps: int, batch_size: int
) -> Budget:
    """Return the budget of `train_cycles` steps a row, rounded up to whole rollouts."""
    wanted = settings.rl.train_cycles * n_rows
    interval = settings.rl.n_eval_steps or math.ceil(wanted / _EVALUATIONS)
    return Budget(n_envs, n_steps, batch_size, math.ceil(wanted / (n_envs * n_steps)), interval)
