"""What the training loop calls between a learner's updates."""

from dataclasses import dataclass

from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from reinforge.learners.budget import Budget
from reinforge.learners.job import Job
from reinforge.learners.protocol import Learner


@dataclass(frozen=True)
class Training:
    """One training in progress."""

    job: Job
    budget: Budget
    learner: Learner
    eval_envs: list[VecEnv]  # one for each of `job.validation`
    logger: Logger


class TrainingCallback:
    """It keeps no reference to the training, so that the learner is freed when that ends."""

    def on_training_start(self, training: Training) -> None:
        pass

    def before_update(self, training: Training) -> bool:
        """Return False to end the training."""
        return True

    def on_training_end(self, training: Training) -> None:
        pass
