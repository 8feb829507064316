"""The cost warm-up: a training's costs rise from nothing to the real ones.

An entry's cost is certain and is paid at once. Its gain is noisy, and is credited mostly through
the value of holding, which is learned only while holding. So at full costs a new agent stops
entering before it has found the signal, and then sees nothing that could change its mind.
"""

import math

from reinforge.learners.budget import Budget
from reinforge.learners.job import Job

# The default of each algorithm that explores only by its own policy. A replay buffer's explorer
# goes on trading whatever it has learned, and the buffer would keep the cheap steps.
WITH_WARMUP = {"cost_warmup": 0.4}
_LEVELS = 64  # each change is a call to every environment, so there are no more than these


def warmup_steps(job: Job, budget: Budget) -> int:
    """Return after how many steps the costs are the real ones. It is a whole number of rollouts."""
    rl = job.settings.rl
    if job.user_env or not rl.learns_from_returns:
        return 0
    return math.floor(rl.cost_warmup * budget.n_rollouts) * budget.n_envs * budget.n_steps


def cost_share(steps: int, warmup: int) -> float:
    """Return the share of the costs that is charged after `steps`, of a warm-up of `warmup`."""
    return 1.0 if steps >= warmup else _LEVELS * steps // warmup / _LEVELS
