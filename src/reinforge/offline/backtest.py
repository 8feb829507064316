"""A user's strategy and model, started as a backtest starts them, with no exchange."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from freqtrade.commands.arguments import NO_CONF_ALLOWED
from freqtrade.commands.optimize_commands import setup_optimize_configuration
from freqtrade.enums import CandleType, RunMode
from freqtrade.exceptions import FreqtradeException
from freqtrade.exchange import Exchange
from freqtrade.optimize.backtesting import Backtesting
from freqtrade.resolvers import ExchangeResolver

from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.frames import add_targets
from reinforge.freqai.model import adapter_of
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.learners.job import Job
from reinforge.models.training_data import TrainingRequest, prepare
from reinforge.offline.config import all_pairs
from reinforge.offline.exchange import is_futures, loopback_exchange
from reinforge.offline.sources import stored_candles
from reinforge.walkforward.windows import buffered, train_seconds

_NO_NEW_HANDLERS = {"version": 1, "incremental": True, "formatters": {}, "handlers": {}, "root": {}}


@contextmanager
def offline_backtest(config: dict[str, Any], datadir: Path, timerange: str) -> Iterator[Adapter]:
    """Start a backtest's strategy and model, in a temporary user directory, and run nothing yet."""
    with offline_backtesting(config, datadir, timerange) as backtesting:
        yield adapter_of(backtesting.strategy)


@contextmanager
def offline_backtesting(
    config: dict[str, Any],
    datadir: Path,
    timerange: str,
    set_up: Callable[[Exchange], None] = lambda exchange: None,
) -> Iterator[Backtesting]:
    """As `offline_backtest`, for the backtester itself. `set_up` may first change its markets."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        exchange = stack.enter_context(loopback_exchange(all_pairs(config)))
        for key in ("pair_whitelist", "pair_blacklist"):
            exchange[key] = config["exchange"].get(key, [])
        stack.callback(Backtesting.cleanup)
        try:
            loaded = _loaded(config | {"exchange": exchange}, folder, datadir, timerange)
            loaded["exchange"] |= exchange  # whatever the loader merged in, nothing else is asked
            client = ExchangeResolver.load_exchange(loaded, load_leverage_tiers=True)
            set_up(stack.enter_context(closing(client)))
            backtesting = Backtesting(loaded, client)
            backtesting._set_strategy(backtesting.strategylist[0])
            yield backtesting
        except (FreqtradeException, ImportError) as error:  # the latter for a strategy it refuses
            raise ReinforgeError(str(error)) from error


def last_stored_day(config: dict[str, Any], datadir: Path) -> datetime:
    """Return the start of the last whole day that every pair has candles of."""
    pairs = all_pairs(config)
    source = stored_candles(datadir, config.get("dataformat_ohlcv", "feather"))
    kind = CandleType.FUTURES if is_futures(pairs) else CandleType.SPOT
    last = min(source(pair, config["timeframe"], kind)["date"].iloc[-1] for pair in pairs)
    return last.floor("D") - timedelta(days=1)


def first_job(adapter: Adapter, data: PairData, start: datetime) -> Job:
    """Return the job that a backtest from `start` would train the pair on."""
    settings, user_code, end = adapter.settings, adapter.trainer.user_code, int(start.timestamp())
    data = replace(data, frame=add_targets(adapter.strategy, data.frame, data.pair))
    period = buffered(end - train_seconds(settings), end, settings, data.rules.candle_minutes)
    request = TrainingRequest(data.pair, [data.take(data.rows_between(*period))], end)
    return prepare(request, settings, user_code).job(settings, user_code)


def _loaded(config: dict[str, Any], folder: Path, datadir: Path, timerange: str) -> dict[str, Any]:
    """Return the config as `freqtrade backtesting` completes it. The caller's logging is kept."""
    (path := folder / "config.json").write_text(
        json.dumps(config | {"log_config": _NO_NEW_HANDLERS})
    )
    arguments = {
        # For these commands it skips the FREQTRADE__ variables, which are merged in already.
        "command": NO_CONF_ALLOWED[0],
        "config": [str(path)],
        "user_data_dir": str(folder),
        "datadir": str(datadir),
        "timerange": timerange,
        "backtest_cache": "none",
    }
    with _logging_kept():
        return setup_optimize_configuration(arguments, RunMode.BACKTEST)


@contextmanager
def _logging_kept() -> Iterator[None]:
    """freqtrade's loader would turn on its own handler and levels, for a notebook too."""
    loggers = [logging.root, logging.getLogger("freqtrade")]
    handlers, levels = logging.root.handlers[:], [each.level for each in loggers]
    try:
        yield
    finally:
        logging.root.handlers[:] = handlers
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)
