"""What can be seen to have gone otherwise in a bot than in its backtest, on each candle."""

from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from reinforge.records.fills import join_fills
from reinforge.records.ledger import AT_THE_OPEN
from reinforge.records.run import Run

NEARLY_ALL = 0.98  # of an order, since a fee in the coin and the amount's step take a little
RESTING_SECONDS = 3  # after which an order did not fill at once
_SAME_FORECAST, _OTHER_FORECAST = 1e-4, 0.05  # of the forecasts' root mean square
_ROUNDING = 1e-9
_BY_THE_EXCHANGE = ["the exchange", "an order that has not filled"]
_BY_OTHER_TRADES = ["max_open_trades", "the wallet", "a protection or a lock"]
_BY_HAND = ["force_entry", "sold_on_exchange"]


class Cause(IntEnum):
    INPUTS = 0
    OFFLINE = 1
    LATE = 2
    UNFILLED = 3
    PRICES = 4
    FEES = 5
    FUNDING = 6
    STOPS = 7
    USER = 8
    ROUNDING = 9
    START = 10


NO_CAUSE = -1
LABELS = {
    Cause.INPUTS: "candles or features that differed",
    Cause.OFFLINE: "time offline",
    Cause.LATE: "late decisions",
    Cause.UNFILLED: "refused or unfilled orders",
    Cause.PRICES: "fill prices",
    Cause.FEES: "fees",
    Cause.FUNDING: "funding",
    Cause.STOPS: "stops within a candle",
    Cause.USER: "your own orders",
    Cause.ROUNDING: "rounding of amounts",
    Cause.START: "positions held at the start",
}


