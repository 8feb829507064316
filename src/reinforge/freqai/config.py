"""Telling what the user wrote from what freqtrade added."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from freqtrade.config_schema import CONF_SCHEMA
from freqtrade.freqai.RL.BaseReinforcementLearningModel import SB3_CONTRIB_MODELS, SB3_MODELS

from reinforge.settings.root import Settings


def written_section(config: Mapping[str, Any]) -> dict[str, Any]:
    """The `freqai` section without the defaults that freqtrade's schema put into it.

    Several of those are the opposite of ours. A value that a subclass changed counts as written.
    """
    original = config.get("original_config", config).get("freqai", {})
    schema: Any = CONF_SCHEMA
    return _without_defaults(config["freqai"], original, schema["definitions"]["freqai"])


def own_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the config and of its `freqai` section that freqtrade does not know."""
    original = config.get("original_config", config)
    schema: Any = CONF_SCHEMA
    outer = original.keys() - schema["properties"].keys()
    inner = config["freqai"].keys() - schema["definitions"]["freqai"]["properties"].keys()
    return {key: original[key] for key in outer} | {
        f"freqai.{key}": config["freqai"][key] for key in inner
    }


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
def fit_for_base_class(freqai: dict[str, Any], settings: Settings) -> Iterator[None]:
    """Supply what freqtrade's RL base class insists on. It knows only some of our algorithms."""
    rl_config = freqai.setdefault("rl_config", {})
    rl_config.setdefault("model_reward_parameters", {})
    before = dict(rl_config)
    is_known = settings.rl.model_type in (*SB3_MODELS, *SB3_CONTRIB_MODELS)
    rl_config["model_type"] = settings.rl.model_type if is_known else "PPO"
    rl_config |= {"cpu_count": settings.rl.cpu_count, "policy_type": settings.rl.policy_type}
    try:
        yield
    finally:
        rl_config.clear()
        rl_config |= before
