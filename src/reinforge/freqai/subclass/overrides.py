"""Naming, at start-up, whatever a subclass takes from freqtrade's base classes in vain."""

import inspect
import logging
from collections.abc import Iterator
from copy import deepcopy
from types import CodeType
from typing import Any

from reinforge.errors import SettingsError
from reinforge.freqai.model_class import has_own_predict, overrides, own_classes
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

# Methods of freqtrade's base classes that only its own loops call, or whose work is replaced.
NEVER_CALLED = (
    "build_ohlc_price_dataframes",
    "build_strategy_return_arrays",
    "check_if_feature_list_matches_strategy",
    "data_cleaning_predict",
    "data_cleaning_train",
    "define_label_pipeline",
    "ensure_data_exists",
    "extract_data_and_train_model",
    "get_init_model",
    "load_model_from_disk",
    "log_backtesting_progress",
    "model_exists",
    "set_full_path",
    "set_train_and_eval_environments",
    "start_scanning",
)
# What freqtrade's own `fit` and environments read from `self`, and ours read from the config.
_FOR_THE_LEARNER = (
    "MODELCLASS",
    "activate_tensorboard",
    "max_threads",
    "model_training_parameters",
    "model_type",
    "net_arch",
    "policy_type",
    "rl_config",
)
_FOR_THE_ENVIRONMENT = (
    "CONV_WIDTH",
    "continual_learning",
    "data_split_parameters",
    "reward_params",
)
_ONLY_IN_OWN_FIT = ("eval_callback", "eval_env", "tensorboard_callback", "train_env")
# Only freqtrade's own `predict` and `rl_model_predict` call these.
_ONLY_WITH_OWN_PREDICT = ("drop_ohlc_from_df", "get_state_info")
_ONLY_FOR_OUR_FIT = (
    "best_checkpoint",
    "checkpoint_minutes",
    "checkpoint_steps",
    "ensemble",
    "feature_shrinkage",
    "multiprocessing",
    "n_envs",
    "network",
    "vec_env",
)


def check_overrides(cls: type, settings: Settings) -> None:
    """Refuse a `train` that cannot work, and warn of what has no effect."""
    if replaces(cls, "train"):
        raise SettingsError(
            f"{cls.__name__}.train does not call super().train, which splits and scales the rows "
            "and builds the environments. Remove it, and put a learner of your own in fit."
        )
    used = _names_in(cls)
    uncalled = NEVER_CALLED + (() if has_own_predict(cls) else _ONLY_WITH_OWN_PREDICT)
    if ignored := [name for name in uncalled if overrides(cls, name) and name not in used]:
        logger.warning("Reinforge never calls your %s.", " or ".join(ignored))
    if replaces(cls, "fit"):
        unmet = [key for key in _ONLY_FOR_OUR_FIT if settings.rl.is_set(key)]
        unmet += ["rl_config_optuna"] * settings.search.enabled
        unmet += ["your training_callbacks"] * (
            overrides(cls, "training_callbacks") and "training_callbacks" not in used
        )
        if unmet:
            logger.warning(
                "Your fit trains a learner of its own, so Reinforge does not apply %s.",
                ", ".join(unmet),
            )
    elif unused := sorted(used.intersection(_ONLY_IN_OWN_FIT)):
        logger.warning(
            "super().fit builds its own environments and callbacks, and does not use your "
            "self.%s. Return callbacks from training_callbacks.",
            " or self.".join(unused),
        )


def checked_result(method: str, result: Any, wanted: type, cure: str) -> Any:
    """Return what one of the class's methods returned, and name the method if that is wrong."""
    if not isinstance(result, wanted):
        returned = "nothing" if result is None else f"the type {type(result).__name__}"
        raise SettingsError(f"Your {method} returned {returned}. Return {cure}.")
    return result


def replaces(cls: type, method: str) -> bool:
    """Whether the user's `method` never reaches ours."""
    for ancestor in cls.__mro__:
        if ancestor.__module__.partition(".")[0] == "reinforge":
            break
        if method in vars(ancestor) and not _reached_from(ancestor, method) & _parents(ancestor):
            return True
    return False


class ConfiguredAttributes:
    """The attributes that a subclass may set for freqtrade's `fit`, as the config made them."""

    def __init__(self, model: Any) -> None:
        own_fit = replaces(type(model), "fit")  # it reads those of the learner itself
        names = _FOR_THE_ENVIRONMENT if own_fit else (*_FOR_THE_LEARNER, *_FOR_THE_ENVIRONMENT)
        self._model = model
        self._values = {name: deepcopy(getattr(model, name)) for name in names}

    def warn_of_changes(self) -> None:
        """Name each changed one once."""
        changed = [
            name
            for name, value in self._values.items()
            if getattr(self._model, name) != value or overrides(type(self._model), name)
        ]
        for name in changed:
            del self._values[name]
        if changed:
            logger.warning(
                "Reinforge reads the config, and ignores your self.%s. Set those values in the "
                "config's freqai section.",
                ", self.".join(changed),
            )


def _names_in(cls: type) -> set[str]:
    """Return the names that the user's methods use apart from their own."""
    return {
        name
        for ancestor in own_classes(cls)
        for code in _functions(ancestor)
        for name in _names(code)
        if name != code.co_name
    }


def _reached_from(cls: type, method: str) -> set[str]:
    """Return the names that `method` uses, with those of its decorators and of its helpers."""
    members = {name: each for owner in cls.__mro__[::-1] for name, each in vars(owner).items()}
    helpers = {name for owner in own_classes(cls) for name in vars(owner)} - {
        "fit",
        "train",
        "predict",
    }
    names: set[str] = set()
    pending, seen = [members[method]], set()
    while pending:
        if inspect.isfunction(function := pending.pop()) and function not in seen:
            seen.add(function)
            names |= (own := set(_names(function.__code__)))
            pending += [members[name] for name in own & helpers]
            pending += [cell.cell_contents for cell in function.__closure__ or ()]
    return names


def _parents(cls: type) -> set[str]:
    return {"super", *(parent.__name__ for parent in cls.__mro__[1:])}


def _functions(cls: type) -> list[CodeType]:
    members = filter(inspect.isfunction, vars(cls).values())
    return [inspect.unwrap(function).__code__ for function in members]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
