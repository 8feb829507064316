"""What the training loop and the search ask of an algorithm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from reinforge.learners.budget import Budget
from reinforge.learners.job import Job
from reinforge.learners.metrics import Returns
from reinforge.parallel.stopping import Stop
from reinforge.policy.actor import Weights
from reinforge.policy.agent import Agent
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.root import Settings


@dataclass(frozen=True)
class LearnerSetup:
    """What the training loop builds a learner from. The loop closes `env` and `logger`."""

    job: Job
    budget: Budget
    env: VecEnv  # `budget.n_envs` seeded training environments
    logger: Logger
    sb3_callbacks: Sequence[BaseCallback]  # the user's
    stop: Stop  # to be checked within an update that takes long


class Learner(Protocol):
    """One algorithm. The class describes it, and an instance is one training in progress.

    The loop calls `update` until the budget is spent. Between updates it evaluates `agent()` and
    saves checkpoints. A class that names this one as its base inherits the methods with a body.
    """

    capabilities: ClassVar[Capabilities]

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        """Choose the steps, environments and evaluations. More `batched` ones cost little."""

    @classmethod
    def memory(
        cls, settings: Settings, observation_size: int, budget: Budget, compiled: bool
    ) -> dict[str, float]:
        """Estimate the bytes of each part, named with the settings that decide it.

        `compiled` says that the environments are batched and that no callback sees each step.
        """
        return {}

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Raise a SettingsError for valid settings that cannot work on this machine."""

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        """Return what is searched by default, written as the config's `search_space` is."""

    @classmethod
    def search_limits(cls, settings: Settings, longest_rollout: int) -> dict[str, int]:
        """Return the largest value of each searched parameter that lengthens a rollout."""
        return {}

    @classmethod
    def implied_by(cls, settings: Settings, sampled: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values that other parameters need, for the `sampled` ones to take effect."""
        return {}

    def __init__(self, setup: LearnerSetup) -> None: ...

    @property
    def steps(self) -> int:
        """The environment steps taken so far."""

    @property
    def n_updates(self) -> int:
        """A count that rises whenever the weights change."""

    def update(self) -> bool:
        """Collect one rollout and learn from it. Return False to end the training."""

    def agent(self) -> Agent:
        """Return an agent with a copy of the present weights."""

    def experience(self) -> Weights:
        """Return what continual learning keeps besides the weights, such as a replay buffer."""
        return {}

    def held_out(self) -> Returns | None:
        """Return its gains on rows that it had not learned, if it tests itself as it trains."""
        return None

    def state_dict(self) -> dict[str, Any]:
        """Return all that an exact resumption needs, as tensors and plain values."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...

    def write_logs(self) -> None:
        """Add its own metrics to the logger's, and write them all."""

    def finish(self) -> None:
        """Called once after the last update, unless the training failed."""

    def close(self) -> None:
        """Called last, whatever happened."""


def log_range(low: float, high: float) -> dict[str, Any]:
    """Return the entry of a search space for a range on a logarithmic scale."""
    return {"low": low, "high": high, "log": True}
