"""PPO, SAC and TD3 on the portfolio environment, with one network that all pairs share."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reinforge.learners.algorithms.ppo import PPOLearner, SizedPPOSettings
from reinforge.learners.algorithms.sac import SACLearner, SACSettings
from reinforge.learners.algorithms.td3 import TD3Learner, TD3Settings
from reinforge.learners.budget import Budget
from reinforge.learners.closed_form import ClosedFormLearner
from reinforge.learners.sb3.learner import SB3Learner
from reinforge.policy.agent import Agent
from reinforge.policy.book_networks import BookActor
from reinforge.policy.network import NetworkPolicy
from reinforge.policy.protocol import Policy
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.rl import PORTFOLIO
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)


class BookPPOSettings(SizedPPOSettings):
    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        """`context` is the `rl_config`. Shaping pays a forecast's gains at once."""
        is_shaped = context and context.reward == "forecast"
        return {"ent_coef": 0.0, "gae_lambda": 0.3 if is_shaped else 0.8}


class BookSACSettings(SACSettings):
    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        """`context` is the `rl_config`. Shaping lets a short horizon earn a trade's cost back."""
        shaped = {"gamma": 0.8, "ent_coef": 0.0} if context and context.reward == "forecast" else {}
        return {"learning_rate": 2e-3, "gradient_steps": 4, "ent_coef": "auto_0.01", **shaped}


class BookTD3Settings(TD3Settings):
    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        """As SAC's."""
        shaped = {"gamma": 0.8} if context and context.reward == "forecast" else {}
        return {"learning_rate": 2e-3, "gradient_steps": 4, "exploration_noise": 0.4, **shaped}


def _capabilities(parameters: type[AlgorithmSettings], is_weak: bool = False) -> Capabilities:
    return Capabilities(
        {PORTFOLIO: parameters},
        ("mlp",),
        vec_envs=("auto", "dummy"),
        takes_user_env=False,
        misses_slow_edges=(PORTFOLIO,) if is_weak else (),
    )


class BookActorLearner(SB3Learner):
    """It goes before the algorithm's own learner among a class's bases."""

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        """Where evaluations choose no checkpoint, a quarter of them will do."""
        budget, rl = super().budget(settings, n_rows, batched), settings.rl
        if rl.best_checkpoint != "final" or rl.n_eval_steps:
            return budget
        return budget._replace(evaluation_interval=4 * budget.evaluation_interval)

    def agent(self) -> Agent:
        agent = super().agent()
        network = agent.policy
        assert self.job.plan and isinstance(network, NetworkPolicy)
        policy = BookActor.on(
            self.job.plan.planner,
            network.weights,
            spec=network.spec._asdict(),
            activation=network.activation,
            follows_forecast=self.job.follows_forecast,
        )
        return replace(agent, policy=policy)

    def _continue_from(self, earlier: Agent) -> None:
        def network(agent: Agent) -> tuple[Any, ...]:
            shapes = {name: own.shape for name, own in agent.weights.items()}
            return agent.layout, shapes, getattr(agent.policy, "design", {}).get("activation")

        if network(earlier) == network(self.agent()):
            self.load_weights(earlier)
        else:
            logger.warning(
                "%s: continual learning starts cold, because the network has changed.",
                self.job.name,
            )


class BookPPOLearner(BookActorLearner, PPOLearner):
    capabilities = _capabilities(BookPPOSettings)


class BookSACLearner(BookActorLearner, SACLearner):
    capabilities = _capabilities(BookSACSettings, is_weak=True)


class BookTD3Learner(BookActorLearner, TD3Learner):
    capabilities = _capabilities(BookTD3Settings, is_weak=True)


class IdleBookLearner(ClosedFormLearner):
    """The forecast found nothing to be paid for. If it does later, the Planner trades that."""

    def policy(self) -> Policy:
        assert self.job.plan is not None
        return BookActor.on(self.job.plan.planner, {})
