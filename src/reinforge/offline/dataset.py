"""A dataset from a user's own config and strategy, with no exchange."""

import json
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from freqtrade.commands.optimize_commands import setup_optimize_configuration
from freqtrade.enums import RunMode
from freqtrade.exceptions import FreqtradeException
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.optimize.backtesting import Backtesting

from reinforge.data.dataset import Dataset
from reinforge.data.pair import PairData
from reinforge.errors import DataError, ReinforgeError
from reinforge.freqai.adapter import Adapter
from reinforge.freqai.backtest import read_backtest_pair
from reinforge.freqai.config_files import read_config, user_directory
from reinforge.freqai.model import adapter_of
from reinforge.offline.config import all_pairs, offline_config, without_freqtrade_variables
from reinforge.offline.exchange import loopback_exchange
from reinforge.walkforward.walk import pool_members

logger = logging.getLogger(__name__)

_Path = str | PathLike[str]


def load_dataset(
    config: _Path | Sequence[_Path],
    timerange: str,
    *,
    strategy: str | None = None,
    freqaimodel: str | None = None,
    user_dir: _Path | None = None,
    datadir: _Path | None = None,
) -> Dataset:
    """Return the candles, features and rules that `freqtrade backtesting` would work with.

    The arguments are that command's. `timerange` is the period to trade, and the dataset also has
    the training period before it. It contacts no exchange, and writes nothing to `user_dir`.
    """
    given = read_config(
        [Path(file) for file in ([config] if isinstance(config, str | PathLike) else config)]
    )
    home = user_directory(given, Path(user_dir) if user_dir else None)
    folder = Path(datadir) if datadir else data_directory(given, home)
    with offline_backtest(
        offline_config(given, home, strategy, freqaimodel), folder, timerange
    ) as adapter:
        return Dataset(read_pairs(adapter), timerange)


def data_directory(config: dict[str, Any], user_dir: Path) -> Path:
    """Return where freqtrade would look for candles."""
    return Path(config.get("datadir", user_dir / "data" / config["exchange"]["name"].lower()))


@contextmanager
def offline_backtest(config: dict[str, Any], datadir: Path, timerange: str) -> Iterator[Adapter]:
    """Start a backtest's strategy and model, in a temporary user directory, and run nothing yet."""
    config["freqai"].get("rl_config", {}).pop("freeze_model", None)  # nothing is stored
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        exchange = stack.enter_context(loopback_exchange(all_pairs(config)))
        exchange["pair_whitelist"] = config["exchange"]["pair_whitelist"]
        (path := Path(folder, "config.json")).write_text(
            json.dumps(config | {"exchange": exchange})
        )
        arguments = {
            "config": [str(path)],
            "user_data_dir": folder,
            "datadir": str(datadir),
            "timerange": timerange,
        }
        stack.enter_context(without_freqtrade_variables())
        stack.callback(Backtesting.cleanup)
        try:
            backtesting = Backtesting(setup_optimize_configuration(arguments, RunMode.BACKTEST))
            stack.enter_context(closing(backtesting.exchange))
            backtesting._set_strategy(backtesting.strategylist[0])
            yield adapter_of(backtesting.strategy)
        except FreqtradeException as error:
            raise ReinforgeError(str(error)) from error


def read_pairs(adapter: Adapter) -> list[PairData]:
    """Read the whitelist's pairs and the pool's. One without usable candles is left out."""
    whitelist, pairs, failures = adapter.strategy.dp.current_whitelist(), [], []
    for pair in sorted({*whitelist, *pool_members(whitelist, adapter.settings)}):
        try:
            pairs.append(
                read_backtest_pair(
                    adapter, FreqaiDataKitchen(adapter.strategy.config, False, pair)
                ).data
            )
        except DataError as error:
            failures.append(f"{pair}: {error}")
    if not pairs:
        raise DataError(failures[0])
    for failure in failures:
        logger.warning("Left out %s", failure)
    return pairs
