"""The part of a model's recipe that comes from freqtrade's config and the user's classes."""

import inspect
from collections.abc import Mapping
from typing import Any

from freqtrade.constants import UNLIMITED_STAKE_AMOUNT
from freqtrade.strategy import IStrategy

from reinforge.freqai.inputs.config import own_keys
from reinforge.freqai.model_class import ModelSource, own_classes
from reinforge.models.fingerprint import code_digest
from reinforge.models.recipe import FEATURE_CODE, MODEL_CODE, Recipe


def recipe_of(
    config: Mapping[str, Any],
    written: Mapping[str, Any],
    source: ModelSource,
    strategy: IStrategy,
    has_user_env: bool,
) -> Recipe:
    """`written` is the `freqai` section. A user's own key counts if the model's code names it."""
    ingredients = {
        key: value
        for key, value in own_keys(config).items()
        if (word := key.rpartition(".")[2]) in source.quoted and word != "rl_config_optuna"
    }
    if has_user_env and config["stake_amount"] == UNLIMITED_STAKE_AMOUNT:
        ingredients["stake_amount"] = UNLIMITED_STAKE_AMOUNT  # its profit then compounds
    ingredients[MODEL_CODE] = source.digests
    ingredients[FEATURE_CODE] = _code_digests(
        strategy, "feature_engineering_", "set_freqai_targets"
    )
    ingredients["the strategy's conditions"] = _code_digests(strategy, "populate_")
    return Recipe.of(written).adding(ingredients)


def _code_digests(strategy: IStrategy, *prefixes: str) -> list[str]:
    """Digest the strategy's own methods as they were loaded. What they call is not followed."""
    return [
        code_digest(inspect.unwrap(function).__code__)
        for ancestor in own_classes(type(strategy))
        for name, function in vars(ancestor).items()
        if name.startswith(prefixes) and inspect.isfunction(function)
    ]
