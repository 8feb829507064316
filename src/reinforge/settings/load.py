"""From freqtrade's config to settings."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from itertools import takewhile
from typing import Any

from pydantic import ValidationError

from reinforge.errors import SettingsError
from reinforge.settings.capabilities import Algorithms
from reinforge.settings.conflicts import (
    conflicts,
    freqai_conflicts,
    negative_penalties,
    user_env_conflicts,
    user_reward_conflicts,
)
from reinforge.settings.notices import ignored_freqai_keys
from reinforge.settings.rl import BOOK_ACTORS, PLANNER, asks_for_portfolio
from reinforge.settings.root import Settings
from reinforge.settings.spelling import check_keys, dotted, written_at

logger = logging.getLogger(__name__)


def parse_settings(
    freqai: Mapping[str, Any],
    algorithms: Algorithms,
    user_env: bool = False,
    user_reward: bool = False,
    user_learner: bool = False,
) -> Settings:
    """Validate the `freqai` section as the user wrote it, reporting every mistake at once."""
    rl = written_at(freqai, ("rl_config",))
    if asks_for_portfolio(rl) and "model_type" not in rl:
        freqai = {**freqai, "rl_config": {**rl, "model_type": PLANNER}}
    errors, warnings = check_keys(freqai, algorithms)
    for warning in [*warnings, *ignored_freqai_keys(freqai)]:
        logger.warning(warning)
    errors += freqai_conflicts(freqai)
    try:
        settings = Settings.model_validate(freqai, context=algorithms)
    except ValidationError as invalid:
        raise _refusal([*errors, *_explain(invalid)]) from None
    if not (user_env or user_reward or user_learner) and _suits_a_forecast(settings):
        settings = with_values(settings, {("rl_config", "reward"): "forecast"}, algorithms)
    capabilities = algorithms[settings.rl.model_type]
    errors += conflicts(settings, capabilities)
    errors += user_env_conflicts(settings, capabilities) if user_env else []
    errors += user_reward_conflicts(settings, user_learner) if user_reward else []
    errors += [] if user_env or user_reward else negative_penalties(settings)
    if errors:
        raise _refusal(errors)
    return settings


def with_values(
    settings: Settings, values: Mapping[tuple[str, ...], Any], algorithms: Algorithms
) -> Settings:
    """A copy with new values at these paths below `freqai`."""
    written = deepcopy(settings.model_dump(exclude_unset=True))
    for path, value in values.items():
        section = written
        for key in path[:-1]:
            section = section.setdefault(key, {})
        section[path[-1]] = value
    try:
        return Settings.model_validate(written, context=algorithms)
    except ValidationError as invalid:
        raise _refusal(_explain(invalid)) from None


def _suits_a_forecast(settings: Settings) -> bool:
    """Whether `forecast` is the default reward. Stored settings that name none still mean `pnl`."""
    rl, searched = settings.rl, settings.search.search_space
    chosen = rl.is_set("reward") or "reward" in searched or settings.reward == "shaped"
    # Such networks are chosen to read the features of earlier candles, which a forecast hides.
    reads_sequences = rl.network != "mlp" or rl.model_type == "RecurrentPPO"
    if rl.portfolio:
        return rl.model_type in BOOK_ACTORS and not chosen
    return not (chosen or reads_sequences or rl.executes or rl.has_forecast)


def _refusal(errors: list[str]) -> SettingsError:
    return SettingsError("Reinforge cannot use this config:\n  " + "\n  ".join(errors))


def _explain(invalid: ValidationError) -> list[str]:
    """Return one line for each key. pydantic has one for each type that a key may take."""
    lines: dict[str, str] = {}
    for error in invalid.errors():
        key = dotted(takewhile(_is_key, error["loc"]))
        message = error["msg"].removeprefix("Value error, ")
        lines.setdefault(key, f"{key} is {_shown(error['input'])}. {message}.")
    return list(lines.values())


def _is_key(part: object) -> bool:
    return not (isinstance(part, str) and (part in ("bool", "int", "float") or "[" in part))


def _shown(value: Any) -> str:
    return "a URL, which may hold a password" if "://" in repr(value) else repr(value)
