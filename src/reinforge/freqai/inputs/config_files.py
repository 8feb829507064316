"""Reading configs with freqtrade's own loader, without contacting anything."""

import codecs
import re
from collections.abc import Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import rapidjson
from freqtrade.config_schema.config_schema import CONF_SCHEMA, SCHEMA_MINIMAL_REQUIRED
from freqtrade.configuration.config_validation import FreqtradeValidator
from freqtrade.configuration.environment_vars import environment_vars_to_dict
from freqtrade.configuration.load_config import CONFIG_PARSE_MODE, load_from_files
from freqtrade.exceptions import FreqtradeException
from freqtrade.misc import deep_merge_dicts
from jsonschema import Draft4Validator, ValidationError
from jsonschema.exceptions import best_match

from reinforge.errors import SettingsError


def read_config(files: Sequence[Path]) -> dict[str, Any]:
    """Return it merged, with the `FREQTRADE__` variables, and without freqtrade's defaults."""
    try:
        config = deep_merge_dicts(environment_vars_to_dict(), load_from_files([*map(str, files)]))
    except (FreqtradeException, UnicodeDecodeError) as error:
        raise SettingsError(_unreadable(files, set()) or str(error)) from error
    except (AttributeError, TypeError) as error:  # freqtrade merges before it checks
        raise SettingsError(
            f"{', '.join(map(str, files))} cannot be merged into a config: {error}. Each file "
            "must be one JSON object, in braces, and a section must be an object in every file."
        ) from error
    if mistakes := _schema_mistakes(config):
        raise SettingsError("freqtrade refuses this config:\n  " + "\n  ".join(mistakes))
    if not config.get("freqai", {}).get("enabled"):
        raise SettingsError('The config needs a "freqai" section with "enabled": true.')
    others = config["freqai"].get("feature_parameters", {}).get("include_timeframes", [])
    for timeframe in filter(None, [config.get("timeframe"), *others]):
        check_timeframe(timeframe)
    return config


def check_timeframe(timeframe: str) -> None:
    if not re.fullmatch(r"[1-9]\d*[smhdwMy]", str(timeframe)):
        raise SettingsError(f"{timeframe!r} is not a timeframe. Write it like 5m, 1h or 1d.")


def is_pattern(entry: str) -> bool:
    """Whether an entry of a pair list is a regular expression."""
    return not re.fullmatch(r"[\w/:\s-]*", entry)


def user_directory(config: dict[str, Any], given: Path | None) -> Path:
    """Return where freqtrade would look."""
    return (given or Path(config.get("user_data_dir", "user_data"))).resolve()


def _schema_mistakes(config: dict[str, Any]) -> list[str]:
    """List each mistake with its own key. freqtrade shows only one."""
    schema = CONF_SCHEMA | {"required": SCHEMA_MINIMAL_REQUIRED}
    # freqtrade's command line would supply these.
    supplied = {"dry_run": True, "dataformat_ohlcv": "feather", "dataformat_trades": "feather"}
    config = supplied | deepcopy(config)
    # freqtrade's validator adds defaults, and crashes on a section that is no object.
    errors: list[ValidationError] = [
        error for error in Draft4Validator(schema).iter_errors(config) if error.validator == "type"
    ]
    if not any(error.validator_value == "object" for error in errors):
        errors = list(FreqtradeValidator(schema).iter_errors(config))
    return sorted(
        f"{'.'.join(map(str, error.absolute_path)) or 'the config'}: {best_match([error]).message}"
        for error in errors
    )


def _unreadable(files: Iterable[Path], seen: set[Path]) -> str | None:
    """Say which file is no JSON, and where. freqtrade names neither the file nor the line."""
    for file in files:
        if not file.is_file() or file.resolve() in seen:
            continue
        seen.add(file.resolve())
        content = file.read_bytes()
        if content.startswith(codecs.BOM_UTF8):
            return (
                f"{file} begins with a byte-order mark, which freqtrade cannot read. "
                'Save it as "UTF-8" and not "UTF-8 with BOM".'
            )
        try:
            body = rapidjson.loads(file.read_text(), parse_mode=CONFIG_PARSE_MODE)
        except UnicodeDecodeError as error:
            return (
                f"{file} cannot be read as {error.encoding}: {error.reason} at byte {error.start}. "
                "Save it as UTF-8, and set PYTHONUTF8=1 if your system uses another encoding."
            )
        except rapidjson.JSONDecodeError as error:
            place, _, reason = str(error).partition(": ")
            offset = int(place.rpartition(" ")[2])
            line = 1 + file.read_text().encode()[:offset].count(b"\n")
            return f"{file} is not valid JSON in line {line}: {reason}"
        added = body.get("add_config_files", []) if isinstance(body, dict) else []
        if cause := _unreadable((file.parent / name for name in added), seen):
            return cause
    return None
