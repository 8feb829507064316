"""A real freqtrade backtest of a bot's period, with the very models that the bot traded."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from freqtrade.exceptions import OperationalException
from freqtrade.exchange import Exchange, timeframe_to_seconds

from reinforge.data.candles import date_of
from reinforge.errors import DataError, ReinforgeError
from reinforge.freqai.model import adapter_of
from reinforge.models.model import POOLED
from reinforge.models.recipe import FEATURES, RULES, VERSION
from reinforge.models.store import stored_names
from reinforge.models.traded import traded_models
from reinforge.offline.backtest import offline_backtesting
from reinforge.records.markets import BotMarkets
from reinforge.records.run import Run
from reinforge.records.training import TrainingRecord, record_path
from reinforge.report.comparison import setting_differences
from reinforge.walkforward.runs import load_run
from reinforge.walkforward.walk import WindowModel
from reinforge.walkforward.windows import Window

# They are for a bot alone, and so are no reason for its backtest to differ.
_BOT_SETTINGS = {"identifier", "rl_config.freeze_model", "rl_config.slippage"}


class OwnBacktest(NamedTuple):
    run: Run
    cautions: tuple[str, ...]


def backtest_bot(
    bot: Run, root: Path, config: dict[str, Any], datadir: Path, period: tuple[int, int]
) -> OwnBacktest:
    """Backtest the `bot` of the identifier's folder `root`, and write nothing there.

    `config` is made offline. `period` has timestamps, or 0 for no limit.
    """
    seconds, cautions = timeframe_to_seconds(config["timeframe"]), []
    first, last = (int(date.timestamp()) for date in bot.gains.index[[0, -1]])
    recorded = _first_recorded(bot, root, seconds)
    if recorded > max(first, period[0]):
        cautions.append(
            "The bot's earlier models or fills are not kept, so the comparison begins later than "
            "its run."
        )
    # The first decision is at the close before the first candle, and the backtester closes its
    # trades on the candle after the last.
    start = -(-max(first, recorded, period[0]) // seconds) * seconds - seconds
    stop = min(last + seconds, period[1] or last + seconds)
    if stop - start < 2 * seconds:
        raise ReinforgeError(
            f"The bot's record runs from {date_of(first):%F %R} to {date_of(last):%F %R}, which "
            "leaves no candle to compare. Check --timerange, or let the bot run on."
        )
    markets = BotMarkets.load_or_empty(root)
    config = _as_the_bot_began(config, bot, markets, start)
    set_up = partial(_give_markets, markets)
    with offline_backtesting(config, datadir, f"{start}-{stop}", set_up) as backtesting:
        adapter = adapter_of(backtesting.strategy)
        adapter.given_models.update(_window_models(root, [*bot.candles, POOLED], start, stop))
        # It would make the strategy's model anew, without those.
        vars(backtesting)["_set_strategy"] = lambda strategy: None
        try:
            data, timerange = backtesting.load_bt_data()
            backtesting.backtest_one_strategy(backtesting.strategy, data, timerange)
        except OperationalException as error:
            if "No data" not in str(error):
                raise
            raise DataError(_download(datadir, "the bot's period and its training")) from error
        run = load_run(adapter.root, "backtest")
        if stored_names(adapter.root):
            raise ReinforgeError("The backtest trained models of its own. Please report this.")
        models = [own[-1].model for own in adapter.given_models.values() if own]
        changes = {name for model in models for name in adapter.recipe.changes_since(model.recipe)}
    changes -= {FEATURES, RULES, VERSION}  # the first two are known only with the candles
    changes |= {row.name for row in setting_differences(bot, run)} - _BOT_SETTINGS
    if changes:
        cautions.append(
            f"The config or the code is no longer the bot's, in {', '.join(sorted(changes))}. "
            "Where that changed a decision, it counts as features that differed."
        )
    return OwnBacktest(run, (*cautions, *_shortfalls(bot, run, datadir, start, stop, seconds)))


def _first_recorded(bot: Run, root: Path, seconds: int) -> int:
    """Return the timestamp of the first candle from which all fills and models are kept."""
    kept, dates = {name: traded_models(root, name) for name in (*bot.candles, POOLED)}, [0]
    if not any(kept.values()):
        raise ReinforgeError(
            f"The bot of {root.name} has kept no model that it traded with. An earlier release "
            "kept none, nor its fills. Let the bot run on this release, and compare then."
        )
    for pair, rows in bot.candles.items():
        first = min((own[0].first for own in (kept[pair], kept[POOLED]) if own), default=2**33)
        is_earlier = rows["date"] <= date_of(first)
        is_lost = rows["amount"].isna() | (is_earlier & rows["usable"])
        dates += [int(date.timestamp()) + seconds for date in rows["date"][is_lost].tail(1)]
    return max(dates)


def _as_the_bot_began(
    config: dict[str, Any], bot: Run, markets: BotMarkets, start: int
) -> dict[str, Any]:
    """Return the config with the bot's pairs, fee, and wallet at the timestamp `start`."""
    equity = bot.info.wallet * (1 + bot.gains[: date_of(start)].sum())
    if "available_capital" in config:
        funds = {"available_capital": equity, "dry_run_wallet": equity}
    else:  # an earlier release did not note what the bot may not trade
        usual = bot.info.wallet * (1 / config.get("tradable_balance_ratio", 0.99) - 1)
        funds = {"dry_run_wallet": equity + (bot.info.untradable or usual)}
    fee = {} if markets.fee is None else {"fee": markets.fee}
    exchange = config["exchange"] | {"pair_whitelist": list(bot.candles), "pair_blacklist": []}
    freqai = config["freqai"]
    freqai = freqai | {"rl_config": freqai.get("rl_config", {}) | {"freeze_model": False}}
    return fee | config | funds | {"exchange": exchange, "freqai": freqai, "dry_run": True}


