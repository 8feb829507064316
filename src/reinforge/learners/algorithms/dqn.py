"""SB3's DQN and sb3-contrib's QRDQN, exploring only among the allowed actions."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from sb3_contrib import QRDQN
from stable_baselines3 import DQN

from reinforge.learners.sb3.learner import PolicyModules
from reinforge.learners.sb3.masks import VecAppendMask
from reinforge.learners.sb3.off_policy import OffPolicyLearner, OffPolicySettings
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count, Positive, Share
from reinforge.settings.network import QuantileSettings
from reinforge.settings.root import Settings


class DQNSettings(OffPolicySettings):
    DEFAULTS = {**OffPolicySettings.DEFAULTS, "tau": 1.0}

    target_update_interval: Count = 2000
    """Steps between the target network's updates."""
    exploration_fraction: Annotated[Share, Field(gt=0)] = 0.5
    """The share of the budget over which exploration falls."""
    exploration_initial_eps: Share = 1.0
    """The chance of a random allowed action, at first."""
    exploration_final_eps: Share = 0.1
    """The same, in the end."""
    max_grad_norm: Positive = 10.0
    """Longer gradients are scaled down to this."""


class QRDQNSettings(DQNSettings):
    policy_kwargs: QuantileSettings = QuantileSettings()


class _MaskedEpsilonGreedy:
    """Each environment tosses its own coin. SB3 tosses one for all."""

    def _sample_action(
        self: Any, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        draws = np.random.random((n_envs, self.action_space.n))
        if isinstance(self.env, VecAppendMask):
            draws -= self._last_obs[:, -self.action_space.n :]
        actions = draws.argmax(axis=1)
        if self.num_timesteps >= learning_starts:
            with torch.no_grad():
                best = self.policy(torch.as_tensor(self._last_obs, device=self.device))
            explores = np.random.random(n_envs) < self.exploration_rate
            actions = np.where(explores, actions, best.cpu().numpy())
        return actions, actions


class MaskedDQN(_MaskedEpsilonGreedy, DQN):
    pass


class MaskedQRDQN(_MaskedEpsilonGreedy, QRDQN):
    pass


def _q_modules(net: str) -> PolicyModules:
    masked = tuple((f"{own}.features_extractor", f"{own}.{net}") for own in (net, f"{net}_target"))
    return PolicyModules((f"{net}.{net}",), f"{net}.features_extractor", masked, (f"{net}.{net}",))


class DQNLearner(OffPolicyLearner):
    capabilities = Capabilities({"discrete": DQNSettings})
    model_class: ClassVar[Any] = MaskedDQN
    modules = _q_modules("q_net")

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        return super().search_space(settings) | {
            "exploration_fraction": {"low": 0.1, "high": 0.9},
            "exploration_final_eps": {"low": 0.01, "high": 0.3},
            "n_quantiles": [8, 16, 32, 64],
            "subsample_steps": [2, 4, 8],
            "target_update_interval": [500, 2000, 8000],
        }

    def net_arch(self) -> Any:
        return list(self.settings.layers.pi)


class QRDQNLearner(DQNLearner):
    capabilities = Capabilities({"discrete": QRDQNSettings})
    model_class = MaskedQRDQN
    modules = _q_modules("quantile_net")
