"""Advantage actor-critic."""

from functools import partial
from typing import Any, cast

import torch

from reinforge.learners.sb3.compiled_a2c import CompiledA2C, CompiledA2CLearner
from reinforge.learners.sb3.on_policy import GAESettings, OnPolicyLearner, PolicyGradientSettings
from reinforge.learners.warmup import WITH_WARMUP
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Positive
from reinforge.settings.root import Settings


class A2CSettings(PolicyGradientSettings, GAESettings):
    use_rms_prop: bool = False
    """Use RMSprop, unless `optimizer_class` is set."""
    rms_prop_eps: Positive = 1e-5
    """Its `eps`."""


class A2CLearner(CompiledA2CLearner):
    capabilities = Capabilities({"discrete": A2CSettings}, rl_defaults_on_returns=WITH_WARMUP)
    model_class = CompiledA2C
    longest_rollout, steps_per_env = 512, 8
    not_arguments = OnPolicyLearner.not_arguments | {"use_rms_prop", "rms_prop_eps"}

    @classmethod
    def optimizer(cls, settings: Settings, n_rows: int = 1) -> partial[torch.optim.Optimizer]:
        algo = cast(A2CSettings, settings.algo)
        if not algo.use_rms_prop or algo.policy_kwargs.is_set("optimizer_class"):
            return super().optimizer(settings, n_rows)
        options: dict[str, Any] = {"eps": algo.rms_prop_eps} | algo.policy_kwargs.optimizer_kwargs
        optimizer: type[torch.optim.Optimizer] = torch.optim.RMSprop
        return partial(optimizer, **options)