def _give_markets(markets: BotMarkets, exchange: Exchange) -> None:
    for pair, own in markets.pairs.items():
        if pair in exchange.markets:
            is_alike = markets.precision_mode == exchange.precisionMode
            exchange.markets[pair] |= own.model_dump(include={"limits", "contractSize"})
            exchange.markets[pair] |= {"precision": own.precision} if is_alike else {}
            if own.leverage_tiers:
                exchange._leverage_tiers[pair] = own.leverage_tiers


def _window_models(
    root: Path, names: Sequence[str], start: int, stop: int
) -> dict[str, list[WindowModel]]:
    """Return the models of each name. One trades from its first decision to the next one's."""
    found: dict[str, list[WindowModel]] = {name: [] for name in names}
    for name in names:
        kept = traded_models(root, name)
        for index, (first, files) in enumerate(kept):
            end = kept[index + 1].first if index + 1 < len(kept) else stop
            if max(first, start) < min(end, stop):
                if (model := files.load()) is None:
                    raise ReinforgeError(f"The bot's model in {files.folder} is damaged.")
                window = Window(0, max(first, start), min(end, stop))
                record = TrainingRecord.load(record_path(root, name, model.train_end))
                found[name].append(WindowModel(window, model, record))
    return found


def _shortfalls(
    bot: Run, backtest: Run, datadir: Path, start: int, stop: int, seconds: int
) -> list[str]:
    """Say which pairs' stored candles do not cover what the bot traded."""
    first, last = date_of(start + seconds), date_of(stop)
    short = []
    for pair, rows in bot.candles.items():
        dates = rows["date"][rows["date"].between(first, last, inclusive="left")]
        stored = backtest.candles[pair]["date"] if pair in backtest.candles else []
        if (~dates.isin(stored)).any():
            short.append(pair)
    return [_download(datadir, f"all of the period for {', '.join(short)}")] if short else []


def _download(datadir: Path, what: str) -> str:
    return (
        f"The candles in {datadir} do not cover {what}. Get them with `freqtrade download-data`, "
        "from train_period_days before the bot began."
    )
