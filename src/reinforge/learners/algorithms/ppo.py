"""Proximal policy optimisation, with masks or with an LSTM."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, cast

from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm

from reinforge.learners.budget import Budget
from reinforge.learners.sb3.compiled_ppo import CompiledPPO
from reinforge.learners.sb3.learner import FLOAT_BYTES, PolicyModules
from reinforge.learners.sb3.on_policy import (
    BatchSize,
    GAESettings,
    OnPolicyLearner,
    PolicyGradientSettings,
)
from reinforge.learners.sb3.tensor_ppo import SizedTensorPPO, TensorPPO
from reinforge.learners.warmup import WITH_WARMUP
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count, Positive
from reinforge.settings.network import RecurrentSettings, SizedPolicySettings
from reinforge.settings.root import Settings
from reinforge.sim.observations import STATE_SIZE

logger = logging.getLogger(__name__)

_TENSOR_STEP_BYTES = 96  # in a rollout, with its advantages and its order, and without positions
# What an encoder keeps of each candle for the backward pass: for each unit, and in all.
_LSTM_FLOATS, _CONVOLUTION_FLOATS = 16, 96
_SIZES = ("batch_size", "rollout_steps")  # on tensors they follow the budget, and are not searched
# At a constant rate, decay and shrinkage wear a learned policy down until it hardly trades.
_ON_RETURNS = WITH_WARMUP | {"lr_schedule": True}


class PPOSettings(PolicyGradientSettings, GAESettings):
    batch_size: BatchSize = 512
    """Steps in each gradient step."""
    n_epochs: Count = 2
    """Passes over each rollout."""
    clip_range: Positive = 0.2
    """How far one update may move an action's probability, as a ratio."""
    clip_range_vf: Positive | None = None
    """The same for the value function, in units of reward."""
    target_kl: Positive | None = None
    """End an update once the policy has moved 1.5 times this far."""

    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        """`context` is the `rl_config`. A forecast's rewards have no noise, so look far ahead."""
        if context and context.has_forecast and not context.sized:  # a sized policy would go flat
            return {"gamma": 0.995, "gae_lambda": 0.9}
        return super().own_defaults(context)


class SizedPPOSettings(PPOSettings):
    DEFAULTS = {"ent_coef": 0.0}

    policy_kwargs: SizedPolicySettings = SizedPolicySettings()


class ExecutionPPOSettings(SizedPPOSettings):
    DEFAULTS = {"ent_coef": 0.0, "gae_lambda": 0.4}


class RecurrentPPOSettings(PPOSettings):
    policy_kwargs: RecurrentSettings = RecurrentSettings()

    def conflicts(self, n_envs: int | None) -> Iterator[str]:
        yield from super().conflicts(n_envs)
        policy = self.policy_kwargs
        if policy.shared_lstm and (
            policy.enable_critic_lstm or not policy.share_features_extractor
        ):
            yield (
                "freqai.model_training_parameters.policy_kwargs.shared_lstm needs "
                "enable_critic_lstm off and share_features_extractor on."
            )


class PPOLearner(OnPolicyLearner):
    """sb3-contrib's MaskablePPO, compiled where it can be. Sized positions take SB3's PPO."""

    capabilities = Capabilities(
        {"discrete": PPOSettings, "target": SizedPPOSettings, "execution": ExecutionPPOSettings},
        vec_envs=("auto", "dummy", "subproc", "tensor"),
        rl_defaults_on_returns=_ON_RETURNS,
    )
    modules = PolicyModules(masked=())  # it has masks of its own

    @classmethod
    def copies_observations(cls, settings: Settings, compiled: bool) -> bool:
        rl, on_cpu = settings.rl, settings.algo.device in ("auto", "cpu")
        return not (compiled and on_cpu and rl.network == "mlp" and not rl.sized)

    @classmethod
    def memory(
        cls, settings: Settings, observation_size: int, budget: Budget, compiled: bool
    ) -> dict[str, float]:
        rl, needs = settings.rl, super().memory(settings, observation_size, budget, compiled)
        if rl.vec_env != "tensor":
            return needs
        step = _TENSOR_STEP_BYTES + 2 * FLOAT_BYTES * rl.frames * STATE_SIZE
        needs["a rollout (n_steps, n_envs)"] = budget.n_envs * budget.n_steps * step
        if rl.network != "mlp":
            kept = _LSTM_FLOATS * rl.encoder_size if rl.network == "lstm" else _CONVOLUTION_FLOATS
            sample = FLOAT_BYTES * (settings.conv_width * kept + 2 * observation_size)
            shared = cast(PPOSettings, settings.algo).policy_kwargs.share_features_extractor
            samples = max(budget.batch_size, budget.n_envs) * (1 if shared else 2)
            needs["the encoder (batch_size, n_envs, encoder_size)"] = samples * sample
        return needs

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        space = super().search_space(settings) | {"cr_schedule": [False, True]}
        if settings.rl.has_forecast and not settings.rl.sized:
            space |= {"gamma": [0.98, 0.99, 0.995, 0.998], "gae_lambda": {"low": 0.5, "high": 0.98}}
        if settings.rl.sized:
            del space["ent_coef"]  # a bonus would only widen the Gaussian
            space["log_std_init"] = {"low": -2.0, "high": 0.0}
        on_cuda = settings.rl.vec_env == "auto" and settings.algo.device.startswith("cuda")
        if (on_cuda or settings.rl.vec_env == "tensor") and not settings.rl.executes:
            return {name: space[name] for name in space if name not in _SIZES}
        return space

    def chosen_model_class(self) -> type[BaseAlgorithm]:
        if self.settings.rl.vec_env == "tensor":
            return SizedTensorPPO if self.settings.rl.sized else TensorPPO
        return PPO if self.settings.rl.sized else CompiledPPO

    def setup_model(self) -> None:
        super().setup_model()
        n_envs, n_rollouts = self._budget.n_envs, self._budget.n_rollouts
        if self.settings.rl.vec_env == "tensor" and n_envs >= 1024 and n_rollouts < 32:
            logger.warning(
                "%s: %s environments spend the budget in %d rollouts, too few to learn much. "
                "Lower freqai.rl_config.n_envs, or raise train_cycles.",
                *(self.job.name, f"{n_envs:,}", n_rollouts),
            )
        is_logged = (self.settings.rl.vec_env, self.model.device.type) == ("auto", "cuda")
        if (reason := getattr(self.model, "why_uncompiled", None)) and not is_logged:
            logger.info("Training on SB3's uncompiled path, because %s.", reason)

    def collect_rollout(self, **options: Any) -> bool:
        if not self.settings.rl.sized:
            options["use_masking"] = self.settings.rl.action_masking
        return super().collect_rollout(**options)


class RecurrentPPOLearner(OnPolicyLearner):
    capabilities = Capabilities(
        {"discrete": RecurrentPPOSettings},
        policy_types=("MlpPolicy", "MlpLstmPolicy"),
        is_recurrent=True,
        rl_defaults_on_returns=WITH_WARMUP,
    )
    model_class = RecurrentPPO
    policy_name = "MlpLstmPolicy"
    modules = PolicyModules(first_layers=("lstm_actor", "lstm_critic"), lstm="lstm_actor")
    steps_per_env = 16

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        space = super().search_space(settings) | {
            "lstm_hidden_size": [16, 32, 64, 128],
            "n_lstm_layers": [1, 2],
            "cr_schedule": [False, True],
        }
        shares_lstm = cast(RecurrentPPOSettings, settings.algo).policy_kwargs.shared_lstm
        return space if shares_lstm else space | {"enable_critic_lstm": [True, False]}