class Grid:
    """One run as arrays of (dates, pairs)."""

    def __init__(self, run: Run, dates: pd.DatetimeIndex, pairs: list[str], seconds: float) -> None:
        self.run, self.dates, self.pairs, self.seconds = run, dates, pd.Index(pairs), seconds
        self.shape = len(dates), len(pairs)

    def __call__(self, column: str, missing: float = 0.0) -> np.ndarray:
        table = self.run.by_pair(column, missing=np.nan)
        return table.reindex(index=self.dates, columns=self.pairs).fillna(missing).to_numpy()

    def was_refused(self, causes: list[str]) -> np.ndarray:
        own = {
            pair: rows.set_index("date")["refused"].isin(causes)
            for pair, rows in self.run.candles.items()
        }
        return pd.DataFrame(own).reindex(index=self.dates, columns=self.pairs).eq(True).to_numpy()

    def placed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `table` that lie on the grid, each with its `row` and `column`."""
        candles = table["date"].dt.floor(f"{self.seconds:.0f}s")
        rows, columns = self.dates.get_indexer(candles), self.pairs.get_indexer(table["pair"])
        table = table.assign(candle=candles, row=rows, column=columns)
        return table[(rows >= 0) & (columns >= 0)]

    def total(self, placed: pd.DataFrame, values: pd.Series | np.ndarray) -> np.ndarray:
        """Sum `values` of the `placed` rows by cell."""
        cells = np.ravel_multi_index((placed["row"], placed["column"]), self.shape)
        sums = np.bincount(cells, np.asarray(values, np.float64), self.shape[0] * self.shape[1])
        return sums.reshape(self.shape).astype(np.float64)

    @cached_property
    def fills(self) -> pd.DataFrame:
        """They also say whether each `rested`, and whether it was `prompt`: filled at the open."""
        fills = self.placed(join_fills([] if self.run.fills is None else [self.run.fills]))
        waited = (fills["date"] - fills["order_date"]).dt.total_seconds()
        delay = (fills["date"] - fills["candle"]).dt.total_seconds()
        rested = (waited > RESTING_SECONDS) & ~fills["is_stop"]
        prompt = (delay <= AT_THE_OPEN * self.seconds) & ~(rested & fills["is_limit"])
        return fills.assign(rested=rested, prompt=prompt & ~fills["is_stop"])


class Evidence:
    """Arrays of (dates, pairs). A decision is on the row of the candle whose open it fills at."""

    def __init__(self, bot: Grid, backtest: Grid, orders: pd.DataFrame) -> None:
        self._bot, self._backtest, self._orders = bot, backtest, bot.placed(orders)
        self.is_portfolio = bot.run.is_portfolio

    @cached_property
    def forced_fills(self) -> pd.Series:
        """Which of the bot's fills were the user's own."""
        fills, orders = self._bot.fills, self._orders
        forced = orders["order_id"][orders["is_forced"] & (orders["order_id"] != "")]
        return fills["order_id"].isin(forced) | fills["reason"].isin(_BY_HAND)

    @cached_property
    def events(self) -> np.ndarray:
        """What kept the bot from deciding, or from trading as it decided: a Cause or NO_CAUSE."""
        bot, fills = self._bot, self._bot.fills
        by_hand = (bot.total(fills, self.forced_fills) > 0) | bot.was_refused(["a forced order"])
        is_late = bot("delay") > AT_THE_OPEN * bot.seconds
        has_started = is_late & _shifted(self._is_offline, first=True)
        return np.select(
            [by_hand, self._is_offline | has_started, self._is_unfilled, is_late],
            [Cause.USER, Cause.OFFLINE, Cause.UNFILLED, Cause.LATE],
            NO_CAUSE,
        )

    @cached_property
    def within_the_candle(self) -> np.ndarray:
        """STOPS where either left a trade in mid-candle, and LATE for other late fills."""
        bot, backtest = self._bot, self._backtest
        stops = sum(each.total(each.fills, each.fills["is_stop"]) for each in (bot, backtest)) > 0
        late = bot.total(bot.fills, ~bot.fills["prompt"] * bot.fills["amount"])
        # A bot asks a strategy's own exits all through the candle, and a backtest only at its open.
        is_exit = late * _shifted(bot("amount")) < 0
        is_shared = late * backtest.total(backtest.fills, backtest.fills["amount"]) > 0
        return np.select(
            [stops | (is_exit & ~is_shared), late != 0], [Cause.STOPS, Cause.LATE], NO_CAUSE
        )

    @cached_property
    def other_inputs(self) -> np.ndarray:
        """Where the two decided on other candles, or with other forecasts."""
        bot, backtest = self._bot, self._backtest
        differs = self._forecast_gaps > _OTHER_FORECAST
        differs |= _shifted(self.other_candles) | (bot("usable") != backtest("usable"))
        differs &= ~self._is_offline
        # A book's decision for each pair rests on all of them.
        return differs | (self.is_portfolio & differs.any(axis=1, keepdims=True))

    @cached_property
    def slightly_other_inputs(self) -> np.ndarray:
        """Where the forecasts differ by more than rounding, as when an indicator is young."""
        differs = self._forecast_gaps > _SAME_FORECAST
        return differs | (self.is_portfolio & differs.any(axis=1, keepdims=True))

    @cached_property
    def _forecast_gaps(self) -> np.ndarray:
        ours, theirs = self._bot("forecast", np.nan), self._backtest("forecast", np.nan)
        return np.abs(ours - theirs) / (np.sqrt(np.mean(np.nan_to_num(theirs) ** 2)) or _ROUNDING)

    @cached_property
    def other_candles(self) -> np.ndarray:
        """Where the bot saw another candle than the stored one."""
        differs = np.zeros(self._bot.shape, np.bool_)
        for name in "open", "close", "volume":
            ours, theirs = self._bot(name, np.nan), self._backtest(name, np.nan)
            differs |= np.abs(ours - theirs) > _ROUNDING * np.abs(theirs)
        return differs

    @cached_property
    def same_decision(self) -> np.ndarray:
        ours, theirs = self._bot("action", np.nan), self._backtest("action", np.nan)
        return np.abs(ours - theirs) <= 0.01 * np.maximum(np.abs(ours), np.abs(theirs))

    @cached_property
    def by_other_trades(self) -> np.ndarray:
        """Where a decision or its refusal follows from earlier trades, or other pairs' trades."""
        refused = [each.was_refused(_BY_OTHER_TRADES) for each in (self._bot, self._backtest)]
        return refused[0] | refused[1] | self.is_portfolio

    @cached_property
    def _is_offline(self) -> np.ndarray:
        """The bot made no decision, or had no model where the backtest has one."""
        has_no_model = (self._bot("window") == 0) & (self._backtest("window") > 0)
        return np.isnan(self._bot("action", np.nan)) | has_no_model

    @cached_property
    def _is_unfilled(self) -> np.ndarray:
        bot, fills, orders = self._bot, self._bot.fills, self._orders
        missed = bot.total(
            orders, filled_amounts(orders, fills) < NEARLY_ALL * orders["amount"].abs()
        )
        rested = bot.total(fills, fills["rested"] & ~fills["prompt"])
        return (missed > 0) | (rested > 0) | bot.was_refused(_BY_THE_EXCHANGE)


def filled_amounts(orders: pd.DataFrame, fills: pd.DataFrame) -> np.ndarray:
    """Return how much of each order was filled in its own candle. Both tables are `placed`."""
    keys = ["row", "column", "order_id"]
    filled = fills["amount"].abs().groupby([fills[key] for key in keys]).sum()
    return filled.reindex(pd.MultiIndex.from_frame(orders[keys])).fillna(0.0).to_numpy()


def _shifted(cells: np.ndarray, first: bool = False) -> np.ndarray:
    """Return each row's earlier one."""
    return np.r_[np.full_like(cells[:1], first), cells[:-1]]
