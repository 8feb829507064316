"""The user's own config, made safe for a run that stays on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest import mock

from freqtrade.enums import RunMode
from freqtrade.exceptions import FreqtradeException
from freqtrade.resolvers import StrategyResolver

from reinforge.errors import SettingsError
from reinforge.freqai.config_files import check_timeframe
from reinforge.offline.command import clean_environment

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
    config = {key: value for key, value in given.items() if key not in _LEFT_OUT}
    config["strategy"] = strategy or config.get("strategy", "ReinforgeStrategy")
    config["freqaimodel"] = freqaimodel or config.get("freqaimodel", "Reinforge")
    config.setdefault("strategy_path", str(home / "strategies"))
    config.setdefault("freqaimodel_path", str(home / "freqaimodels"))
    if "timeframe" not in config:
        try:
            placed = deepcopy(config) | {"user_data_dir": home, "runmode": RunMode.OTHER}
            config["timeframe"] = StrategyResolver.load_strategy(placed).timeframe
        except FreqtradeException as error:
            raise SettingsError(str(error)) from error
        check_timeframe(config["timeframe"])
    return config | {"initial_state": "running", "pairlists": [{"method": "StaticPairList"}]}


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
