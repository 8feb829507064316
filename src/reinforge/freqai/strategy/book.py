"""A portfolio's decision, turned into freqtrade's signals, stakes and adjustments.

A backtest and a bot both trade through it. Each pair is to hold an amount, and gets at most one
order towards it in a candle, so that whatever is left undone is the next decision's to mend.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from freqtrade.enums import ExitType
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.persistence import LocalTrade, Order, Trade
from freqtrade.strategy import IStrategy

from reinforge.freqai.inputs.limits import is_large_enough
from reinforge.freqai.internals import is_forced
from reinforge.freqai.strategy.slices import orders_since
from reinforge.portfolio.rebalancing import (
    FROZEN,
    NO_DECREASE,
    NO_INCREASE,
    NO_NEW_LONG,
    NO_NEW_SHORT,
    NOT_LONG,
    NOT_SHORT,
    Holdings,
    Orders,
)
from reinforge.settings.rl import RLSettings
from reinforge.trading.trader import Trader

NO_SIGNALS: list[Any] = [0, 0, 0, 0, None, None]  # SIGNALS and TAGS

_DEFAULT_TAGS = (None, "", "agent_long", "agent_short", ExitType.EXIT_SIGNAL.value)
_STOPS = {
    kind.value for kind in (ExitType.STOP_LOSS, ExitType.TRAILING_STOP_LOSS, ExitType.LIQUIDATION)
}
_ROUNDING = 1e-12  # freqtrade rounds an amount down, so a float's error could cost it a step
_LONGEST_PAUSE = 6 * 3600  # in seconds


class Target(NamedTuple):
    held: float  # the signed amount at the close
    amount: float  # and the one to hold
    price: float  # at the close
    reason: str
    is_imposed: bool  # a rule closes the trade, whatever the strategy's conditions

    @property
    def opens(self) -> bool:
        return bool(self.amount) and self.amount * self.held <= 0

    @property
    def grows(self) -> bool:
        return self.opens or abs(self.amount) > abs(self.held)

    @property
    def closes(self) -> bool:
        return bool(self.held) and self.amount * self.held <= 0


class BookOrders:
    def __init__(self, strategy: IStrategy, rl: RLSettings) -> None:
        assert rl.portfolio is not None
        self._strategy, self._leverage, self._limit = strategy, rl.leverage, rl.portfolio.max_gross
        self.close = 0  # the timestamp of the present decision
        self.targets: dict[str, Target] = {}  # of the pairs that are to be ordered
        self._prices: Mapping[str, float] = {}  # of the pairs that it may trade
        self._max_gross = 0.0  # in the stake currency
        # In this candle: the pairs whose growth freqtrade was given, and those that got the order.
        self._asked: set[str] = set()
        self._placed: set[str] = set()
        self._refusals: dict[str, tuple[int, float]] = {}  # how many in a row, and the pause's end
        self._unsent: set[str] = set()  # the pairs that are to be closed, and have no exit order
        self._kept: set[str] = set()  # those that the last decision left so

    @property
    def has_asked(self) -> bool:
        return bool(self._asked or self._refusals or self._unsent)

    def note_orders(self, trades: Iterable[LocalTrade]) -> None:
        """Remember the pairs that have had an order since the close, whose trade may yet go."""
        for trade in trades:
            if self._has_grown(trade):
                self._placed.add(trade.pair)
            if trade.pair in self._unsent and (not trade.is_open or self._is_leaving(trade)):
                self._unsent.remove(trade.pair)

    def end(self, close: int) -> set[str]:
        """End the last decision at the timestamp `close`. Return the pairs that may not grow now.

        Where the exchange or a callback has refused an order, the book does without it for 1, 2,
        4... candles, and so is hedged by the other pairs. Call `note_orders` first.
        """
        seconds = timeframe_to_seconds(self._strategy.timeframe)
        for pair in self._placed:
            self._refusals.pop(pair, None)
        retried = {
            pair for pair in self._refusals.keys() & self.targets if self.targets[pair].grows
        }
        for pair in (self._asked | retried) - self._placed:
            count = self._refusals.get(pair, (0, 0.0))[0]
            self._refusals[pair] = count + 1, close + min(seconds * 2**count, _LONGEST_PAUSE)
        self.close, self.targets, self._prices = close, {}, {}
        self._asked, self._placed = set(), set()
        self._kept, self._unsent = self._unsent, set()
        return {pair for pair, (_, until) in self._refusals.items() if close < until}

    def decide(self, trader: Trader, holdings: Holdings) -> Orders:
        """Return the decision that follows `end`.

        A refused exit is asked for again while the book wants it. It is likely to be refused
        again, so the other pairs are sized as if the position stayed.
        """
        orders = trader.step(self.close, holdings)
        if not self._kept:
            return orders
        is_stuck = np.array([pair in self._kept for pair in trader.pairs])
        is_stuck &= (holdings.amounts != 0) & (orders.amounts * holdings.amounts <= 0)
        if not is_stuck.any():
            return orders
        restrictions = holdings.restrictions | is_stuck * np.uint8(FROZEN)
        hedged = trader.step(self.close, holdings._replace(restrictions=restrictions))
        assert hedged.targets.bound is not None and orders.targets.bound is not None
        hedged.amounts[is_stuck] = hedged.weights[is_stuck] = 0.0
        hedged.closed_by[is_stuck] = orders.closed_by[is_stuck]
        hedged.targets.bound[is_stuck] = orders.targets.bound[is_stuck]
        return hedged

    def begin(
        self, pairs: Sequence[str], prices: np.ndarray, holdings: Holdings, orders: Orders
    ) -> None:
        """Take up the decision that follows `end`. The arrays are in the order of `pairs`."""
        exchange = self._strategy.dp._exchange
        assert exchange is not None
        closes, self._max_gross = prices.tolist(), self._limit * holdings.equity
        self._prices = dict(zip(pairs, closes, strict=True))
        for index in (holdings.restrictions & FROZEN).nonzero()[0].tolist():
            del self._prices[pairs[index]]
            self._max_gross -= np.nan_to_num(abs(holdings.amounts[index] * closes[index]))
        for index in (orders.amounts != holdings.amounts).nonzero()[0].tolist():
            pair, amount = pairs[index], float(orders.amounts[index])
            amount = exchange.amount_to_contract_precision(pair, amount * (1 + _ROUNDING))
            self.targets[pair] = Target(
                float(holdings.amounts[index]),
                amount,
                closes[index],
                orders.reason(index),
                bool(orders.closed_by[index]),
            )
        self._unsent = {pair for pair, target in self.targets.items() if target.closes}

    def in_order(self, trades: Mapping[str, Sequence[LocalTrade]]) -> list[str]:
        """Return the pairs to be ordered, those that free cash and slots first."""

        def need(pair: str) -> tuple[bool, bool, float]:
            target = self.targets[pair]
            added = abs(target.amount) - abs(target.held) * (not target.opens)
            cash = added * target.price / self._leverage
            for trade in trades[pair] if target.opens else ():
                cash -= trade.stake_amount + target.held * (target.price - trade.open_rate)
            return target.grows, pair not in self._refusals, cash

        return sorted(self.targets, key=need)

    def signals(self, pair: str, own: Sequence[Any] | None = None, usable: bool = True) -> list:
        """Return SIGNALS and TAGS. `own` are the strategy's, if it may have conditions.

        It gives none of the agent's on a candle that is not `usable`.
        """
        _, exit_long, _, exit_short, enter_tag, exit_tag = own or NO_SIGNALS
        if (target := self.targets.get(pair)) is None:
            return [0, exit_long, 0, exit_short, None, exit_tag]
        if own is None or target.is_imposed or not usable:
            exit_long = int(exit_long or target.amount <= 0)
            exit_short = int(exit_short or target.amount >= 0)
        is_long = target.amount > 0
        enters = target.opens and not (exit_long if is_long else exit_short)
        enters = enters and (own is None or bool(own[0 if is_long else 2]))
        if target.opens and not enters:  # a refusal like any other
            self._asked.add(pair)
        return [
            int(enters and is_long),
            exit_long,
            int(enters and not is_long),
            exit_short,
            *(target.reason if tag in _DEFAULT_TAGS else tag for tag in (enter_tag, exit_tag)),
        ]

    def may_open(self, pair: str) -> bool:
        target = self.targets.get(pair)
        if target is None or not target.opens or pair in self._placed:
            return False
        return self._may_grow(pair, abs(target.amount) * target.price, self._leverage)

    def entry_stake(self, pair: str, rate: float, leverage: float) -> float:
        """Return the stake of the trade that the pair is to open at `rate`, or 0."""
        if not self.may_open(pair):
            return 0.0
        self._asked.add(pair)
        return abs(self.targets[pair].amount) * (1 + _ROUNDING) * rate / leverage

    def proposed_stake(
        self, original: Callable[..., float], pair: str, *args: Any, **kw: Any
    ) -> float:
        """Wraps the wallet's `get_trade_stake_amount`, since `stake_amount` is not the book's."""
        if (target := self.targets.get(pair)) is None or is_forced():
            return original(pair, *args, **kw)
        return abs(target.amount) * target.price / self._leverage

    def change(self, trade: LocalTrade) -> float:
        """Return the amount that is to be added to the trade now, or if negative, taken off."""
        if (target := self.targets.get(trade.pair)) is None:
            return 0.0
        wanted = -target.amount if trade.is_short else target.amount
        if wanted <= 0 or trade.has_open_orders or orders_since(trade, self.close):
            return 0.0  # closing is left to the exit signal
        change = wanted - trade.amount
        if abs(change) <= 10 * _ROUNDING * wanted:
            return 0.0
        if change > 0 and not self._may_grow(trade.pair, change * target.price, trade.leverage):
            return 0.0
        return change + np.sign(change) * _ROUNDING * max(wanted, trade.amount)

    def adjustment(
        self, trade: LocalTrade, entry_rate: float, exit_rate: float
    ) -> tuple[float | None, str]:
        """Return `adjust_trade_position`'s stake and tag. A reduction's stake is at cost."""
        exchange, pair, change = self._strategy.dp._exchange, trade.pair, self.change(trade)
        assert exchange is not None
        rate = entry_rate if change > 0 else exit_rate
        if not (change and is_large_enough(exchange, pair, abs(change), rate)):
            return None, ""
        if change < 0:
            return change * trade.stake_amount / trade.amount, self.targets[pair].reason
        self._asked.add(pair)
        return change * rate / trade.leverage, self.targets[pair].reason

    def is_outdated(self, trade: LocalTrade, order: Order) -> bool:
        """Whether an open order rests from an earlier decision, which the present one replaces."""
        return (
            trade.pair in self._prices
            and order.order_date_utc.timestamp() < self.close
            and order.ft_order_tag not in _STOPS
        )

    def _has_grown(self, trade: LocalTrade) -> bool:
        entry_side = trade.entry_side
        for order in reversed(trade.orders):
            if order.ft_order_side == entry_side:
                return order.order_date_utc.timestamp() >= self.close
        return False

    def _is_leaving(self, trade: LocalTrade) -> bool:
        return any(order.side == trade.exit_side for order in orders_since(trade, self.close))

    def _may_grow(self, pair: str, value: float, leverage: float) -> bool:
        """Whether an order of this `value` may be sent, or has to wait for the other pairs'."""
        trades = {trade.pair: trade for trade in Trade.get_trades_proxy(is_open=True)}
        if pair not in self._refusals:  # or else it would be the hedge of a leg that never comes
            for other in self._refusals.keys() & self.targets.keys() - self._placed:
                is_placed = other in trades and self._has_grown(trades[other])
                if self.targets[other].grows and not is_placed:
                    return False
        if not any(self._is_to_shrink(trade) for trade in trades.values()):
            return True
        gross = sum(
            (trade.amount + _resting_entries(trade)) * self._prices.get(name, 0.0)
            for name, trade in trades.items()
        )
        assert self._strategy.wallets is not None
        cash = self._strategy.wallets.get_available_stake_amount()
        return gross + value <= self._max_gross and value / leverage <= cash

    def _is_to_shrink(self, trade: LocalTrade) -> bool:
        if (target := self.targets.get(trade.pair)) is None:
            return False
        wanted = -target.amount if trade.is_short else target.amount
        return trade.amount > max(wanted, 0.0) * (1 + 1e-6)


def _resting_entries(trade: LocalTrade) -> float:
    return sum(each.safe_amount for each in trade.open_orders if each.side == trade.entry_side)


def conditions_of(flags: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return what the strategy's conditions restrict, (2, rows): for a long or none, and a short.

    `flags` is a SignalTable's, for no position, a long and a short. A position is closed where
    the strategy signals its exit although the book wants it, and kept where it never does.
    """
    flat, long, short = flags
    exits = long[:, 1] * NOT_LONG | short[:, 3] * NOT_SHORT
    entries = ~long[:, 0] * NO_NEW_LONG | ~short[:, 2] * NO_NEW_SHORT
    kept = [
        ~flat[:, leaves] * (NO_DECREASE | ~side[:, enters] * NO_INCREASE)
        for side, enters, leaves in ((long, 0, 1), (short, 2, 3))
    ]
    return np.array([exits | usable * (entries | own) for own in kept], np.uint8)
