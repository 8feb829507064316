"""The simulator's rules, read from the strategy and the exchange."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from ccxt import TICK_SIZE
from freqtrade.constants import UNLIMITED_STAKE_AMOUNT, Config
from freqtrade.enums import TRADE_MODES, MarginMode, TradingMode
from freqtrade.exceptions import InvalidOrderException
from freqtrade.exchange import Exchange, timeframe_to_seconds
from freqtrade.strategy import IStrategy
from freqtrade.util import get_dry_run_wallet

from reinforge.data.candles import timestamps
from reinforge.errors import SettingsError
from reinforge.freqai.errors import PairError
from reinforge.freqai.inputs.limits import least_stake
from reinforge.settings.rl import RLSettings
from reinforge.sim.market import Rules, make_rules

logger = logging.getLogger(__name__)

_ANY_DAY = pd.Series(pd.date_range("2024-01-01", periods=24 * 60, freq="min", tz="UTC"))
_WALLET = "reinforge_wallet"  # a key of the config


def rules_for(strategy: IStrategy, pair: str, rl: RLSettings) -> Rules:
    config, exchange = strategy.config, strategy.dp._exchange
    is_futures = config.get("trading_mode") == TradingMode.FUTURES
    extras: dict[str, Any] = {"least_order": rl.dead_band}
    timeouts = config.get("unfilledtimeout", {})
    if timeouts.get("exit") is not None:
        seconds = 1 if timeouts.get("unit") == "seconds" else 60
        extras["exit_timeout_minutes"] = timeouts["exit"] * seconds / 60
    leverage, stake = rl.leverage, full_stake(config)
    if exchange and is_futures:
        try:
            leverage = _leverage(exchange, pair, stake, rl)
            extras["liquidation"] = _liquidation(exchange, pair, stake, leverage)
        except InvalidOrderException as error:
            raise PairError(
                f"The exchange has no leverage tier for {pair} at a stake of {stake:g}: {error}."
            ) from error
    if exchange and rl.sized:
        extras |= _least_order(exchange, pair, stake, leverage, rl.dead_band)
    return make_rules(
        fee=_fee(strategy, pair),
        stoploss=strategy.stoploss,
        trailing_stop=strategy.trailing_stop,
        trailing_stop_positive=strategy.trailing_stop_positive,
        trailing_stop_positive_offset=strategy.trailing_stop_positive_offset,
        trailing_only_offset_is_reached=strategy.trailing_only_offset_is_reached,
        can_short=strategy.can_short and is_futures,
        candle_minutes=timeframe_to_seconds(config["timeframe"]) / 60,
        minimal_roi=strategy.minimal_roi,
        use_exit_signal=strategy.use_exit_signal,
        exit_profit_only=strategy.exit_profit_only,
        exit_profit_offset=strategy.exit_profit_offset,
        ignore_roi_if_entry_signal=strategy.ignore_roi_if_entry_signal,
        leverage=rl.leverage if rl.pooled else leverage,  # a pool has one for all its pairs
        slippage=rl.slippage,
        sized=rl.sized,
        execution_candles=rl.order_candles,
        cooldown_candles=int(cooldowns(strategy, _ANY_DAY).max()) if strategy.protections else 0,
        **extras,
    )


def warn_of_another_fee(strategy: IStrategy, pair: str) -> None:
    """The backtester charges every pair the first pair's fee."""
    first_pair = strategy.dp.current_whitelist()[0]
    if (charged := _fee(strategy, first_pair)) != (own := _fee(strategy, pair)):
        logger.warning(
            "%s trains at its own fee of %g, but freqtrade's backtester charges it %s's %g. "
            "Backtest it alone to see its real result.",
            *(pair, own, first_pair, charged),
        )


def active_protections(strategy: IStrategy) -> list[dict[str, Any]]:
    """A bot always has the strategy's, and a backtest only with --enable-protections."""
    config = strategy.config
    is_on = config.get("runmode") in TRADE_MODES or config.get("enable_protections")
    return list(strategy.protections) if is_on else []


