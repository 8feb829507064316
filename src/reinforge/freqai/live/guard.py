"""What stands between a strategy's signals and the exchange, in a running bot.

It wraps methods of the bot's own strategy and exchange objects, so it serves any strategy.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ccxt
import pandas as pd
from freqtrade.enums import ExitCheckTuple, ExitType, TradingMode
from freqtrade.exceptions import DependencyException, InvalidOrderException
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.persistence import Trade
from freqtrade.strategy import IStrategy

from reinforge.bot.refusals import OrderKind, Refusals
from reinforge.freqai.internals import is_forced
from reinforge.freqai.limits import is_large_enough, is_trading
from reinforge.freqai.live.manual import ManualOrders
from reinforge.freqai.strategy import NO_MODEL_EXIT
from reinforge.settings.rl import RLSettings

logger = logging.getLogger(__name__)

_STOPS = ExitType.STOP_LOSS, ExitType.TRAILING_STOP_LOSS, ExitType.LIQUIDATION


class OrderGuard:
    def __init__(self, strategy: IStrategy, rl: RLSettings, notify: Callable[[str], None]) -> None:
        assert strategy.dp._exchange is not None
        self._exchange, self._is_sized, self._notify = strategy.dp._exchange, rl.sized, notify
        self._is_spot = strategy.config["trading_mode"] == TradingMode.SPOT
        seconds = timeframe_to_seconds(strategy.config["timeframe"])
        self._refusals = Refusals(seconds)
        self._manual = ManualOrders(rl.manual_hold_candles * seconds)
        self._current: set[str] = set()
        self._leaving: set[str] = set()
        for owner, name, wrapper in (
            (strategy, "get_entry_signal", self._entry_signal),
            (strategy, "get_exit_signal", self._exit_signal),
            (strategy, "should_exit", self._exits),
            (strategy, "_adjust_trade_position_internal", self._adjustment),
            (self._exchange, "create_order", self._create_order),
        ):
            vars(owner)[name] = partial(wrapper, getattr(owner, name))

    def begin_loop(self, current: set[str], leaving: set[str]) -> None:
        """Only the `current` pairs' signals are of the latest candle. The trades of the `leaving`
        pairs are to be closed."""
        self._current, self._leaving = current, leaving
        self._refusals.begin_loop()
        self._manual.release_closed_trades()

    def stop(self) -> None:
        self._manual.save()

    def obstacle(self, pair: str, kind: OrderKind) -> str:
        """Return what keeps the agent from such an order now, or "" if nothing here does."""
        if not self._manual.allows(pair, kind):
            return "a forced order"
        return "" if self._may_send(pair, kind) else "the exchange"

    def _may_send(self, pair: str, kind: OrderKind) -> bool:
        return is_trading(self._exchange, pair) and self._refusals.allows(pair, kind, time.time())

    def _entry_signal(
        self, original: Any, pair: str, timeframe: str, dataframe: pd.DataFrame
    ) -> tuple[Any, str | None]:
        signal = original(pair, timeframe, dataframe) if pair in self._current else (None, None)
        return (None, None) if signal[0] and self.obstacle(pair, "entry") else signal

    def _exit_signal(
        self, original: Any, pair: str, *args: Any, **kwargs: Any
    ) -> tuple[bool, bool, str | None]:
        enters, exits, tag = False, False, None
        if pair in self._leaving:
            exits, tag = True, NO_MODEL_EXIT
        elif pair in self._current:
            enters, exits, tag = original(pair, *args, **kwargs)
        return enters, exits and self._manual.allows(pair, "exit"), tag

    def _exits(
        self, original: Any, trade: Trade, rate: float, *args: Any, **kwargs: Any
    ) -> list[ExitCheckTuple]:
        exits, pair = original(trade, rate, *args, **kwargs), trade.pair
        if not exits or not is_trading(self._exchange, pair):
            return []
        if self._is_spot and not is_large_enough(self._exchange, pair, trade.amount, rate):
            if self._refusals.allows(pair, "exit", time.time()):
                self._refused(pair, "exit", "The trade is worth less than the least order.")
            return []
        return [each for each in exits if each.exit_type in _STOPS or self._may_send(pair, "exit")]

    def _adjustment(self, original: Any, trade: Trade, **kwargs: Any) -> tuple[float | None, str]:
        (change, tag), pair = original(trade=trade, **kwargs), trade.pair
        if not change:
            return None, ""
        kind: OrderKind = "entry" if change > 0 else "reduction"
        if self._is_sized and not (pair in self._current and self._manual.allows(pair, kind)):
            return None, ""
        return (change, tag) if self._may_send(pair, kind) else (None, "")

    def _create_order(self, original: Any, **order: Any) -> Any:
        pair, kind = order["pair"], self._kind(order)
        if is_forced():
            placed = original(**order)
            self._manual.note(pair, kind)
            return placed
        if kind == "entry" and not is_large_enough(
            self._exchange, pair, order["amount"], order["rate"]
        ):
            cause = "Rounded down to the market's step, it is below the least order."
            self._refused(pair, kind, f"{cause} Raise stake_amount.")
            raise InvalidOrderException(cause)
        try:
            placed = original(**order)
        except DependencyException as error:
            # freqtrade calls most refusals temporary errors. ccxt tells them apart.
            if isinstance(error, InvalidOrderException) or isinstance(
                error.__cause__, ccxt.ExchangeError
            ):
                self._refused(pair, kind, str(error))
                self._exchange._last_markets_refresh = 1  # its limits or its status may be new
            else:
                self._refusals.failed(pair, kind)
            raise
        if placed.get("filled") or placed.get("status") not in ("rejected", "expired"):
            self._refusals.accepted(pair, kind)
        elif placed["status"] == "rejected":
            self._refused(pair, kind, "The exchange has rejected it.")
        else:
            self._refusals.failed(pair, kind)
        return placed

    def _kind(self, order: dict[str, Any]) -> OrderKind:
        if order["side"] == "buy" if self._is_spot else not order.get("reduceOnly"):
            return "entry"
        held = sum(each.amount for each in Trade.get_trades_proxy(pair=order["pair"], is_open=True))
        return "reduction" if order["amount"] < held else "exit"

    def _refused(self, pair: str, kind: OrderKind, cause: str) -> None:
        if self._refusals.refused(pair, kind, time.time()):
            message = f"{pair}'s {kind} cannot be placed, and is tried again later. {cause}"
            logger.warning(message)
            self._notify(message)
