"""Reading configs with freqtrade's own loader, without contacting anything."""

import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from freqtrade.configuration.config_validation import validate_config_schema
from freqtrade.configuration.environment_vars import environment_vars_to_dict
from freqtrade.configuration.load_config import load_from_files
from freqtrade.exceptions import FreqtradeException
from freqtrade.misc import deep_merge_dicts

from reinforge.errors import SettingsError


def read_config(files: Sequence[Path]) -> dict[str, Any]:
    """Merged, with the `FREQTRADE__` variables, and without freqtrade's defaults."""
    try:
        config = deep_merge_dicts(environment_vars_to_dict(), _merged(files))
        # freqtrade's command line would supply these.
        formats = {"dry_run": True, "dataformat_ohlcv": "feather", "dataformat_trades": "feather"}
        validate_config_schema(formats | deepcopy(config))
    except FreqtradeException as error:
        path = ".".join(map(str, getattr(error.__context__, "absolute_path", ())))
        raise SettingsError(f"freqtrade refuses {path or 'this config'}: {error}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(
            f"A config cannot be read as {error.encoding}: {error.reason} at byte {error.start}. "
            "Save it as UTF-8, and set PYTHONUTF8=1 if your system uses another encoding."
        ) from error
    if not config.get("freqai", {}).get("enabled"):
        raise SettingsError('The config needs a "freqai" section with "enabled": true.')
    others = config["freqai"].get("feature_parameters", {}).get("include_timeframes", [])
    for timeframe in filter(None, [config.get("timeframe"), *others]):
        check_timeframe(timeframe)
    return config


def _merged(files: Sequence[Path]) -> dict[str, Any]:
    try:
        return load_from_files([*map(str, files)])
    except (AttributeError, TypeError) as error:  # freqtrade merges before it checks
        raise SettingsError(
            f"{', '.join(map(str, files))} cannot be merged into a config: {error}. Each file "
            "must be one JSON object, in braces, and a section must be an object in every file."
        ) from error


def check_timeframe(timeframe: str) -> None:
    if not re.fullmatch(r"[1-9]\d*[smhdwMy]", str(timeframe)):
        raise SettingsError(f"{timeframe!r} is not a timeframe. Write it like 5m, 1h or 1d.")


def user_directory(config: dict[str, Any], given: Path | None) -> Path:
    """Where freqtrade would look."""
    return (given or Path(config.get("user_data_dir", "user_data"))).resolve()
