"""Telling what the user wrote from what freqtrade added."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from freqtrade.config_schema import CONF_SCHEMA
from freqtrade.freqai.RL.BaseReinforcementLearningModel import SB3_CONTRIB_MODELS, SB3_MODELS

from reinforge.errors import SettingsError
from reinforge.settings.root import Settings

_PRIVATE = {
    "api_server",
    "coingecko",
    "db_url",
    "discord",
    "exchange",
    "external_message_consumer",
    "log_config",
    "original_config",
    "pairlists",
    "telegram",
    "webhook",
}


def written_section(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `freqai` section without the defaults that freqtrade's schema put into it.

    Several of those are the opposite of ours. A value that a subclass changed counts as written.
    """
    original = config.get("original_config", config).get("freqai", {})
    schema: Any = CONF_SCHEMA
    return _without_defaults(config["freqai"], original, schema["definitions"]["freqai"])


def check_periods(freqai: Mapping[str, Any]) -> None:
    """Refuse what freqtrade's schema lets through, and freqtrade then crashes on."""
    if not freqai.get("train_period_days"):
        raise SettingsError("freqai.train_period_days is 0 or not set. Give each training's days.")
    if not freqai["feature_parameters"].get("indicator_periods_candles"):
        raise SettingsError(
            "freqai.feature_parameters.indicator_periods_candles is empty or not set, and "
            "freqtrade needs at least one period. Write it like [14]."
        )


def own_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of the config and of its `freqai` section that freqtrade does not know."""
    original = config.get("original_config", config)
    schema: Any = CONF_SCHEMA
    outer = original.keys() - schema["properties"].keys()
    inner = config["freqai"].keys() - schema["definitions"]["freqai"]["properties"].keys()
    return {key: original[key] for key in outer} | {
        f"freqai.{key}": config["freqai"][key] for key in inner
    }


def environment_config(config: Mapping[str, Any], quoted: Collection[str]) -> dict[str, Any]:
    """Return what a `MyRLEnv` gets of the config. It may travel to other machines.

    No section that can hold a secret goes, nor any key of the user's own that is not `quoted` in
    the model's code.
    """
    unread = {key for key in own_keys(config) if key not in quoted}
    kept = {key: value for key, value in config.items() if key not in _PRIVATE | unread}
    exchange = {key: config["exchange"].get(key) for key in ("name", "pair_whitelist")}
    return deepcopy(kept | {"exchange": exchange})


def _without_defaults(
    section: Mapping[str, Any], original: Mapping[str, Any], schema: Mapping[str, Any]
) -> dict[str, Any]:
    written = {}
    for key, value in section.items():
        rule = schema.get("properties", {}).get(key, {})
        if isinstance(value, Mapping):
            written[key] = _without_defaults(value, original.get(key) or {}, rule)
        elif key in original or "default" not in rule or value != rule["default"]:
            written[key] = value
    return written


@contextmanager
def base_class_config(freqai: dict[str, Any], settings: Settings) -> Iterator[None]:
    """Supply what freqtrade's RL base class insists on. It knows only some of our algorithms."""
    rl_config = freqai.setdefault("rl_config", {})
    rl_config.setdefault("model_reward_parameters", {})
    before = dict(rl_config)
    is_known = settings.rl.model_type in (*SB3_MODELS, *SB3_CONTRIB_MODELS)
    rl_config["model_type"] = settings.rl.model_type if is_known else "PPO"
    rl_config |= {"cpu_count": settings.rl.cpu_count, "policy_type": settings.rl.policy_type}
    # It would turn PCA off. Here an agent that goes on learning keeps its components.
    is_continual, freqai["continual_learning"] = freqai.get("continual_learning", False), False
    try:
        yield
    finally:
        freqai["continual_learning"] = is_continual
        rl_config.clear()
        rl_config |= before
