"""Staying flat, as a candidate that an agent must beat beyond chance.

The cost warm-up teaches an agent to trade before it meets the real costs. Feature shrinkage makes
it stop again if it had found only noise. With little or none, it may go on, and the best of its
checkpoints may then lose, or win by luck.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from reinforge.learners.job import Job
from reinforge.learners.metrics import Returns
from reinforge.learners.registry import budget_of
from reinforge.learners.warmup import warmup_steps
from reinforge.policy.agent import Agent
from reinforge.training.evaluation import evaluate

logger = logging.getLogger(__name__)

# More than the usual 2, since the agent was fitted to these rows and chosen on them. The validation
# split alone is too short to tell a slow edge from none.
_LEAST_T = 3.0
_ENOUGH_SHRINKAGE = 0.1


def require_evidence(agent: Agent, job: Job) -> Agent:
    """Return the agent, standing aside if it must beat staying flat on the job's rows and fails."""
    if agent.stands_aside or not _must_beat_flat(job):
        return agent
    parts = [
        Returns.of((each.steps for each in evaluate(agent, job, markets)), markets)
        for markets in (job.train, job.validation)
        if markets
    ]
    gains = np.concatenate([part.gains for part in parts])
    found = Returns(gains, sum(part.n_trades for part in parts)).metrics()
    if (t := found.sharpe * math.sqrt(found.candles)) >= _LEAST_T:
        return agent
    logger.info(
        "%s stands aside until its next training: on its own rows it made %+.2f%% in %d trades, "
        "which does not beat staying flat beyond chance (t = %.1f, and %g is needed). To trade it "
        "anyway, set freqai.rl_config.require_edge to false.",
        *(job.name, 100 * found.net_return, found.n_trades, t, _LEAST_T),
    )
    return replace(agent, stands_aside=True)


def _must_beat_flat(job: Job) -> bool:
    """Not if the user has chosen what it is to learn or to trade, whatever that earns."""
    rl = job.settings.rl
    is_own_aim = job.user_reward or job.settings.reward == "shaped"
    if is_own_aim or rl.best_checkpoint != "net_return" or rl.may_trade_a_loss:
        return False
    return rl.feature_shrinkage < _ENOUGH_SHRINKAGE and warmup_steps(job, budget_of(job)) > 0
