"""What the algorithms that learn from their latest rollout have in common."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field

from reinforge.learners.budget import UNBATCHED_ENVS, Budget, make_budget
from reinforge.learners.protocol import log_range
from reinforge.learners.sb3.learner import FLOAT_BYTES, SB3Learner
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.fields import Count, NonNegative, Positive, Share
from reinforge.settings.network import (
    ActorCriticSettings,
)
from reinforge.settings.root import Settings
from reinforge.sim.actions import NEUTRAL

BatchSize = Annotated[Count, Field(ge=2)]

_SHORTEST_ROLLOUT = 256
_FEWEST_UPDATES = 64
# On tensors a step costs little more for many environments than for few, so rollouts grow with
# the budget. They stay numerous, and each has as many batches as one of 2,048 steps.
_FEWEST_LARGE_ROLLOUTS = 256
_LARGEST_ROLLOUT = 2**18
_BATCHES_IN_A_ROLLOUT = 4
_STEP_RECORD_BYTES = 300
_WAITING_LOGIT = 2.0  # an untrained agent then holds a trade for about eight candles


class OnPolicySettings(AlgorithmSettings):
    normalize_advantage: bool = True
    """Standardise advantages within each batch."""
    policy_kwargs: ActorCriticSettings = ActorCriticSettings()


class GAESettings(OnPolicySettings):
    n_steps: Count | None = None
    """Steps of each environment in a rollout. By default it follows `n_envs` and the budget."""
    gae_lambda: Share = 0.6
    """How far advantages look past the value function. With a forecast the default is 0.6, or
    for PPO with five actions 0.9."""
    use_sde: Literal[False] = False
    """Only `false`."""
    sde_sample_freq: int = -1
    """Unused, as in SB3 without `use_sde`."""

    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        """`context` is the `rl_config`. A regularised value function understates what holding
        earns, while an entry's cost is exact. So more of the real rewards are counted."""
        on_returns = context and context.learns_from_returns
        return {**self.DEFAULTS, **({"gae_lambda": 0.8} if on_returns else {})}

    def conflicts(self, n_envs: int | None) -> Iterator[str]:
        if n_envs == 1 == self.n_steps:
            yield (
                "freqai.model_training_parameters.n_steps and freqai.rl_config.n_envs are both 1, "
                "which leaves one step to learn from. Raise either."
            )


class PolicyGradientSettings(OnPolicySettings):
    ent_coef: NonNegative = 0.15
    """The weight of the entropy bonus."""
    vf_coef: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 0.5
    """Longer gradients are scaled down to this."""


class OnPolicyLearner(SB3Learner):
    # Unless the config says otherwise: the most steps in a rollout, and each environment's part.
    longest_rollout: ClassVar[int] = 2048
    steps_per_env: ClassVar[int] = 32
    not_arguments = SB3Learner.not_arguments | {"use_sde", "sde_sample_freq"}

    @classmethod
    def fixed_n_steps(cls, settings: Settings) -> int | None:
        return getattr(settings.algo, "n_steps", None)

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        """Fill in what the user left open, so that a small budget still makes enough updates."""
        rl, algo = settings.rl, settings.algo
        n_envs, n_steps = rl.n_envs, cls.fixed_n_steps(settings)
        batch_size = getattr(algo, "batch_size", math.inf)
        affordable = max(rl.train_cycles * n_rows / _FEWEST_UPDATES, _SHORTEST_ROLLOUT)
        rollout = min(2 ** int(math.log2(affordable)), cls.longest_rollout)
        if rl.vec_env == "tensor":
            large = min(rl.train_cycles * n_rows / _FEWEST_LARGE_ROLLOUTS, _LARGEST_ROLLOUT)
            rollout = 2 ** int(math.log2(max(rollout, large)))
        if algo.is_set("batch_size"):
            rollout = max(rollout, batch_size)
        elif rl.vec_env == "tensor":
            batch_size = max(batch_size, rollout // _BATCHES_IN_A_ROLLOUT)
        rollout = rl.rollout_steps or rollout
        if n_envs is None:
            # SB3 counts `n_steps` for each environment, so a long one means few environments.
            n_envs = max(rollout // (n_steps or cls.steps_per_env), 1)
            if not batched:
                n_envs = min(n_envs, UNBATCHED_ENVS)
        n_steps = n_steps or max(rollout // n_envs, 8)

        rollout = n_envs * n_steps
        batch_size = min(batch_size, rollout)
        while rollout % batch_size == 1:  # a last batch of one has no spread to normalise by
            batch_size += 1
        return make_budget(settings, n_rows, n_envs, n_steps, int(batch_size))

    @classmethod
    def copies_observations(cls, settings: Settings, compiled: bool) -> bool:
        """Whether a rollout holds whole observations, as SB3's buffer does."""
        return True

    @classmethod
    def memory(
        cls, settings: Settings, observation_size: int, budget: Budget, compiled: bool
    ) -> dict[str, float]:
        observation = (
            2 * FLOAT_BYTES * observation_size * cls.copies_observations(settings, compiled)
        )
        rollout = budget.n_envs * budget.n_steps * (observation + _STEP_RECORD_BYTES)
        needs = super().memory(settings, observation_size, budget, compiled)
        return needs | {"a rollout (n_steps, n_envs)": rollout}

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        space = super().search_space(settings) | {
            "ortho_init": [True, False],
            "n_epochs": log_range(1, 4),
            "gae_lambda": {"low": 0.3, "high": 0.9},
            "clip_range": {"low": 0.1, "high": 0.4},
            "target_kl": [None, 0.01, 0.03, 0.1],
            "ent_coef": log_range(0.05, 0.3),
            "vf_coef": {"low": 0.1, "high": 1.0},
        }
        if "n_steps" not in settings.search.search_space:
            sizes = [256, 512, 1024, 2048]
            space["rollout_steps"] = sizes if cls.longest_rollout >= sizes[-1] else sizes[:-1]
        return space

    @classmethod
    def search_limits(cls, settings: Settings, longest_rollout: int) -> dict[str, int]:
        n_steps = longest_rollout // (settings.rl.n_envs or 1)
        return {"rollout_steps": longest_rollout, "n_steps": n_steps}

    @classmethod
    def implied_by(cls, settings: Settings, sampled: Mapping[str, Any]) -> dict[str, Any]:
        outranked = "rollout_steps" in sampled and hasattr(settings.algo, "n_steps")
        return {"n_steps": None} if outranked else {}

    def model_arguments(self, budget: Budget) -> dict[str, Any]:
        arguments = super().model_arguments(budget) | {"n_steps": budget.n_steps}
        return arguments | ({"batch_size": budget.batch_size} if "batch_size" in arguments else {})

    def setup_model(self) -> None:
        """An agent that starts by trading every other candle learns only that trading loses."""
        if not self.settings.rl.sized:
            with torch.no_grad():
                self.model.policy.get_parameter("action_net.bias")[NEUTRAL] = _WAITING_LOGIT

    def collect_rollout(self, **options: Any) -> bool:
        model = self.model
        return model.collect_rollouts(
            model.env, self.callback, model.rollout_buffer, model.n_steps, **options
        )

    def collect_and_train(self) -> bool:
        # SB3 does this after the rollout, which leaves a falling rate at 0 for the last update.
        self.model._update_current_progress_remaining(self.steps, self.model._total_timesteps)
        if not self.collect_rollout():
            return False
        self.model.train()
        return True
