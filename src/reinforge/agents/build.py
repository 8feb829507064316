"""From settings to an SB3 model."""

import logging
import math
import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from reinforge.agents.budget import Budget
from reinforge.agents.catalogue import entry_for
from reinforge.agents.devices import choose_device
from reinforge.agents.encoders import WindowEncoder
from reinforge.agents.fast.learner import ACTIVATIONS
from reinforge.agents.masks import Reader, WithForbidden, rule_out
from reinforge.envs.spec import EnvSpec
from reinforge.errors import SettingsError
from reinforge.settings.off_policy import DQNSettings, OffPolicySettings, TD3Settings
from reinforge.settings.on_policy import A2CSettings, OnPolicySettings
from reinforge.settings.population import ESSettings, PopulationSettings
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

_OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "rmsprop": torch.optim.RMSprop}
# Every other setting is the argument of that name.
_NOT_ARGUMENTS = {
    "exploration_noise",
    "gpu_memory_fraction",
    "policy_kwargs",
    "rms_prop_eps",
    "sde_sample_freq",
    "subsample_steps",
    "use_sde",
    "use_rms_prop",
    "verbose",
    "weight_decay",
}


def build_model(recipe: EnvSpec, env: VecEnv, budget: Budget, seed: int) -> Any:
    settings, entry = recipe.settings, entry_for(recipe.settings.rl)
    device = choose_device(settings, spaces.flatdim(env.observation_space))
    if device.type == "cuda" and settings.algo.gpu_memory_fraction is not None:
        torch.cuda.set_per_process_memory_fraction(settings.algo.gpu_memory_fraction, device.index)
    is_flagged = bool(entry.masked) and settings.rl.action_masking
    policy = _policy_arguments(recipe, spaces.flatdim(env.action_space) * is_flagged)
    arguments: dict[str, Any] = _arguments(settings, budget) | {"seed": seed, "device": device}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        env = WithForbidden(env) if is_flagged else env
        model: Any = entry.model(entry.policy, env, policy_kwargs=policy, **arguments)

    model.use_masks = settings.rl.action_masking
    for reader, layers in entry.masked if is_flagged else ():
        rule_out(model.policy.get_submodule(reader), model.policy.get_submodule(layers))
    if isinstance(settings.algo, PopulationSettings):
        model.gamma = settings.algo.gamma
    if isinstance(settings.algo, ESSettings):
        model.policy.optimizer = _optimizer(settings)(model.policy.parameters())
    if obstacle := getattr(model, "obstacle", None):
        logger.info("Training on SB3's uncompiled path, because %s.", obstacle)
    return model


def check_buildable(settings: Settings) -> None:
    """Refuse at start-up what only PyTorch can judge."""
    choose_device(settings, n_inputs=1)
    if not settings.algo.policy_kwargs.optimizer_kwargs:
        return  # a process's first optimiser takes seconds of imports
    optimizer = _optimizer(settings)
    try:
        optimizer([torch.zeros(1)], lr=settings.algo.learning_rate)
    except (TypeError, ValueError) as error:
        raise SettingsError(
            "freqai.model_training_parameters.policy_kwargs.optimizer_kwargs does not suit "
            f"{optimizer.func.__name__}: {error}. Correct or remove that option."
        ) from error


def _arguments(settings: Settings, budget: Budget) -> dict[str, Any]:
    algo, rl = settings.algo, settings.rl
    arguments = algo.model_dump(exclude=_NOT_ARGUMENTS)
    for name, falls in {"learning_rate": rl.lr_schedule, "clip_range": rl.cr_schedule}.items():
        if falls and name in arguments:
            arguments[name] = LinearSchedule(arguments[name], 0.0, 1.0)
    if isinstance(algo, OnPolicySettings):
        arguments["n_steps"] = budget.n_steps
        arguments |= {"batch_size": budget.batch_size} if "batch_size" in arguments else {}
    elif isinstance(algo, OffPolicySettings):
        arguments["train_freq"] = budget.n_steps
        if algo.subsample_steps:
            arguments["gradient_steps"] = math.ceil(algo.train_freq / algo.subsample_steps)
        if algo.learning_starts is None:
            arguments["learning_starts"] = budget.total_steps // 50
        if arguments["learning_starts"] >= budget.total_steps:
            raise SettingsError(
                f"freqai.model_training_parameters.learning_starts is {algo.learning_starts}, and "
                f"the whole budget is {budget.total_steps} steps. Lower it, or raise train_cycles."
            )
    else:
        del arguments["gamma"]
        arguments["zero_policy"] = arguments.get("zero_policy", True) and not settings.layers.pi
    if isinstance(algo, TD3Settings):
        deviation = np.array([algo.exploration_noise])
        arguments["action_noise"] = NormalActionNoise(np.zeros(1), deviation)
    return arguments


def _policy_arguments(recipe: EnvSpec, n_flags: int) -> dict[str, Any]:
    settings, rl, algo = recipe.settings, recipe.settings.rl, recipe.settings.algo
    activation = algo.policy_kwargs.activation_fn
    pi, vf = list(settings.layers.pi), list(settings.layers.vf)
    if isinstance(algo, PopulationSettings):
        return {"net_arch": pi, "activation_fn": ACTIVATIONS[activation]}
    critic = "vf" if isinstance(algo, OnPolicySettings) else "qf"
    optimizer = _optimizer(settings)
    arguments = algo.policy_kwargs.model_dump() | {
        "net_arch": pi if isinstance(algo, DQNSettings) else {"pi": pi, critic: vf},
        "activation_fn": ACTIVATIONS[activation],
        "optimizer_class": optimizer.func,
        "optimizer_kwargs": optimizer.keywords,
    }
    if n_flags or rl.network != "mlp":
        encoder = partial(WindowEncoder, rl.network, recipe.layout, rl.encoder_size, activation)
        arguments["features_extractor_class"] = Reader
        arguments["features_extractor_kwargs"] = {
            "make_encoder": None if rl.network == "mlp" else encoder,
            "n_flags": n_flags,
        }
    return arguments


def _optimizer(settings: Settings) -> partial[torch.optim.Optimizer]:
    algo, policy = settings.algo, settings.algo.policy_kwargs
    name, options = policy.optimizer_class, {"eps": 1e-5}
    if isinstance(algo, A2CSettings) and algo.use_rms_prop and not policy.is_set("optimizer_class"):
        name, options = "rmsprop", {"eps": algo.rms_prop_eps}
    if name == "adamw":
        # Candles are mostly noise. Strong decay forgets what the data does not keep confirming.
        options["weight_decay"] = getattr(algo, "weight_decay", 0.7)
    return partial(_OPTIMIZERS[name], **options | policy.optimizer_kwargs)
