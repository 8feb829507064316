"""The base of every Learner that wraps a Stable-Baselines3 model."""

import inspect
import logging
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from reinforge.envs.tensor.vec_env import TensorVecEnv
from reinforge.errors import DivergedError, SettingsError
from reinforge.learners.budget import Budget
from reinforge.learners.protocol import Learner, LearnerSetup, log_range
from reinforge.learners.sb3 import state
from reinforge.learners.sb3.callbacks import StopCallback
from reinforge.learners.sb3.devices import choose_device, count_weights
from reinforge.learners.sb3.masks import MaskingExtractor, VecAppendMask, mask_outputs
from reinforge.learners.sb3.shrinkage import FeatureShrinkage, prior_weight
from reinforge.learners.warmup import cost_share, warmup_steps
from reinforge.policy.actor import NetworkSpec
from reinforge.policy.agent import Agent
from reinforge.policy.encoders import ACTIVATIONS, WindowEncoder
from reinforge.policy.network import NetworkPolicy, SchedulePolicy
from reinforge.settings.root import Settings
from reinforge.sim.actions import N_ACTIONS

logger = logging.getLogger(__name__)

FLOAT_BYTES = 4
_OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "rmsprop": torch.optim.RMSprop}
_FEWEST_GRADIENT_STEPS = 8  # between shrinkings, which cost about as much as one
_VERY_SHORT_EPISODE = 50


@dataclass(frozen=True)
class PolicyModules:
    """The names of modules in an SB3 policy. The defaults are those of its ActorCriticPolicy."""

    actor: tuple[str, ...] = ("mlp_extractor.policy_net", "action_net")  # they choose the action
    extractor: str = "pi_features_extractor"
    # Each extractor that sees the mask, with the layer whose outputs it masks.
    masked: tuple[tuple[str, str], ...] = (("pi_features_extractor", "action_net"),)
    first_layers: tuple[str, ...] = ("mlp_extractor.policy_net", "mlp_extractor.value_net")
    lstm: str = ""
    squashes: bool = False  # tanh bounds the exposure


