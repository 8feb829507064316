"""The user's own config, made safe for a run that stays on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest import mock

from freqtrade.enums import CandleType, RunMode
from freqtrade.exceptions import FreqtradeException
from freqtrade.resolvers import StrategyResolver

from reinforge.errors import SettingsError
from reinforge.freqai.inputs.config_files import check_timeframe, is_pattern
from reinforge.offline.command import clean_environment
from reinforge.offline.pairlists import listed_pairs

EXAMPLE_STRATEGY, EXAMPLE_MODEL = "ReinforgeStrategy", "Reinforge"

# Each would reach beyond the rehearsal: another machine, or the real bot's port, log or data.
_LEFT_OUT = {
    "add_config_files",
    "api_server",
    "config_files",
    "datadir",
    "discord",
    "external_message_consumer",
    "fiat_display_currency",
    "log_config",
    "logfile",
    "telegram",
    "webhook",
}


def offline_config(
    given: dict[str, Any], home: Path, strategy: str | None, freqaimodel: str | None
) -> dict[str, Any]:
    """Return the user's config for a run that touches nothing of the real bot's."""
    config = deepcopy({key: value for key, value in given.items() if key not in _LEFT_OUT})
    config["strategy"] = strategy or config.get("strategy", EXAMPLE_STRATEGY)
    config["freqaimodel"] = freqaimodel or config.get("freqaimodel", EXAMPLE_MODEL)
    for kind in ("strategy", "freqaimodel"):  # the run has a user directory of its own
        if folder := class_folder(config, home, kind, config[kind]):
            config[f"{kind}_path"] = str(folder)
    if "timeframe" not in config:
        try:
            placed = deepcopy(config) | {"user_data_dir": home, "runmode": RunMode.OTHER}
            # freqtrade's own loader adds it, and `@informative` reads it.
            placed["candle_type_def"] = CandleType.get_default(config.get("trading_mode") or "spot")
            config["timeframe"] = getattr(StrategyResolver.load_strategy(placed), "timeframe", None)
        except (FreqtradeException, ImportError) as error:
            raise SettingsError(str(error)) from error
        if not config["timeframe"]:
            raise SettingsError("Neither the config nor the strategy has a timeframe. Set one.")
        check_timeframe(config["timeframe"])
    return config | {"initial_state": "running", "pairlists": [{"method": "StaticPairList"}]}


def class_folder(config: dict[str, Any], home: Path, kind: str, name: str) -> Path | None:
    """Return the folder in which freqtrade would find the "strategy" or "freqaimodel" `name`."""
    usual = home / ("strategies" if kind == "strategy" else "freqaimodels")
    is_recursive = kind == "strategy" and config.get("recursive_strategy_search")
    files = [*Path(config[f"{kind}_path"]).glob("*.py")] if f"{kind}_path" in config else []
    files += sorted(usual.glob("**/*.py" if is_recursive else "*.py"))
    statement = f"class {name}(".encode()
    return next(
        (file.parent for file in files if file.is_file() and statement in file.read_bytes()), None
    )


def data_directory(config: dict[str, Any], user_dir: Path) -> Path:
    """Return where freqtrade would look for candles."""
    return Path(config.get("datadir", user_dir / "data" / config["exchange"]["name"].lower()))


def with_stored_pairs(config: dict[str, Any], datadir: Path) -> dict[str, Any]:
    """Return the config with each pattern of its whitelist replaced by the pairs in `datadir`."""
    if not any(map(is_pattern, config["exchange"].get("pair_whitelist", []))):
        return config
    pairs = listed_pairs(config, datadir)
    return config | {"exchange": config["exchange"] | {"pair_whitelist": pairs}}


def all_pairs(config: dict[str, Any]) -> list[str]:
    correlated = config["freqai"]["feature_parameters"].get("include_corr_pairlist", [])
    if not (whitelist := config["exchange"].get("pair_whitelist")):
        raise SettingsError("exchange.pair_whitelist is empty. List the pairs by name.")
    pool = config["freqai"].get("rl_config", {}).get("pool_pairs")
    return list(dict.fromkeys([*whitelist, *correlated, *(pool if isinstance(pool, list) else ())]))


@contextmanager
def without_freqtrade_variables() -> Iterator[None]:
    """They are merged into the config already, and would outrank what keeps it offline."""
    with mock.patch.dict(os.environ, clean_environment(), clear=True):
        yield
