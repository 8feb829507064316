"""A portfolio inside freqtrade's backtest loop, deciding from freqtrade's own trades and wallet."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from freqtrade.persistence import LocalTrade
from freqtrade.strategy import IStrategy

from reinforge.data.signals import SIGNALS
from reinforge.freqai.backtest.folding import fold_orders
from reinforge.freqai.backtest.follower import PairFollower
from reinforge.freqai.inputs.signals import SignalTable, has_own_signals
from reinforge.freqai.internals import TAGS
from reinforge.freqai.model_class import own_classes
from reinforge.freqai.strategy.book import NO_SIGNALS, BookOrders, conditions_of
from reinforge.freqai.strategy.holdings import Account
from reinforge.portfolio.rebalancing import LEAVING, NO_GROWTH
from reinforge.trading.decisions import note_decision, reason_columns, undecided
from reinforge.trading.inference import CONFIDENCE
from reinforge.trading.trader import Trader

_SAME_WEIGHT = 1e-4
_CALLBACKS = ("adjust_", "bot_loop_start", "check_", "confirm_", "custom_", "leverage", "order_f")


class LegFollower(PairFollower):
    """One pair of a book. The dataframe holds its weights in the simulator, until it is `shown`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.decided = undecided(len(self._opens))
        self.conditions: np.ndarray | None = None  # see `conditions_of`
        source = self.plan.source
        if has_own_signals(self._strategy) and not source.reads_earlier_actions:
            table = SignalTable.of(self._strategy, self._indicators, self.pair, source.columns)
            self._table, self.conditions = table, conditions_of(table.flags, self.usable)

    def show(self, row: int, weight: float) -> None:
        """Correct the dataframe, which the strategy's callbacks and conditions may read."""
        is_same = abs(weight - self.actions[row]) <= _SAME_WEIGHT
        if not (is_same and np.sign(weight) == np.sign(self.actions[row])):
            self._write(row, {CONFIDENCE: abs(weight)})
        elif not (self.has_diverged and self.plan.source.reads_earlier_actions):
            return
        self._replace(row, weight)

    def own_signals(self, row: int, weight: float) -> list[Any] | None:
        """Return the strategy's SIGNALS and TAGS for this weight, unless it has no conditions."""
        if self.plan.source.reads_earlier_actions:
            tags = [self._analysed[name].iat[row] for name in TAGS]
            return [*self._flags[row].astype(int).tolist(), *tags]
        if self.conditions is None or self._table is None:
            return None
        index = self.plan.source.columns.actions.index(np.sign(weight))
        flags, tags = self._table.flags[index, row], self._table.tags[index, row]
        return [*flags.astype(int).tolist()[: len(SIGNALS)], *tags]

    def finish(self, rows: np.ndarray, decided: np.ndarray) -> None:
        """Take the book's decisions on these of the pair's rows."""
        self.decided[rows] = decided
        self.actions[rows] = decided["weight"]
        self.confidences[rows] = np.where(decided["usable"], np.abs(decided["weight"]), np.nan)

    def decisions(self) -> dict[str, np.ndarray]:
        held, wanted = (np.sign(self.decided[name]).astype(np.int8) for name in ("held", "weight"))
        return super().decisions() | {
            "side": held,
            "wanted": wanted,
            "obstacle": self.obstacles,
            **reason_columns(self.decided),
        }