def cooldowns(strategy: IStrategy, dates: pd.Series) -> np.ndarray:
    """Return for how many closes CooldownPeriod locks the pair after an exit in each candle."""
    seconds, locked = timeframe_to_seconds(strategy.config["timeframe"]), np.zeros(len(dates))
    for protection in active_protections(strategy):
        if protection["method"] != "CooldownPeriod":
            continue
        if "stop_duration_candles" in protection:
            duration: Any = seconds * int(protection["stop_duration_candles"])
        elif "unlock_at" in protection:
            hour, minute = map(int, protection["unlock_at"].split(":"))
            duration = (3600 * hour + 60 * minute - timestamps(dates)) % (24 * 3600)
        else:
            duration = 60 * int(protection.get("stop_duration", 60))
        locked = np.maximum(locked, duration // seconds)
    return locked


def exchange_tick(strategy: IStrategy, pair: str) -> float:
    exchange = strategy.dp._exchange
    if exchange is None or exchange.precision_mode_price != TICK_SIZE:
        return 0.0
    return exchange.get_precision_price(pair) or 0.0


def _fee(strategy: IStrategy, pair: str) -> float:
    if strategy.config.get("fee") is not None:
        return float(strategy.config["fee"])
    exchange: Any = strategy.dp._exchange
    if exchange is None:
        raise SettingsError(f"No exchange tells {pair}'s fee. Set fee in the config.")
    # As the backtester asks: that falls back on the exchange's usual fee where a pair has none.
    return max(exchange.get_fee(symbol=pair, taker_or_maker=kind) for kind in ("taker", "maker"))


def full_stake(config: Config) -> float:
    """Return the stake amount, or if that is unlimited, a trade's share of the starting wallet."""
    if config["stake_amount"] != UNLIMITED_STAKE_AMOUNT:
        return float(config["stake_amount"])
    wallet = config.get(_WALLET) or get_dry_run_wallet(config)
    return wallet / min(max(config.get("max_open_trades", 1), 1), 100)


def starting_wallet(config: Config, rl: RLSettings) -> float:
    """Return a backtest's. A portfolio's weights are shares of any `available_capital`."""
    return (rl.portfolio and config.get("available_capital")) or get_dry_run_wallet(config)


def note_real_wallet(strategy: IStrategy) -> None:
    """Have `full_stake` count with it, since `dry_run_wallet` says nothing of a live bot's."""
    config = strategy.config
    if strategy.wallets and not config["dry_run"]:
        share = 1 if "available_capital" in config else config["tradable_balance_ratio"]
        wallet = max(strategy.wallets.get_starting_balance() / share, 0)
        config[_WALLET] = float(f"{wallet:.2g}")  # so that a restart finds the same rules


def _leverage(exchange: Exchange, pair: str, stake: float, rl: RLSettings) -> float:
    most = exchange.get_max_leverage(pair, stake)
    if rl.leverage > most and not rl.cap_leverage:
        raise PairError(
            f"freqai.rl_config.leverage is {rl.leverage:g}, and the exchange allows {most:g} for "
            f"{pair} at this stake. Lower it, or set cap_leverage to trade the pair at its limit."
        )
    return min(rl.leverage, float(most))


def _liquidation(exchange: Exchange, pair: str, stake: float, leverage: float) -> list[float]:
    """Return a long's and a short's liquidation price, as multiples of the entry price."""
    if exchange.margin_mode != MarginMode.ISOLATED:
        return [0.0, 0.0]
    terms = {"amount": stake * leverage, "stake_amount": stake, "wallet_balance": stake}
    prices = [
        exchange.dry_run_liquidation_price(
            pair, 1.0, is_short, leverage=leverage, open_trades=[], **terms
        )
        for is_short in (False, True)
    ]
    buffer = exchange.liquidation_buffer
    return [0.0 if price is None else max(price + (1 - price) * buffer, 0.0) for price in prices]


def _least_order(
    exchange: Exchange, pair: str, stake: float, leverage: float, dead_band: float
) -> dict[str, float]:
    """The exchange limits both an order's cost and its amount. freqtrade adds a reserve to each."""
    by_cost, by_amount = least_stake(exchange, pair, leverage)
    return {"least_order": max(dead_band, by_cost / stake), "least_amount": by_amount / stake}
