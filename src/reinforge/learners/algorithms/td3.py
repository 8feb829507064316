"""Twin delayed DDPG, for sized positions."""

from typing import Any, cast

import numpy as np
from stable_baselines3 import TD3
from stable_baselines3.common.noise import NormalActionNoise

from reinforge.learners.budget import Budget
from reinforge.learners.protocol import log_range
from reinforge.learners.sb3.off_policy import (
    OffPolicyLearner,
    OffPolicySettings,
    twin_critic_modules,
)
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count, NonNegative, Positive
from reinforge.settings.network import TwinCriticSettings
from reinforge.settings.root import Settings


class TD3Settings(OffPolicySettings):
    exploration_noise: Positive = 1.0
    """The deviation of the noise on each action in training."""
    policy_delay: Count = 2
    """The critics' gradient steps for each of the policy's."""
    target_policy_noise: NonNegative = 0.2
    """The deviation of the noise on the target's action."""
    target_noise_clip: NonNegative = 0.5
    """Its limit."""
    policy_kwargs: TwinCriticSettings = TwinCriticSettings()


class TD3Learner(OffPolicyLearner):
    capabilities = Capabilities({"target": TD3Settings}, takes_user_env=False)
    model_class = TD3
    modules = twin_critic_modules("actor.mu")
    not_arguments = OffPolicyLearner.not_arguments | {"exploration_noise"}

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        own = {"tau": log_range(0.005, 0.1), "exploration_noise": {"low": 0.3, "high": 1.5}}
        return super().search_space(settings) | own

    def model_arguments(self, budget: Budget) -> dict[str, Any]:
        deviation = np.array([cast(TD3Settings, self.settings.algo).exploration_noise])
        noise = NormalActionNoise(np.zeros(1), deviation)
        return super().model_arguments(budget) | {"action_noise": noise}
