"""Every algorithm, by its `model_type`. To add one, write its file in `algorithms` and list it."""

import math
from dataclasses import replace

from reinforge.learners.algorithms.a2c import A2CLearner
from reinforge.learners.algorithms.book_actors import (
    BookPPOLearner,
    BookSACLearner,
    BookTD3Learner,
    IdleBookLearner,
)
from reinforge.learners.algorithms.direct import DirectRLLearner
from reinforge.learners.algorithms.dqn import DQNLearner, QRDQNLearner
from reinforge.learners.algorithms.planner import PlannerLearner
from reinforge.learners.algorithms.population import ARSLearner, ESLearner
from reinforge.learners.algorithms.ppo import PPOLearner, RecurrentPPOLearner
from reinforge.learners.algorithms.reinforce import ReinforceLearner
from reinforge.learners.algorithms.sac import SACLearner
from reinforge.learners.algorithms.td3 import TD3Learner
from reinforge.learners.algorithms.trpo import TRPOLearner
from reinforge.learners.budget import Budget
from reinforge.learners.closed_form import book_learner
from reinforge.learners.job import Job
from reinforge.learners.protocol import Learner
from reinforge.policy.registry import book_policies
from reinforge.settings.capabilities import Algorithms
from reinforge.settings.rl import DIRECT_RL, PLANNER
from reinforge.settings.root import Settings

LEARNERS: dict[str, type[Learner]] = {
    "PPO": PPOLearner,
    "MaskablePPO": PPOLearner,
    "RecurrentPPO": RecurrentPPOLearner,
    "A2C": A2CLearner,
    "REINFORCE": ReinforceLearner,
    "TRPO": TRPOLearner,
    "DQN": DQNLearner,
    "QRDQN": QRDQNLearner,
    "SAC": SACLearner,
    "TD3": TD3Learner,
    "ARS": ARSLearner,
    "ES": ESLearner,
    PLANNER: PlannerLearner,
}
# With `rl_config.portfolio`. A policy that fits itself is listed in `policy.registry` alone.
BOOK_LEARNERS: dict[str, type[Learner]] = {
    "PPO": BookPPOLearner,
    "MaskablePPO": BookPPOLearner,
    "SAC": BookSACLearner,
    "TD3": BookTD3Learner,
    DIRECT_RL: DirectRLLearner,
}

_PAIRS_AT_A_TIME = 128  # of all books together, unless `n_envs` says how many books


def _book_learners() -> dict[str, type[Learner]]:
    return BOOK_LEARNERS | {name: book_learner(own) for name, own in book_policies().items()}


def algorithms() -> Algorithms:
    found = {name: learner.capabilities for name, learner in LEARNERS.items()}
    for name, learner in _book_learners().items():
        own = learner.capabilities
        usual = found.get(name, own)
        found[name] = replace(usual, parameters={**usual.parameters, **own.parameters})
    return found


def learner_for(settings: Settings) -> type[Learner]:
    name = settings.rl.model_type
    return (_book_learners() if settings.rl.portfolio else LEARNERS)[name]


def learner_of(job: Job) -> type[Learner]:
    """Return the job's algorithm. If its forecast found nothing, that is a Planner, and flat."""
    if job.plan and job.follows_forecast and job.settings.rl.model_type != DIRECT_RL:
        has_edge = job.plan.book.terms.has_edge[:-1].any()
        return learner_for(job.settings) if has_edge else IdleBookLearner
    is_planned = job.forecast and job.forecast.model.planning
    return PlannerLearner if is_planned else learner_for(job.settings)


def budget_of(job: Job) -> Budget:
    settings = job.settings
    if job.plan:  # to SB3, each pair of each book is an environment
        n_books = settings.rl.n_envs or math.ceil(_PAIRS_AT_A_TIME / len(job.train))
        rl = settings.rl.model_copy(update={"n_envs": n_books * len(job.train)})
        settings = settings.model_copy(update={"rl_config": rl})
    return learner_of(job).budget(settings, job.n_rows, job.train_spec().is_batched)
