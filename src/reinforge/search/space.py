"""A search space: from the config to Optuna's distributions, and from a sample to settings."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import reduce
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from reinforge.errors import SettingsError
from reinforge.learners.budget import Budget
from reinforge.learners.registry import algorithms, learner_for
from reinforge.settings.forecast import ForecastSettings
from reinforge.settings.load import with_values
from reinforge.settings.root import Settings
from reinforge.settings.spelling import sections

_KEY = "freqai.rl_config_optuna.search_space"
_TRAINING, _RL = ("model_training_parameters",), ("rl_config",)
_NOT_LEARNING = {"seed", "verbose", "device", "gpu_memory_fraction", "policy_kwargs"}
# The rest of `rl_config` sets the observations and the budget, which all trials must share.
_OPEN_IN_RL_CONFIG = (
    "action_masking",
    "cr_schedule",
    "episode_candles",
    "feature_shrinkage",
    "lr_schedule",
    "max_trade_duration_candles",
    "max_training_drawdown_pct",
    "n_envs",
    "randomize_starting_position",
    "reward",
    "reward_scale",
    "rollout_steps",
)
_FEWEST_ROLLOUTS = 8


@dataclass(frozen=True)
class SearchSpace:
    """`params` are as Optuna stores them, and `values` as the config would have them."""

    settings: Settings  # as configured, with the values that `search_space` fixes
    distributions: Mapping[str, BaseDistribution]

    @classmethod
    def of(cls, settings: Settings) -> "SearchSpace":
        distributions, fixed = {}, {}
        for name, entry in (_default_space(settings) | settings.search.search_space).items():
            try:
                if distribution := _distribution(settings, name, entry):
                    distributions[name] = distribution
                else:
                    fixed[name] = entry
                    _apply(settings, {name: entry})
            except (SettingsError, TypeError, ValueError) as error:
                raise SettingsError(f"{_KEY}.{name} is {json.dumps(entry)}. {error}") from error
        return cls(_apply(settings, fixed), distributions)

    def within(self, budget: Budget) -> "SearchSpace":
        """Return the space without the rollouts that would leave too few updates."""
        longest = budget.total_steps // _FEWEST_ROLLOUTS
        limits = learner_for(self.settings).search_limits(self.settings, longest)
        narrowed = {
            name: _at_most(distribution, limits[name]) if name in limits else distribution
            for name, distribution in self.distributions.items()
        }
        return replace(self, distributions={name: d for name, d in narrowed.items() if d})

    def configured(self, budget: Budget) -> dict[str, Any]:
        """Return the configured settings as params, as far as the space holds them."""
        written = self.settings.model_dump()
        values: dict[str, Any] = {
            name: reduce(dict.__getitem__, path, written)
            for name, path in _paths(self.settings).items()
        }
        layers = self.settings.layers
        values["net_arch"] = list(layers.pi) if layers.pi == layers.vf else layers.model_dump()
        values["rollout_steps"] = budget.n_envs * budget.n_steps
        values["n_steps"] = values.get("n_steps") or budget.n_steps
        return self.params(values)

    def params(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `values` that lie in the space, as Optuna stores them."""
        stored = {name: _encode(value) for name, value in values.items()}
        return {
            name: stored[name]
            for name, distribution in self.distributions.items()
            if name in stored and _holds(distribution, stored[name])
        }

    def values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _decode(param) for name, param in params.items()}

    def settings_for(self, values: Mapping[str, Any]) -> Settings:
        return _apply(self.settings, values)


def _paths(settings: Settings) -> dict[str, tuple[str, ...]]:
    reward = settings.rl.model_reward_parameters
    names = {
        _RL: _OPEN_IN_RL_CONFIG,
        (*_RL, "model_reward_parameters"): reward.model_dump(),
        (*_RL, "forecast"): ForecastSettings.model_fields if settings.rl.has_forecast else (),
        _TRAINING: type(settings.algo).model_fields.keys() - _NOT_LEARNING,
        (*_TRAINING, "policy_kwargs"): type(settings.algo.policy_kwargs).model_fields,
    }
    return {name: (*section, name) for section, keys in names.items() for name in keys}


def _apply(settings: Settings, values: Mapping[str, Any]) -> Settings:
    paths = _paths(settings)
    for name in values.keys() - paths.keys():
        nearest = get_close_matches(name, paths, n=1, cutoff=0)[0]
        raise SettingsError(
            f"It is not a parameter that trials may differ in. The nearest is {nearest}. "
            "A parameter of your own must also stand in rl_config.model_reward_parameters."
        )
    # Named, so that giving a value to a parameter of another reward does not choose that reward.
    changes: dict[tuple[str, ...], Any] = {paths["reward"]: settings.reward}
    values = {**learner_for(settings).implied_by(settings, values), **values}
    changes |= {paths[name]: value for name, value in values.items()}
    changed = with_values(settings, changes, algorithms())
    if changed.rl.has_forecast != settings.rl.has_forecast:
        raise SettingsError(
            'The reward "forecast" is validated on other rows than the rest, so their trials do '
            "not compare. Choose it in rl_config.reward."
        )
    return changed


def _default_space(settings: Settings) -> dict[str, Any]:
    known = {name for each in sections(type(settings.algo)).values() for name in each.model_fields}
    space = learner_for(settings).search_space(settings)
    return {name: entry for name, entry in space.items() if name in known}


def _distribution(settings: Settings, name: str, entry: Any) -> BaseDistribution | None:
    """Return the entry's distribution, or None if it fixes the value."""
    if isinstance(entry, dict) and entry.keys() & {"low", "high"}:
        if not {"low", "high"} <= entry.keys() <= {"low", "high", "log", "step"}:
            raise ValueError('A range has "low" and "high", and may have "log" or "step".')
        path = _paths(settings).get(name, ())
        low, high = (
            reduce(getattr, path, _apply(settings, {name: entry[end]})) for end in ("low", "high")
        )
        is_whole = isinstance(low, int) and isinstance(high, int)
        bounds: dict[str, Any] = entry | {"low": low, "high": high}
        return IntDistribution(**bounds) if is_whole else FloatDistribution(**bounds)
    if not isinstance(entry, list):
        return None
    if name in ("net_arch", "horizons") and all(isinstance(width, int) for width in entry):
        return None
    for choice in entry:
        _apply(settings, {name: choice})
    return CategoricalDistribution([_encode(choice) for choice in entry])


def _at_most(distribution: Any, limit: int) -> BaseDistribution | None:
    if isinstance(distribution, CategoricalDistribution):
        choices: Any = distribution.choices
        kept = [choice for choice in choices if (choice or 0) <= limit]
        return CategoricalDistribution(kept) if kept else None
    if distribution.low > limit:
        return None
    high = min(distribution.high, limit - (limit - distribution.low) % distribution.step)
    return IntDistribution(distribution.low, high, distribution.log, distribution.step)


def _holds(distribution: Any, param: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return param in distribution.choices
    if not (isinstance(param, int | float) and distribution.low <= param <= distribution.high):
        return False
    steps = (param - distribution.low) / distribution.step if distribution.step else 0
    return abs(steps - round(steps)) < 1e-8


def _encode(value: Any) -> Any:
    """Optuna stores only scalars."""
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def _decode(param: Any) -> Any:
    return json.loads(param) if isinstance(param, str) and param[:1] in ("[", "{") else param
