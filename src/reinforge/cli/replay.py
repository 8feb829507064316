"""`reinforge replay`: a dry run of the real bot over past candles, as fast as it can go."""

import json
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.enums import CandleType
from freqtrade.exceptions import FreqtradeException
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.main import main as freqtrade
from freqtrade.persistence import Trade
from sqlalchemy.orm import close_all_sessions

from reinforge.bot.retraining import THREAD_NAME
from reinforge.errors import DataError, ReinforgeError, SettingsError
from reinforge.freqai.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.offline.clock import skipping_clock
from reinforge.offline.config import all_pairs, offline_config, without_freqtrade_variables
from reinforge.offline.exchange import is_futures, loopback_exchange
from reinforge.offline.feed import MOVES_IN_A_CANDLE, CandleSource, Feed
from reinforge.offline.pairlists import listed_pairs, offline_pairlists
from reinforge.offline.sources import generated_candles, stored_candles
from reinforge.records.training import TrainingRecord, record_path
from reinforge.walkforward.model import POOLED
from reinforge.walkforward.store import stored_models

_INTERRUPTED = 130
_GENERATED_LEAD = 2000  # candles before the first training period, for indicators


def replay(
    config: Sequence[Path],
    userdir: Path | None,
    strategy: str | None,
    freqaimodel: str | None,
    timerange: str,
    datadir: Path | None,
    keep: Path | None,
    no_wait: bool,
    with_rpc: bool = False,
) -> int:
    given = read_config(config)
    if given.get("dry_run") is not True:
        raise SettingsError('A replay is only for a dry run. Set "dry_run": true in the config.')
    start, stop = _bounds(timerange)
    home = user_directory(given, userdir)
    settings = offline_config(given, home, strategy, freqaimodel)
    if with_rpc:
        settings |= {key: given[key] for key in ("webhook", "api_server") if key in given}
    pause = timeframe_to_seconds(settings["timeframe"]) // MOVES_IN_A_CANDLE
    settings["internals"] = {"process_throttle_secs": pause, "heartbeat_interval": 0}
    settings["pairlists"] = offline_pairlists(given.get("pairlists", []))
    blacklist = settings["exchange"].get("pair_blacklist", [])
    whitelist = settings["exchange"]["pair_whitelist"] = listed_pairs(settings, datadir)
    pairs = all_pairs(settings)
    feed = Feed(_source(settings, pairs, datadir, start, stop), pairs, settings["timeframe"])

    with ExitStack() as stack:
        folder = (keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        _furnish(folder, models_folder(given, home), whitelist, start)
        exchange = stack.enter_context(loopback_exchange(pairs, feed.endpoints()))
        settings["exchange"] = exchange | {"pair_whitelist": whitelist, "pair_blacklist": blacklist}
        settings["db_url"] = f"sqlite:///{folder / 'trades.sqlite'}"
        (folder / "replay.json").write_text(json.dumps(settings, indent=4))
        stack.enter_context(without_freqtrade_variables())
        stack.callback(_close_database)
        linger = (lambda seconds: None) if no_wait else _wait_for_training
        stack.enter_context(skipping_clock(start + 1, stop, linger))
        try:
            freqtrade(["trade", "--config", str(folder / "replay.json"), "--userdir", str(folder)])
        except SystemExit as ended:
            if ended.code != _INTERRUPTED or time.time() < stop:
                return int(ended.code or 2)  # freqtrade gives 0 for a config that it refuses
        _print_trades()
    return 0


def _bounds(timerange: str) -> tuple[int, int]:
    try:
        parsed = TimeRange.parse_timerange(timerange)
    except FreqtradeException as error:
        raise ReinforgeError(f"{error}. Write it like 20240301-20240305.") from error
    if not 0 < parsed.startts < parsed.stopts:
        raise ReinforgeError("Give --timerange both ends, like 20240301-20240305.")
    return parsed.startts, parsed.stopts


def _source(
    config: dict[str, Any], pairs: list[str], datadir: Path | None, start: int, stop: int
) -> CandleSource:
    timeframes = {
        config["timeframe"],
        *config["freqai"]["feature_parameters"]["include_timeframes"],
    }
    first, last = (pd.Timestamp(moment, unit="s", tz="UTC") for moment in (start, stop))
    kind = CandleType.FUTURES if is_futures(pairs) else CandleType.SPOT
    if datadir is None:
        print("These candles are SYNTHETIC. For real ones, give --datadir.", flush=True)
        lead = pd.Timedelta(
            days=config["freqai"]["train_period_days"],
            seconds=_GENERATED_LEAD * max(map(timeframe_to_seconds, timeframes)),
        )
        # From the start of a year, so that a replay that is continued meets the same candles.
        origin = (first - lead).normalize().replace(month=1, day=1)
        return generated_candles(origin, last, config["timeframe"])

    source = stored_candles(datadir, config.get("dataformat_ohlcv", "feather"))
    shortfalls = {}
    for pair in pairs:
        for timeframe in timeframes:
            dates = source(pair, timeframe, kind)["date"]
            end = dates.iloc[-1] + pd.Timedelta(seconds=timeframe_to_seconds(timeframe))
            if not (dates.iloc[0] < first and last <= end):
                shortfalls[pair] = f"{pair} has {timeframe} candles from {dates.iloc[0]} to {end}."
        if kind == CandleType.FUTURES:
            source(pair, "1h", CandleType.MARK)
            source(pair, "1h", CandleType.FUNDING_RATE)
    if set(config["exchange"]["pair_whitelist"]) <= set(shortfalls):
        raise DataError(f"{next(iter(shortfalls.values()))} Give a --timerange within them.")
    for shortfall in shortfalls.values():
        print(f"{shortfall} It trades only within them.", flush=True)
    return source


def _furnish(folder: Path, models: Path, pairs: Sequence[str], start: int) -> None:
    """A pair that has no model in the folder gets the one that it would have had at `start`."""
    if not (folder / "replay.json").exists() and folder.exists() and any(folder.iterdir()):
        raise ReinforgeError(f"{folder} holds other files. Give --keep a new folder.")
    own = folder / "models" / models.name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "replay.json").touch()  # first, so that the folder is known after a kill
    for name in [*pairs, POOLED]:
        earlier = [files for files in stored_models(models, name) if files.train_end <= start]
        if earlier and not any(files.train_end <= start for files in stored_models(own, name)):
            shutil.rmtree(copy := own / "copying", ignore_errors=True)  # a kill may have left it
            shutil.copytree(earlier[0].folder, copy)
            if record := TrainingRecord.load(record_path(models, name, earlier[0].train_end)):
                unused = record.model_copy(update={"out_of_sample": None})
                unused.save(record_path(own, name, record.window))  # the alarm's expectation
            copy.rename(own / earlier[0].folder.name)


def _close_database() -> None:
    """freqtrade leaves it open, and Windows removes no folder with an open file."""
    if session := getattr(Trade, "session", None):
        engine = session.get_bind()
        close_all_sessions()
        engine.dispose()


def _wait_for_training(seconds: float) -> None:
    """A training takes as long on the replay's clock as it really does."""
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join(seconds)


def _print_trades() -> None:
    trades = Trade.get_trades_proxy()
    for trade in trades:
        end = "still open"
        if trade.close_date:
            end = f"to {trade.close_date:%F %R} {trade.close_profit:+.2%} {trade.exit_reason}"
        print(f"{trade.pair} {trade.trade_direction} {trade.open_date:%F %R} {end}")
    profit = sum(trade.close_profit_abs or 0 for trade in trades)
    print(f"The replay made {len(trades)} trades. The closed ones netted {profit:+.2f}.")
