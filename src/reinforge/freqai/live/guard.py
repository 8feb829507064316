"""What stands between a strategy's signals and the exchange, in a running bot.

It wraps methods of this one bot, of its strategy and of its exchange, so it serves any strategy.
"""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import ccxt
import pandas as pd
from freqtrade.enums import ExitCheckTuple, ExitType, TradingMode
from freqtrade.exceptions import DependencyException, InvalidOrderException
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.freqtradebot import FreqtradeBot
from freqtrade.persistence import Trade
from freqtrade.strategy import IStrategy

from reinforge.bot.refusals import OrderKind, Refusals
from reinforge.freqai.inputs.limits import is_large_enough, is_trading
from reinforge.freqai.internals import find_caller, is_forced
from reinforge.freqai.live.manual import ManualOrders
from reinforge.freqai.strategy.base import NO_MODEL_EXIT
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
        self._halted: set[str] = set()
        self._without_stop: set[str] = set()
        for owner, name, wrapper in (
            (strategy, "get_entry_signal", self._entry_signal),
            (strategy, "get_exit_signal", self._exit_signal),
            (strategy, "should_exit", self._exits),
            (strategy, "_adjust_trade_position_internal", self._adjustment),
            (self._exchange, "create_order", self._create_order),
            (find_caller(FreqtradeBot), "create_stoploss_order", self._create_stop),
        ):
            vars(owner)[name] = partial(wrapper, getattr(owner, name))

    def begin_loop(self, current: set[str], leaving: set[str], halted: set[str]) -> None:
        """Only the `current` pairs' signals are of the latest candle. The trades of the `leaving`
        pairs get an exit signal, and those of the `halted` ones are closed as a backtest does."""
        self._current, self._leaving, self._halted = current, leaving, halted
        self._refusals.begin_loop()
        self._manual.release_closed_trades()

    def stop(self) -> None:
        self._manual.save()

    def obstacle(self, pair: str, kind: OrderKind) -> str:
        """Return what keeps the agent from such an order now, or "" if nothing here does."""
        if not self._manual.allows(pair, kind):
            return "a forced order"
        return "" if self._may_send(pair, kind) else "the exchange"

    def free_pairs(self, pairs: Iterable[str], kind: OrderKind) -> set[str]:
        """Return those where neither the user's own order nor a closed market prevents such one."""
        held = self._manual.held_pairs()
        trading = (pair for pair in pairs if is_trading(self._exchange, pair))
        return {pair for pair in trading if pair not in held or self._manual.allows(pair, kind)}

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
        if pair in self._halted and self._manual.allows(pair, "exit"):
            exits = [*exits, ExitCheckTuple(ExitType.FORCE_EXIT)]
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
                self._reload_markets()
            else:
                self._refusals.failed(pair, kind, time.time())
            raise
        if placed.get("filled") or placed.get("status") not in ("rejected", "expired"):
            self._refusals.accepted(pair, kind)
        elif placed["status"] == "rejected":
            self._refused(pair, kind, "The exchange has rejected it.")
        else:
            self._refusals.failed(pair, kind, time.time())
        return placed

    def _create_stop(self, original: Any, trade: Trade, stop_price: float) -> bool:
        """freqtrade tries in every loop, and answers a refusal with an exit."""
        if not is_trading(self._exchange, trade.pair):
            return False
        if original(trade=trade, stop_price=stop_price):
            self._without_stop.discard(trade.pair)
            return True
        if trade.pair not in self._without_stop:
            self._without_stop.add(trade.pair)
            self._reload_markets()
        return False

    def _reload_markets(self) -> None:
        """Have freqtrade do so in its next loop, since a pair's limits or status may be new."""
        self._exchange._last_markets_refresh = 1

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
