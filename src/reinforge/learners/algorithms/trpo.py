"""Trust region policy optimisation."""

from typing import Annotated, Any

from pydantic import Field
from sb3_contrib import TRPO

from reinforge.learners.protocol import log_range
from reinforge.learners.sb3.on_policy import BatchSize, GAESettings, OnPolicyLearner
from reinforge.learners.warmup import WITH_WARMUP
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count, Positive
from reinforge.settings.root import Settings


class TRPOSettings(GAESettings):
    batch_size: BatchSize = 512
    """Steps in each gradient step of the value function."""
    target_kl: Positive = 0.01
    """How far each update moves the policy."""
    n_critic_updates: Count = 2
    """The value function's passes over each rollout."""
    cg_max_steps: Count = 10
    """Iterations of the conjugate gradient."""
    cg_damping: Positive = 0.1
    """Added to the Fisher matrix's diagonal."""
    line_search_shrinking_factor: Annotated[Positive, Field(lt=1)] = 0.8
    """Shortens a step that went too far."""
    line_search_max_iter: Count = 10
    """The most times that it does."""
    sub_sampling_factor: Count = 1
    """Use only every so many steps for the policy's update."""


class TRPOLearner(OnPolicyLearner):
    capabilities = Capabilities(
        {"discrete": TRPOSettings},
        networks=("mlp", "conv1d"),  # it needs second derivatives, which a GPU's LSTM lacks
        rl_defaults={"feature_shrinkage": 0.0},
        rl_defaults_on_returns=WITH_WARMUP,
        misses_slow_edges=("discrete",),
    )
    model_class = TRPO

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        return super().search_space(settings) | {
            "feature_shrinkage": {"low": 0.0, "high": 0.1},
            "target_kl": log_range(0.002, 0.05),
            "cg_damping": log_range(0.01, 1.0),
        }
