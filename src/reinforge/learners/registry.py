"""Every algorithm, by its `model_type`. To add one, write its file in `algorithms` and list it."""

from dataclasses import replace

from reinforge.learners.algorithms.a2c import A2CLearner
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
from reinforge.settings.rl import PLANNER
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


def algorithms() -> Algorithms:
    found = {name: learner.capabilities for name, learner in LEARNERS.items()}
    for name, policy in book_policies().items():
        own = book_learner(policy).capabilities
        usual = found.get(name, own)
        found[name] = replace(usual, parameters={**usual.parameters, **own.parameters})
    return found


def learner_for(settings: Settings) -> type[Learner]:
    name = settings.rl.model_type
    return book_learner(book_policies()[name]) if settings.rl.portfolio else LEARNERS[name]


def learner_of(job: Job) -> type[Learner]:
    """Return the job's algorithm. If its forecast found nothing, that is a Planner, and flat."""
    is_planned = job.forecast and job.forecast.model.planning
    return PlannerLearner if is_planned else learner_for(job.settings)


def budget_of(job: Job) -> Budget:
    return learner_of(job).budget(job.settings, job.n_rows, job.train_spec().is_batched)
