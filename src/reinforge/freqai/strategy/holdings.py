"""freqtrade's wallet, trades and locks at a candle's close, as a portfolio's `Holdings`."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from freqtrade.enums import TRADE_MODES, TradingMode
from freqtrade.persistence import LocalTrade, Order, PairLocks, Trade
from freqtrade.strategy import IStrategy
from freqtrade.util import get_dry_run_wallet

from reinforge.freqai.inputs.limits import LeastOrders
from reinforge.portfolio.rebalancing import (
    LOCKED,
    NO_NEW_LONG,
    NO_NEW_SHORT,
    STAKED_SHARE,
    Holdings,
)

_LOCKS = {"long": NO_NEW_LONG, "short": NO_NEW_SHORT, "*": LOCKED}
_DUST = 1e-9  # of a trade's amount: what adding up its fills can leave


class Leg(NamedTuple):
    """A trade as some of its fills have left it. Money is in the stake currency."""

    amount: float  # negative for a short
    cost: float  # of that amount at its average entry price, with its sign
    realised: float  # the profit of its reductions, less the fees of all its fills


def leg_of(trade: LocalTrade, close: float = math.inf) -> Leg:
    """Count the orders placed before the timestamp `close`, as far as they have filled."""
    amount = cost = realised = 0.0
    side, entry_side = -1 if trade.is_short else 1, trade.entry_side
    for order in trade.orders:
        if not order.safe_filled or (close < math.inf and _placed(order) >= close):
            continue
        filled, price = order.safe_amount_after_fee, order.safe_price
        if order.ft_order_side == entry_side:
            amount, cost = amount + filled, cost + filled * price
            realised -= trade.fee_open * filled * price
        elif amount:
            released = cost * min(filled / amount, 1.0)
            realised += side * (filled * price - released) - trade.fee_close * filled * price
            amount, cost = max(amount - filled, 0.0), cost - released
    if not trade.is_open and close == math.inf:
        return Leg(0.0, 0.0, realised)
    return Leg(side * amount, side * cost, realised)


def _placed(order: Order) -> float:
    """A stop on the exchange counts from when it triggers."""
    is_stop = order.ft_order_side == "stoploss"
    return ((is_stop and order.order_filled_utc) or order.order_date_utc).timestamp()


def funding_once(
    original: Callable[..., float], *args: Any, open_date: datetime, **kwargs: Any
) -> float:
    """Wraps the exchange's `calculate_funding_fees`, for a backtest or a dry run.

    freqtrade charges a payment again after an order at the same moment. A book has such orders at
    most payments, and would earn its carry twice. Here only the amount held before them pays.
    """
    return original(*args, open_date=open_date + timedelta(milliseconds=1), **kwargs)


class Account:
    """Its arrays are in the order of `pairs`."""

    def __init__(self, strategy: IStrategy, pairs: Sequence[str]) -> None:
        exchange, wallets, config = strategy.dp._exchange, strategy.wallets, strategy.config
        assert exchange is not None and wallets is not None
        self._strategy, self._wallets = strategy, wallets
        self._currency, self._least = exchange.get_proxy_coin(), LeastOrders(exchange, pairs)
        self._places = {pair: place for place, pair in enumerate(pairs)}
        self._is_spot = config["trading_mode"] == TradingMode.SPOT
        self._is_bot = config["runmode"] in TRADE_MODES
        # None where only the exchange knows it.
        self._capital: float | None = config.get("available_capital")
        if self._capital is None and not (self._is_bot and not config["dry_run"]):
            self._capital = get_dry_run_wallet(config)
        self._legs: dict[str, tuple[tuple, Leg]] = {}

    def holdings(
        self, close: int, prices: np.ndarray, trades: Iterable[LocalTrade], restrictions: np.ndarray
    ) -> Holdings:
        """Return the account without the orders placed since the timestamp `close`.

        So a bot that restarts within the candle finds the same. `trades` are those that are open
        or have closed since. One of another pair only takes its slot and its margin.
        """
        closes = prices.tolist()  # a list's items are quicker than an array's
        amounts, worth = [0.0] * len(closes), [0.0] * len(closes)
        margins = unrealised = since_close = open_profit = open_cost = 0.0
        other_slots = 0
        for trade in trades:
            now = self._leg(trade)
            then = leg_of(trade, close) if self._is_bot else now
            since_close += now.realised - then.realised
            if trade.is_open:
                open_profit += now.realised + (trade.funding_fees or 0.0)
                open_cost += now.cost
            margins += (margin := abs(then.cost) / trade.leverage)
            if (place := self._places.get(trade.pair)) is None or math.isnan(closes[place]):
                other_slots += trade.is_open
            elif abs(then.amount) > _DUST * trade.amount:
                profit = then.amount * closes[place] - then.cost
                amounts[place], worth[place] = then.amount, margin + profit
                unrealised += profit

        if self._capital is None:
            wallet = self._wallets.get_total(self._currency) + open_cost * self._is_spot
        else:
            closed = Trade.get_total_closed_profit() if self._is_bot else LocalTrade.bt_total_profit
            wallet = self._capital + closed + open_profit
        wallet -= since_close
        most = self._strategy.max_open_trades
        slots = most - other_slots if 0 < most < math.inf else len(prices)
        return Holdings(
            np.array(amounts),
            np.array(worth),
            cash=min(STAKED_SHARE * wallet, self._stakeable()) - margins,
            equity=wallet + unrealised,
            restrictions=restrictions | self._locks(close),
            slots=max(int(slots), 0),
            least=self._least.amounts(prices),
        )

    def _leg(self, trade: LocalTrade) -> Leg:
        if self._is_bot:
            return leg_of(trade)
        # Reading the orders again would cost more than the decision.
        state = trade.id, len(trade.orders), trade.amount
        if (known := self._legs.get(trade.pair)) is None or known[0] != state:
            known = self._legs[trade.pair] = state, leg_of(trade)
        return known[1]

    def _stakeable(self) -> float:
        """Return what freqtrade lets all trades stake together."""
        wallets = self._wallets
        if self._capital is None:  # a resting order's money is free once that is cancelled
            owned = wallets.get_total(self._currency)
            owned += Trade.total_open_trades_stakes() * self._is_spot
            return owned * self._strategy.config["tradable_balance_ratio"]
        owned = wallets.get_free(self._currency) + Trade.total_open_trades_stakes()
        return min(wallets.get_total_stake_amount(), owned)

    def _locks(self, close: int) -> np.ndarray:
        bits = np.zeros(len(self._places), np.uint8)
        for lock in PairLocks.get_pair_locks(None, datetime.fromtimestamp(close, UTC)):
            if lock.pair == "*":
                bits |= _LOCKS[lock.side]
            elif lock.pair in self._places:
                bits[self._places[lock.pair]] |= _LOCKS[lock.side]
        return bits