class BookFollower:
    def __init__(self, legs: Mapping[str, LegFollower], strategy: IStrategy) -> None:
        self.pairs = sorted(legs)
        self._legs = [legs[pair] for pair in self.pairs]
        self._places = {pair: place for place, pair in enumerate(self.pairs)}
        plan, pairs = self._legs[0].plan, [leg.plan.data for leg in self._legs]
        self._trader = Trader(plan.periods, pairs, plan.settings)
        self._account = Account(strategy, self.pairs)
        self.orders = BookOrders(strategy, plan.settings.rl)

        # One row for each close of any pair.
        self._seconds = seconds = round(60 * pairs[0].rules.candle_minutes)
        self._first = int(min(data.closes[0] for data in pairs))
        self._starts = [int(data.closes[0] - self._first) // seconds for data in pairs]
        shape = int(max(data.closes[-1] for data in pairs) - self._first) // seconds + 1, len(pairs)
        self._prices, self._decided = np.full(shape, np.nan), undecided(shape)
        self._restrictions = np.zeros((2, *shape), np.uint8)  # for a long or none, and a short
        for place, (leg, start) in enumerate(zip(self._legs, self._starts, strict=True)):
            rows = slice(start, start + len(leg.aside))
            self._prices[rows, place] = leg.plan.data.candles["close"]
            self._restrictions[:, rows, place] = leg.aside * NO_GROWTH
            if leg.conditions is not None:
                self._restrictions[:, rows, place] |= leg.conditions
        self._ends: dict[int, list[str]] = {}  # by their last row
        for pair, leg, start in zip(self.pairs, self._legs, self._starts, strict=True):
            self._ends.setdefault(start + len(leg.aside) - 1, []).append(pair)
        self._is_decided = np.zeros(shape[0], np.bool_)
        self._row = self._n_closed = 0
        self._reads_actions = any(leg.plan.source.reads_earlier_actions for leg in self._legs)
        self._has_conditions = any(leg.conditions is not None for leg in self._legs)
        self._has_callbacks = _has_callbacks(strategy)
        self._is_read = self._reads_actions or self._has_callbacks

    def decide(self, close: int, listed: Sequence[str]) -> None:
        """Decide at the timestamp `close`, for the pairs that the pairlist has `listed`."""
        trades = [trade for own in LocalTrade.bt_trades_open_pp.values() for trade in own]
        self.note_orders()
        self._n_closed, paused = len(LocalTrade.bt_trades), self.orders.end(close)
        for trade in () if self._has_callbacks else trades:  # those are shown the real orders
            fold_orders(trade)
        self._row = row = (close - self._first) // self._seconds
        if not 0 <= row < len(self._prices) - 1:
            return
        prices, (restrictions, for_shorts) = self._prices[row], self._restrictions[:, row].copy()
        for trade in trades if self._has_conditions else ():
            if trade.is_short and (place := self._places.get(trade.pair)) is not None:
                restrictions[place] = for_shorts[place]
        for pair in paused:
            restrictions[self._places[pair]] |= NO_GROWTH
        for pair in self._places.keys() - listed:
            restrictions[self._places[pair]] |= LEAVING
        holdings = self._account.holdings(close, prices, trades, restrictions)
        orders = self.orders.decide(self._trader, holdings)
        usable = self._trader.candles(close)[0]["usable"] & (self._trader.model is not None)
        note_decision(self._decided[row], orders, usable)
        self._is_decided[row] = True
        if row + 2 < len(self._prices):  # the last candle only closes the trades
            self.orders.begin(self.pairs, prices, holdings, orders)
        for place in np.flatnonzero(usable).tolist() if self._is_read else ():
            self._legs[place].show(row - self._starts[place], orders.weights[place])

    def note_orders(self) -> None:
        """Tell the book's orders what freqtrade has placed since the latest decision."""
        if self.orders.has_asked:
            trades = chain(*LocalTrade.bt_trades_open_pp.values())
            self.orders.note_orders([*trades, *LocalTrade.bt_trades[self._n_closed :]])

    def signals(self, pair: str) -> list[Any]:
        """Return the pair's SIGNALS and TAGS for the candle after the latest decision."""
        if not (pair in self.orders.targets or (self._reads_actions and pair in self._places)):
            return NO_SIGNALS
        place = self._places[pair]
        decided, row = self._decided[self._row, place], self._row - self._starts[place]
        own = self._legs[place].own_signals(row, decided["weight"])
        return self.orders.signals(pair, own, decided["usable"])

    def ended(self) -> list[str]:
        """Return the pairs whose last candle closed at the latest decision."""
        return self._ends.get(self._row, [])

    def finish(self) -> None:
        for place, (leg, start) in enumerate(zip(self._legs, self._starts, strict=True)):
            rows = np.flatnonzero(self._is_decided[start : start + len(leg.aside)])
            leg.finish(rows, self._decided[start + rows, place])


def _has_callbacks(strategy: IStrategy) -> bool:
    names = (name for cls in own_classes(type(strategy)) for name in vars(cls))
    return any(name.startswith(_CALLBACKS) for name in names)
