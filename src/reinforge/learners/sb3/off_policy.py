"""What the algorithms that learn from a replay buffer have in common."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, cast

from pydantic import BeforeValidator, Field

from reinforge.errors import SettingsError
from reinforge.learners.budget import UNBATCHED_ENVS, Budget, make_budget
from reinforge.learners.sb3.learner import FLOAT_BYTES, PolicyModules, SB3Learner
from reinforge.learners.sb3.replay_buffer import experience_of, refill
from reinforge.policy.actor import Weights
from reinforge.policy.agent import Agent
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.fields import Count, Share, Whole
from reinforge.settings.root import Settings

_BATCHED_ENVS = 32


def _without_unit(value: Any) -> Any:
    """SB3 also writes `[4, "step"]`."""
    return value[0] if isinstance(value, list) and value[1:] == ["step"] else value


class OffPolicySettings(AlgorithmSettings):
    DEFAULTS = {"gamma": 0.9, "learning_rate": 2e-3}

    buffer_size: Annotated[Count, Field(le=10**8)] = 50_000
    """Steps in the replay buffer. The oldest give way."""
    learning_starts: Whole | None = None
    """Random steps before the first update. By default a fiftieth of the budget."""
    batch_size: Count = 256
    """Steps in each gradient step."""
    train_freq: Annotated[Count, BeforeValidator(_without_unit)] = 2
    """Steps of each environment between updates. Setting it makes `n_envs` 1 by default."""
    gradient_steps: Count | Literal[-1] = 1
    """In each update; -1 is one for each step. Setting it makes `n_envs` 1 by default."""
    subsample_steps: Count | None = None
    """Makes `gradient_steps` `train_freq` divided by this, rounded up."""
    n_steps: Annotated[Count, Field(le=64)] = 1
    """Steps of real reward in each target."""
    tau: Annotated[Share, Field(gt=0)] = 0.02
    """How far the target network moves to the trained one, each time."""
    optimize_memory_usage: Literal[False] = False
    """Only `false`: SB3 would take every truncated episode for a lost one."""


class OffPolicyLearner(SB3Learner):
    not_arguments = SB3Learner.not_arguments | {"subsample_steps"}

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        rl, algo = settings.rl, cast(OffPolicySettings, settings.algo)
        # A config that sets the pace of updates was written for SB3's single environment.
        paced = any(map(algo.is_set, ("train_freq", "gradient_steps", "subsample_steps")))
        n_envs = rl.n_envs or (1 if paced else _BATCHED_ENVS if batched else UNBATCHED_ENVS)
        n_steps = algo.train_freq
        if not (paced or rl.n_envs or batched):
            n_steps *= _BATCHED_ENVS // UNBATCHED_ENVS
        return make_budget(settings, n_rows, n_envs, n_steps, algo.batch_size)

    @classmethod
    def memory(
        cls, settings: Settings, observation_size: int, budget: Budget, compiled: bool
    ) -> dict[str, float]:
        size = cast(OffPolicySettings, settings.algo).buffer_size
        needs = super().memory(settings, observation_size, budget, compiled)
        return needs | {
            "the replay buffer (buffer_size)": 2 * size * FLOAT_BYTES * observation_size
        }

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        return super().search_space(settings) | {
            "gamma": [0.5, 0.8, 0.9, 0.95, 0.99],
            "buffer_size": [10_000, 50_000, 200_000],
            "train_freq": [1, 2, 4, 8],
            "learning_starts": [100, 1000, 5000],
        }

    @classmethod
    def search_limits(cls, settings: Settings, longest_rollout: int) -> dict[str, int]:
        return {"learning_starts": longest_rollout}

    @classmethod
    def implied_by(cls, settings: Settings, sampled: Mapping[str, Any]) -> dict[str, Any]:
        # Setting `train_freq` would leave one environment, whatever the other trials have.
        n_envs = cls.budget(settings, 1, settings.rl.vec_env == "auto").n_envs
        return {"n_envs": n_envs} if "train_freq" in sampled else {}

    def net_arch(self) -> Any:
        return {"pi": list(self.settings.layers.pi), "qf": list(self.settings.layers.vf)}

    def model_arguments(self, budget: Budget) -> dict[str, Any]:
        algo = cast(OffPolicySettings, self.settings.algo)
        arguments = super().model_arguments(budget) | {"train_freq": budget.n_steps}
        if algo.subsample_steps:
            arguments["gradient_steps"] = math.ceil(algo.train_freq / algo.subsample_steps)
        if algo.learning_starts is None:
            arguments["learning_starts"] = budget.total_steps // 50
        if arguments["learning_starts"] >= budget.total_steps:
            raise SettingsError(
                f"freqai.model_training_parameters.learning_starts is {algo.learning_starts}, and "
                f"the whole budget is {budget.total_steps} steps. Lower it, or raise train_cycles."
            )
        return arguments

    def collect_and_train(self) -> bool:
        model = self.model
        rollout = model.collect_rollouts(
            model.env,
            self.callback,
            model.train_freq,
            model.replay_buffer,
            model.action_noise,
            model.learning_starts,
        )
        if rollout.continue_training and self.steps > model.learning_starts:
            steps = model.gradient_steps if model.gradient_steps > 0 else rollout.episode_timesteps
            model.train(batch_size=model.batch_size, gradient_steps=steps)
        return rollout.continue_training

    def experience(self) -> Weights:
        return experience_of(self.model.replay_buffer)

    def load_weights(self, agent: Agent) -> None:
        super().load_weights(agent)
        if agent.experience:
            refill(self.model.replay_buffer, agent.experience)


def twin_critic_modules(*actor: str) -> PolicyModules:
    """Return the modules of SAC's or TD3's policy, given those of its actor."""
    first_layers = actor[0], "critic.qf0", "critic.qf1"
    return PolicyModules(actor, "actor.features_extractor", (), first_layers, squashes=True)
