"""`reinforge replay`: the real bot over past candles, as fast as it can go."""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ccxt
import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.constants import DRY_RUN_WALLET
from freqtrade.enums import CandleType
from freqtrade.exceptions import FreqtradeException
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.main import main as freqtrade
from freqtrade.persistence import Trade
from sqlalchemy.orm import close_all_sessions

from reinforge.bot.retraining import THREAD_NAME
from reinforge.data.candles import date_of
from reinforge.errors import DataError, ReinforgeError, SettingsError
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.offline.binance.api import Binance
from reinforge.offline.binance.audit import Audit, audit
from reinforge.offline.binance.faults import Script, draw_faults, read_script
from reinforge.offline.binance.ledger import read_ledger
from reinforge.offline.clock import Schedule, skipping_clock
from reinforge.offline.config import all_pairs, offline_config, without_freqtrade_variables
from reinforge.offline.exchange import is_futures, loopback_exchange, without_limits
from reinforge.offline.feed import MOVES_IN_A_CANDLE, CandleSource, Feed
from reinforge.offline.pairlists import listed_pairs, offline_pairlists
from reinforge.offline.replay_folder import ReplayFolder
from reinforge.offline.sources import generated_candles, stored_candles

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
    lenient: bool = False,
    faults: Path | None = None,
    fault_seed: int | None = None,
    loops: int = MOVES_IN_A_CANDLE,
) -> int:
    given = read_config(config)
    if given.get("dry_run") is not True:
        raise SettingsError('A replay is only for a dry run. Set "dry_run": true in the config.')
    if lenient and (faults or fault_seed is not None):
        raise SettingsError("A lenient exchange has no faults. Leave out --lenient.")
    first, stop = _bounds(timerange)
    home = user_directory(given, userdir)
    settings = offline_config(given, home, strategy, freqaimodel)
    candle = timeframe_to_seconds(settings["timeframe"])
    if not 1 <= loops <= candle:
        raise SettingsError(f"--loops must be from 1 to {candle}, the seconds of a candle.")
    if with_rpc:
        settings |= {key: given[key] for key in ("webhook", "api_server") if key in given}
    settings["internals"] = {"heartbeat_interval": 0}
    settings["pairlists"] = offline_pairlists(given.get("pairlists", []))
    whitelist = settings["exchange"]["pair_whitelist"] = listed_pairs(settings, datadir)
    pairs = all_pairs(settings)
    feed = Feed(_source(settings, pairs, datadir, first, stop), pairs, settings["timeframe"])
    script = read_script(faults, pairs) if faults else Script()
    if fault_seed is not None:
        correlated = settings["freqai"]["feature_parameters"].get("include_corr_pairlist", [])
        drawn = draw_faults(fault_seed, whitelist, correlated, first, stop, candle)
        script = script.model_copy(update={"faults": (*script.faults, *drawn)})

    with ExitStack() as stack:
        path = (keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        folder, schedule = ReplayFolder(path, lenient), Schedule(candle, loops)
        start = _start(folder, models_folder(given, home), whitelist, first, stop, candle)
        binance = None

        def after_loop() -> float:
            was_busy = binance is not None and binance.end_loop()
            wake = schedule.next_loop(time.time(), was_busy)
            wake = binance.next_fill(wake) if binance else wake
            folder.note_loop(wake if wake < stop else time.time())
            return wake

        linger = (lambda seconds: None) if no_wait else _wait_for_training
        skip_to = stack.enter_context(skipping_clock(start + 1, stop, after_loop, linger))
        if lenient:
            serve = without_limits(pairs, feed.endpoints(), feed.has_ended)
        else:
            _show_faults(script, path)
            binance = Binance(feed, pairs, script, path, *_funds(settings, pairs), skip_to)
            serve = binance.serve
        exchange = stack.enter_context(loopback_exchange(pairs, serve))
        folder.save_config(_connected(settings, exchange, folder, lenient))
        stack.enter_context(without_freqtrade_variables())
        stack.callback(_close_database)
        try:
            freqtrade(["trade", "--config", str(folder.config), "--userdir", str(path)])
        except SystemExit as ended:
            if ended.code != _INTERRUPTED or time.time() < stop:
                return int(ended.code or 2)  # freqtrade gives 0 for a config that it refuses
        folder.note_end(stop)
        _print_trades()
        if not lenient:
            _print_audit(audit(read_ledger(path)))
    return 0


def _start(
    folder: ReplayFolder, models: Path, pairs: list[str], first: int, stop: int, candle: int
) -> float:
    """Furnish the folder, and return the moment at which the bot starts."""
    reached = folder.reached()
    if reached >= stop:
        raise ReinforgeError(
            f"The replay in {folder.path} has reached {date_of(int(reached)):%F %R}. "
            "Give a --timerange that ends later, or give --keep a new folder."
        )
    if reached > first:
        print(f"The replay goes on from {date_of(int(reached)):%F %T}.", flush=True)
    trained_up_to = folder.copy_models(models, pairs, max(first, reached))
    # As in a backtest, a model first decides on the candle that follows its training period.
    return max(first, reached or trained_up_to + candle)


def _funds(
    config: dict[str, Any], pairs: list[str]
) -> tuple[dict[str, float], tuple[float, float]]:
    """Return the account's deposits, and the taker's and the maker's fee."""
    wallet = config.get("dry_run_wallet", DRY_RUN_WALLET)
    deposits = wallet if isinstance(wallet, dict) else {config["stake_currency"]: wallet}
    if (fee := config.get("fee")) is not None:
        return deposits, (fee, fee)
    usual = ccxt.binance().fees
    rates = (usual["linear"] if is_futures(pairs) else usual)["trading"]
    return deposits, (rates["taker"], rates["maker"])


def _connected(
    config: dict[str, Any], exchange: dict[str, Any], folder: ReplayFolder, lenient: bool
) -> dict[str, Any]:
    """Return the bot's config. Of the user's `exchange`, only the lists of pairs are kept."""
    lists = {key: config["exchange"].get(key, []) for key in ("pair_whitelist", "pair_blacklist")}
    if lenient:  # its markets hardly change, and each reload would read every leverage tier
        exchange = exchange | {"markets_refresh_interval": 10**9}
    else:
        exchange = exchange | {"api_key": "replay", "secret": "replay"}
        if (fee := config.get("fee")) is not None:  # freqtrade reads it only in a dry run
            rates = {"trading": {"taker": fee, "maker": fee}}
            exchange["ccxt_config"] = exchange["ccxt_config"] | {"fees": rates | {"linear": rates}}
    database = f"sqlite:///{folder.database}"
    return config | {"exchange": exchange | lists, "db_url": database, "dry_run": lenient}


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


def _close_database() -> None:
    """freqtrade leaves it open, and Windows removes no folder with an open file."""
    if session := getattr(Trade, "session", None):
        engine = session.get_bind()
        close_all_sessions()
        engine.dispose()


def _wait_for_training(seconds: float) -> None:
    """A training takes as long on the replay's clock as it really does."""
    end = time.time() + seconds
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join(max(end - time.time(), 0))


def _print_trades() -> None:
    trades = Trade.get_trades_proxy()
    for trade in trades:
        end = "still open"
        if trade.close_date:
            end = f"to {trade.close_date:%F %R} {trade.close_profit:+.2%} {trade.exit_reason}"
        print(f"{trade.pair} {trade.trade_direction} {trade.open_date:%F %R} {end}")
    profit = sum(trade.close_profit_abs or 0 for trade in trades)
    print(f"The replay made {len(trades)} trades. The closed ones netted {profit:+.2f}.")


def _show_faults(script: Script, folder: Path) -> None:
    if script.faults:
        (folder / "faults.json").write_text(script.model_dump_json(indent=2, exclude_defaults=True))
    for fault in script.faults:
        period = [f"{date:%F %T}" if date else "" for date in (fault.start, fault.end)]
        words = [fault.kind, fault.pair, "/".join(fault.requests)]
        words += [period[0] and f"from {period[0]}", period[1] and f"to {period[1]}"]
        print("Fault:", *filter(None, words), flush=True)


def _print_audit(seen: Audit) -> None:
    print(f"The exchange took {seen.orders} orders, and refused {len(seen.refusals)}.")
    reasons = Counter((event["pair"], event["message"]) for event in seen.refusals)
    for (pair, message), count in reasons.most_common():
        print(f"  {count} of {pair}: {message}")
    for event in seen.forced_closes:
        date = date_of(event["time"] // 1000)
        print(f"It closed {event['pair']} by {event['event']} at {date:%F %R}.")
    if seen.faults:
        counts = (f"{count} {kind}" for kind, count in seen.faults.most_common())
        print(f"Requests that met a fault: {', '.join(counts)}.")
    if seen.unprotected:
        loops = len({moment for moment, _ in seen.unprotected})
        print(
            f"In {loops} of {seen.loops} loops, a position had been without a stop on the "
            "exchange for more than one loop."
        )
