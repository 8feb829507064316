"""Soft actor-critic, for sized positions."""

from typing import Annotated, Any, Literal

from pydantic import Field
from stable_baselines3 import SAC

from reinforge.learners.protocol import log_range
from reinforge.learners.sb3.off_policy import (
    OffPolicyLearner,
    OffPolicySettings,
    twin_critic_modules,
)
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count, NonNegative, Number
from reinforge.settings.network import TwinCriticSettings
from reinforge.settings.root import Settings


class SACSettings(OffPolicySettings):
    ent_coef: NonNegative | Annotated[str, Field(pattern=r"^auto(_(0?\.0*)?[1-9]\d*(\.0)?)?$")] = (
        "auto_0.1"
    )
    """The weight of the entropy bonus. `auto` learns it, and `auto_0.1` starts from 0.1."""
    target_entropy: Number | Literal["auto"] = "auto"
    """What `auto` steers the entropy to."""
    target_update_interval: Count = 1
    """Gradient steps between the target network's updates."""
    policy_kwargs: TwinCriticSettings = TwinCriticSettings()


class SACLearner(OffPolicyLearner):
    capabilities = Capabilities({"target": SACSettings}, takes_user_env=False)
    model_class = SAC
    modules = twin_critic_modules("actor.latent_pi", "actor.mu")

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        own = {"tau": log_range(0.005, 0.1), "ent_coef": ["auto_0.1", 0.01, 0.1]}
        return super().search_space(settings) | own
