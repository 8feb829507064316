"""A dataset from a user's own config and strategy, with no exchange."""

import logging
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.data.dataset import Dataset
from reinforge.data.lookahead import Findings, LookaheadCheck
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.freqai.backtest.backtest import read_backtest_pair
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.freqai.inputs.feature_check import check_features
from reinforge.freqai.inputs.rules import starting_wallet
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.offline.backtest import offline_backtest
from reinforge.offline.config import data_directory, offline_config, with_stored_pairs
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
    the training period before it. It checks the strategy for look-ahead, contacts no exchange, and
    writes nothing to `user_dir`.
    """
    given = read_config(
        [Path(file) for file in ([config] if isinstance(config, str | PathLike) else config)]
    )
    home = user_directory(given, Path(user_dir) if user_dir else None)
    folder = Path(datadir) if datadir else data_directory(given, home)
    settings = with_stored_pairs(offline_config(given, home, strategy, freqaimodel), folder)
    with offline_backtest(settings, folder, timerange) as adapter:
        pairs, check = read_pairs(adapter), LookaheadCheck()
        for data in pairs:
            check_features(adapter.strategy, data, check=check)
        wallet, slots = (
            starting_wallet(adapter.strategy.config, adapter.settings.rl),
            adapter.strategy.max_open_trades,
        )
    findings = partial(Findings, *check.findings)
    return Dataset(
        pairs, timerange, findings, wallet, int(slots) if 0 < slots < len(pairs) else None
    )


def read_pairs(adapter: Adapter) -> list[PairData]:
    """Read the whitelist's pairs and the pool's. One without usable candles is left out."""
    whitelist, pairs, failures = adapter.strategy.dp.current_whitelist(), [], []
    for pair in sorted({*whitelist, *pool_members(whitelist, adapter.settings)}):
        try:
            pairs.append(read_pair(adapter, pair))
        except DataError as error:
            failures.append(f"{pair}: {error}")
    if not pairs:
        raise DataError(failures[0])
    for failure in failures:
        logger.warning("Left out %s", failure)
    return pairs


def read_pair(adapter: Adapter, pair: str) -> PairData:
    return read_backtest_pair(adapter, FreqaiDataKitchen(adapter.strategy.config, False, pair)).data
