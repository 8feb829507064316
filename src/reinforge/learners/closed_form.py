"""Learners that find their policy in one go, and take no steps in an environment."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import Any

from reinforge.data.panel import Panel
from reinforge.learners.budget import Budget
from reinforge.learners.protocol import Learner, LearnerSetup
from reinforge.policy.agent import Agent
from reinforge.policy.protocol import BookPolicy, Policy
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.rl import PORTFOLIO
from reinforge.settings.root import Settings


class ClosedFormLearner(Learner):
    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        return Budget(1, n_rows, n_rows, n_rollouts=1, evaluation_interval=n_rows)

    def __init__(self, setup: LearnerSetup) -> None:
        self.job, self._logger, self._total = setup.job, setup.logger, setup.budget.total_steps
        self._policy: Policy | None = None

    @abstractmethod
    def policy(self) -> Policy:
        """Fit the policy to the job's rows."""

    @property
    def steps(self) -> int:
        return self._total * self.n_updates

    @property
    def n_updates(self) -> int:
        return int(self._policy is not None)

    def update(self) -> bool:
        self._policy = self.policy()
        return True

    def agent(self) -> Agent:
        settings = self.job.settings
        written = settings.model_dump(mode="json", exclude_unset=True)
        return Agent(
            settings.rl.model_type, self.job.layout, self._policy or self.policy(), written
        )

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Its only update leaves nothing to resume."""

    def write_logs(self) -> None:
        self._logger.dump(self.steps)

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass


@cache
def book_learner(kind: type[BookPolicy]) -> type[Learner]:
    """Return the learner that calls the policy's own `fit`."""

    class BookLearner(ClosedFormLearner):
        capabilities = Capabilities(
            {PORTFOLIO: kind.parameters},
            networks=("mlp",),
            policy_types=("MlpPolicy", "LinearPolicy"),
            vec_envs=("auto", "dummy"),
            takes_user_env=False,
        )

        @classmethod
        def search_space(cls, settings: Settings) -> dict[str, Any]:
            return kind.search_space(settings)

        def policy(self) -> Policy:
            return kind.fit(Panel.of(self.job.train), self.job.settings)

    return BookLearner