class SB3Learner(Learner):
    """A subclass names the model's class, and runs one pass of that model's `learn` loop."""

    model_class: ClassVar[type[BaseAlgorithm]]
    policy_name: ClassVar[str] = "MlpPolicy"
    modules: ClassVar[PolicyModules] = PolicyModules()
    # Every other parameter is the model's argument of that name.
    not_arguments: ClassVar[set[str]] = {"gpu_memory_fraction", "policy_kwargs", "verbose"}

    def __init__(self, setup: LearnerSetup) -> None:
        self.job, self.settings, self._budget = setup.job, setup.job.settings, setup.budget
        self.callback = CallbackList([StopCallback(setup.stop), *setup.sb3_callbacks])
        self.model: Any = self._build_model(setup)
        self.model.set_logger(setup.logger)
        self.setup_model()
        if self.job.start_from:
            self._continue_from(self.job.start_from)
        self._shrinkage = FeatureShrinkage(
            self.model.policy,
            self.modules.first_layers,
            self.job.train_spec(),
            setup.budget.batch_size,
            math.sqrt(prior_weight(self.job.n_rows)),
        )
        self._shrunk_updates = 0
        self._warmup_steps, self._cost_share = warmup_steps(self.job, setup.budget), 1.0
        total = setup.budget.total_steps
        if on_tensors := isinstance(env := setup.env.unwrapped, TensorVecEnv):
            env.begin()
            self.model._last_obs = np.empty(0)  # or SB3 would fetch all windows from the device
        self.model._setup_learn(total, self.callback, reset_num_timesteps=not on_tensors)
        self.callback.on_training_start({"self": self.model, "total_timesteps": total}, {})

    # What a subclass supplies or adjusts.

    def collect_and_train(self) -> bool:
        """Run the body of the model's `learn` loop. Return False if a callback ends it."""
        raise NotImplementedError

    def chosen_model_class(self) -> type[BaseAlgorithm]:
        return self.model_class

    def model_arguments(self, budget: Budget) -> dict[str, Any]:
        rl = self.settings.rl
        arguments = self.settings.algo.model_dump(exclude=self.not_arguments)
        for name, falls in {"learning_rate": rl.lr_schedule, "clip_range": rl.cr_schedule}.items():
            if falls and name in arguments:
                arguments[name] = LinearSchedule(arguments[name], 0.0, 1.0)
        return arguments

    def net_arch(self) -> Any:
        return {"pi": list(self.settings.layers.pi), "vf": list(self.settings.layers.vf)}

    def policy_arguments(self, mask_size: int) -> dict[str, Any]:
        rl, given = self.settings.rl, self.settings.algo.policy_kwargs
        optimizer = self.optimizer(self.settings, self.job.n_rows)
        arguments = given.model_dump() | {
            "net_arch": self.net_arch(),
            "activation_fn": ACTIVATIONS[given.activation_fn],
            "optimizer_class": partial(_without_compiler, optimizer.func),
            "optimizer_kwargs": optimizer.keywords,
        }
        if mask_size or rl.network != "mlp":
            shape = rl.network, self.job.layout, rl.encoder_size, given.activation_fn
            arguments["features_extractor_class"] = MaskingExtractor
            arguments["features_extractor_kwargs"] = {
                "make_encoder": None if rl.network == "mlp" else partial(WindowEncoder, *shape),
                "n_flags": mask_size,
            }
        return arguments

    def setup_model(self) -> None:
        """Adjust the new model, before any earlier agent's weights are loaded."""

    @classmethod
    def optimizer(cls, settings: Settings, n_rows: int = 1) -> partial[torch.optim.Optimizer]:
        given, options = settings.algo.policy_kwargs, {"eps": 1e-5}
        if given.optimizer_class == "adamw":
            # Candles are mostly noise. Strong decay forgets what the data does not keep confirming.
            # A forecast has done that already, and it would flatten the pace of an order.
            is_gentle = settings.rl.has_forecast or settings.rl.executes
            decay = 0.05 if is_gentle else 0.7 * prior_weight(n_rows)
            options["weight_decay"] = getattr(settings.algo, "weight_decay", decay)
        return partial(_OPTIMIZERS[given.optimizer_class], **options | given.optimizer_kwargs)

    def gradient(self) -> np.ndarray:
        """Return the last step's gradient, flat."""
        if compiled := getattr(self.model, "actor_critic", None):
            return compiled.gradient
        parts = [p.grad.flatten() for p in self.model.policy.parameters() if p.grad is not None]
        return torch.cat(parts).cpu().numpy() if parts else np.empty(0)

    # The Learner protocol.

    @classmethod
    def memory(
        cls, settings: Settings, observation_size: int, budget: Budget, compiled: bool
    ) -> dict[str, float]:
        rl, layers = settings.rl, settings.layers
        n_inputs = observation_size if rl.network == "mlp" else rl.encoder_size
        network = FLOAT_BYTES * count_weights(settings, n_inputs, N_ACTIONS)
        sample = FLOAT_BYTES * (2 * observation_size + 3 * sum((*layers.pi, *layers.vf)))
        return {
            # Gradients, the optimiser's moments, target networks and the best weights are copies.
            "the networks (net_arch)": network
            * (2 * budget.n_envs if cls.capabilities.sets_n_envs else 8),
            # Each member is kept, and copied again to act and to be stored.
            "the ensemble (ensemble, net_arch)": network * 3 * (rl.ensemble - 1),
            "a batch (batch_size, n_envs)": sample * max(budget.batch_size, budget.n_envs),
        }

    @classmethod
    def check(cls, settings: Settings) -> None:
        choose_device(settings, n_inputs=1)
        if not settings.algo.policy_kwargs.optimizer_kwargs:
            return  # a process's first optimiser takes seconds of imports
        optimizer = cls.optimizer(settings)
        try:
            optimizer([torch.zeros(1)], lr=settings.algo.learning_rate)
        except (TypeError, ValueError) as error:
            raise SettingsError(
                "freqai.model_training_parameters.policy_kwargs.optimizer_kwargs does not suit "
                f"{optimizer.func.__name__}: {error}. Correct or remove that option."
            ) from error

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        """An algorithm searches those of these parameters that it has.

        They lie around the tuned defaults: a weakly regularised trial can win on the validation
        split by luck, and then lose out of sample.
        """
        space = {
            "learning_rate": log_range(1e-3, 1e-2),
            "lr_schedule": [False, True],
            "gamma": [0.9, 0.95, 0.98, 0.99],
            "batch_size": [256, 512, 1024],
            "max_grad_norm": log_range(0.3, 10.0),
            "feature_shrinkage": {"low": 0.0, "high": 0.1}
            if settings.rl.sized
            else log_range(0.1, 0.5),
            "net_arch": [[32, 32], [64, 64], [128, 128]],
            "activation_fn": ["relu", "tanh", "elu", "leaky_relu"],
        }
        if settings.rl.has_forecast:  # the agent is shown no feature that could be noise
            del space["feature_shrinkage"]
        if settings.rl.executes:
            space["feature_shrinkage"] = log_range(0.05, 0.3)
        return space

    @property
    def steps(self) -> int:
        return self.model.num_timesteps

    @property
    def n_updates(self) -> int:
        return self.model._n_updates

    def update(self) -> bool:
        if (share := cost_share(self.steps, self._warmup_steps)) != self._cost_share:
            self.model.env.env_method("scale_costs", share)
            self._cost_share = share
        try:
            goes_on = self.collect_and_train()
        except ValueError as error:
            # PyTorch has no error class for a distribution whose parameters have become NaN.
            if " of distribution " not in str(error):
                raise
            raise DivergedError.after(self.steps) from error
        self._shrink()
        return goes_on

    def agent(self) -> Agent:
        weights = {
            name: tensor.cpu().numpy().copy(order="K")
            for name, tensor in self.model.policy.state_dict().items()
        }
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise DivergedError.after(self.steps)
        kind = SchedulePolicy if self.settings.rl.executes else NetworkPolicy
        activation = self.settings.algo.policy_kwargs.activation_fn
        return Agent(
            algorithm=self.settings.rl.model_type,
            layout=self.job.layout,
            policy=kind(self._network_spec(), activation, weights),
            settings=self.settings.model_dump(mode="json", exclude_unset=True),
            for_user_env=self.job.user_env is not None,
        )

    def load_weights(self, agent: Agent) -> None:
        tensors = {name: torch.tensor(values) for name, values in agent.weights.items()}
        self.model.policy.load_state_dict(tensors)

    def state_dict(self) -> dict[str, Any]:
        return {"model": state.capture(self.model), "shrunk_updates": self._shrunk_updates}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        state.restore(self.model, saved["model"])
        self._shrunk_updates = saved["shrunk_updates"]
        self._shrink()  # format 1 was saved before that

    def write_logs(self) -> None:
        (metrics,) = self.model.env.env_method("pop_metrics", indices=0)
        if len(gradient := self.gradient()):
            metrics["gradient/rms"] = np.sqrt(np.mean(gradient**2))
            metrics["gradient/max"] = np.abs(gradient).max()
            metrics["gradient/variance"] = gradient.var()
        for name, value in metrics.items():
            self.model.logger.record(name, value)
        self.model.dump_logs()

    def finish(self) -> None:
        self.callback.on_training_end()
        limit = self.settings.rl.max_training_drawdown_pct
        lengths = [episode["l"] for episode in self.model.ep_info_buffer]
        if limit and lengths and (typical := np.median(lengths)) < _VERY_SHORT_EPISODE:
            logger.warning(
                "%s: rl_config.max_training_drawdown_pct %g ends episodes after about %d candles, "
                "too few to learn much from. Raise it or remove it.",
                *(self.job.name, limit, typical),
            )

    def close(self) -> None:
        # SB3's `locals` tie the model and its buffers into cycles, which are freed only late.
        for callback in (self.callback, *self.callback.callbacks):
            callback.locals = {}
            callback.parent = None
        if self.settings.rl.vec_env == "tensor":  # a user's callback may keep the model
            self.model.rollout_buffer = None

    def _build_model(self, setup: LearnerSetup) -> Any:
        settings, env = self.settings, setup.env
        device = choose_device(settings, spaces.flatdim(env.observation_space))
        masked = self.modules.masked if settings.rl.action_masking else ()
        policy = self.policy_arguments(spaces.flatdim(env.action_space) if masked else 0)
        arguments = self.model_arguments(setup.budget) | {"seed": self.job.seed, "device": device}
        model_class: Any = self.chosen_model_class()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            env = VecAppendMask(env) if masked else env
            model = model_class(self.policy_name, env, policy_kwargs=policy, **arguments)
        for extractor, layer in masked:
            mask_outputs(model.policy.get_submodule(extractor), model.policy.get_submodule(layer))
        return model

    def _continue_from(self, earlier: Agent) -> None:
        if reason := _incompatibility(earlier, self.agent()):
            logger.warning("%s: continual learning starts cold, because %s.", self.job.name, reason)
        else:
            self.load_weights(earlier)

    def _shrink(self) -> None:
        model = self.model
        steps = model._n_updates - self._shrunk_updates
        if hasattr(model, "n_epochs"):  # PPO counts epochs
            steps *= math.ceil(model.n_steps * model.n_envs / model.batch_size)
        elif steps < _FEWEST_GRADIENT_STEPS:
            return
        self._shrunk_updates = model._n_updates
        self._shrinkage.apply(steps, model.lr_schedule(model._current_progress_remaining))

    def _network_spec(self) -> NetworkSpec:
        rl, modules = self.settings.rl, self.modules
        layers = tuple(
            name
            for part in modules.actor
            for name, module in self.model.policy.get_submodule(part).named_modules(prefix=part)
            if isinstance(module, nn.Linear)
        )
        n_outputs = spaces.flatdim(self.model.action_space)
        spec = NetworkSpec(layers, n_outputs, modules.squashes, lstm=modules.lstm)
        if rl.network == "mlp":
            return spec
        encoder = f"{modules.extractor}.encoder"
        return spec._replace(network=rl.network, encoder=encoder, encoder_size=rl.encoder_size)


def _without_compiler(kind: Any, *arguments: Any, **options: Any) -> torch.optim.Optimizer:
    """Construct an optimiser without importing `torch.compile`, which takes over a second.

    PyTorch imports it only to exempt `add_param_group`, and compiled updates call no other method.
    """
    optimizer = kind.__new__(kind)
    optimizer.add_param_group = partial(inspect.unwrap(kind.add_param_group), optimizer)
    optimizer.__init__(*arguments, **options)
    del optimizer.add_param_group
    return optimizer


def _incompatibility(earlier: Agent, fresh: Agent) -> str | None:
    """Return the reason that `earlier`'s weights cannot replace `fresh`'s, or None if they can."""

    def network(agent: Agent) -> tuple[object, ...]:
        shapes = {name: array.shape for name, array in agent.weights.items()}
        policy = agent.policy
        return (policy.activation, policy.spec, shapes) if isinstance(policy, NetworkPolicy) else ()

    if (earlier.layout, earlier.for_user_env) != (fresh.layout, fresh.for_user_env):
        return "the observations are laid out differently"
    return None if network(earlier) == network(fresh) else "the network has changed"
