"""Trades: the position that they amount to, and their table."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.portfolio.costs import Costs
from reinforge.records.fills import Fill, dates_of
from reinforge.sim.market import Rules
from reinforge.sim.observations import Position
from reinforge.sim.prices import profit_ratio

TRADE_COLUMNS = {
    "pair": "str",
    "open_date": "datetime64[ms, UTC]",
    "close_date": "datetime64[ms, UTC]",  # NaT while it is open
    "is_short": "bool",
    "open_rate": "float64",
    "close_rate": "float64",
    "profit_ratio": "float64",
    "profit_abs": "float64",
    "exit_reason": "str",
    # Earlier releases stored none of the rest.
    "amount": "float64",  # of all its entries
    "leverage": "float64",
    "average_open_rate": "float64",  # of all its entries; `open_rate` is of what it last held
    "average_close_rate": "float64",  # of all its exits; `close_rate` is the last one's
    "fees": "float64",
    "funding": "float64",  # received
    "n_fills": "float64",
}
_NO_POSITION = Position()


class TradeRecord(NamedTuple):
    """One trade, of freqtrade's or the simulator's, from its first fill."""

    side: int
    leverage: float
    fee: float
    fills: list[Fill]
    closed: float = math.inf  # a timestamp
    profit: float = 0.0  # once it is closed, in the stake currency
    profit_ratio: float = 0.0
    exit_reason: str = ""
    stopped: bool = False  # it ended within a candle, at a stop or the ROI
    funding: float = 0.0  # received so far, as part of `profit`
    slippage: float = 0.0  # that `profit` pays on each fill, as a ratio, like the fee

    def is_open_at(self, moment: float) -> bool:
        return self.fills[0].time < moment <= self.closed

    def holding_at(self, moment: float) -> tuple[float, float]:
        """Return the amount held, and its average price."""
        amount = average = 0.0
        for fill in self.fills:
            if fill.time < moment:
                amount += fill.amount
                average += (fill.price - average) * (fill.amount / amount) if fill.amount > 0 else 0
        return amount, average


def position_at(
    trades: Iterable[TradeRecord], moment: float, price: float, rules: Rules, stake: float
) -> Position:
    """Return what an agent is shown of `trades` at a candle's close: a timestamp and a price."""
    for trade in trades:
        if trade.is_open_at(moment):
            side, (amount, average) = trade.side, trade.holding_at(moment)
            return Position(
                side,
                exposure=amount * average / trade.leverage / stake if rules.sized else 1.0,
                age=math.ceil((moment - trade.fills[0].time) / (60 * rules.candle_minutes)),
                profit=profit_ratio.py_func(side, average, price, rules.fee),  # type: ignore[attr-defined]
            )
    return _NO_POSITION


class FillArrays:
    """The fills of some trades as arrays, trade after trade."""

    def __init__(self, trades: Sequence[TradeRecord]) -> None:
        self.trades = trades
        every = [fill for trade in trades for fill in trade.fills]
        fields = zip(*every, strict=True) if every else [()] * len(Fill._fields)
        self._given = dict(zip(Fill._fields, fields, strict=True))
        self.times, self.prices, self.amounts = map(self.numbers, ("time", "price", "amount"))
        self.order_times = self.numbers("order_time", default=self.times)
        self.sizes = np.array([len(trade.fills) for trade in trades], dtype=np.int64)
        self.owners = np.repeat(np.arange(len(trades)), self.sizes)
        self.last = self.sizes.cumsum() - 1  # each trade's last fill, and its first
        self.first = self.last + 1 - self.sizes
        self.closed = self.of_trades("closed")
        self.bought = self.of_trades("side")[self.owners] * self.amounts
        self.values = np.abs(self.bought) * self.prices
        costs = Costs(self.of_trades("fee")[self.owners], self.of_trades("slippage")[self.owners])
        self.fees = self.numbers("fee", default=costs.fees(self.values))
        self.slippage = costs.slipped(self.values)
        self.is_stop = np.zeros(len(every), dtype=np.bool_)
        self.is_stop[self.last] = self.of_trades("stopped") > 0

    def numbers(self, field: str, default: np.ndarray | None = None) -> np.ndarray:
        given = np.array(self._given[field], dtype=np.float64)
        return given if default is None else np.where(np.isnan(given), default, given)

    def texts(self, field: str) -> np.ndarray:
        return np.array(self._given[field], dtype=object)

    def of_trades(self, field: str) -> np.ndarray:
        return np.array([getattr(trade, field) for trade in self.trades], dtype=np.float64)

    def by_trade(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, values, len(self.trades))

    @cached_property
    def reasons(self) -> np.ndarray:
        usual = np.where(self.amounts > 0, "increase", "reduction").astype(object)
        usual[self.first] = "entry"
        for trade, last in zip(self.trades, self.last, strict=True):
            if math.isfinite(trade.closed):
                usual[last] = trade.exit_reason or "exit"
        given = self.texts("reason")
        return np.where(given == "", usual, given)

    def trade_table(self, pair: str) -> pd.DataFrame:
        is_closed = np.isfinite(self.closed)

        def once_closed(values: np.ndarray) -> np.ndarray:
            return np.where(is_closed, values, np.nan)

        def average_price(amounts: np.ndarray) -> np.ndarray:
            total = self.by_trade(amounts)
            return self.by_trade(amounts * self.prices) / np.where(total > 0, total, np.nan)

        entered, left = self.amounts.clip(min=0), (-self.amounts).clip(min=0)
        columns = {
            "pair": pair,
            "open_date": dates_of(self.times[self.first]),
            "close_date": dates_of(once_closed(self.closed)),
            "is_short": self.of_trades("side") < 0,
            "open_rate": [trade.holding_at(math.inf)[1] for trade in self.trades],
            "close_rate": once_closed(self.prices[self.last]),
            "profit_ratio": once_closed(self.of_trades("profit_ratio")),
            "profit_abs": once_closed(self.of_trades("profit")),
            "exit_reason": [trade.exit_reason for trade in self.trades],
            "amount": self.by_trade(entered),
            "leverage": self.of_trades("leverage"),
            "average_open_rate": average_price(entered),
            "average_close_rate": average_price(left),
            "fees": self.by_trade(self.fees),
            "funding": self.of_trades("funding"),
            "n_fills": self.sizes,
        }
        return pd.DataFrame(columns).astype(TRADE_COLUMNS)


def trades_in_candles(pair: str, candles: pd.DataFrame) -> pd.DataFrame:
    """Return the trades of a format 1 run, which stored only its candles."""
    entries, exits = candles[candles["entered"] != 0], candles.dropna(subset="exit_price")
    profits = np.diff(candles["gain"].cumsum().loc[exits.index], prepend=0.0)
    closes = pd.DataFrame(
        {
            "close_date": exits["date"],
            "close_rate": exits["exit_price"],
            "profit_ratio": exits["trade_profit"],
            "profit_abs": profits,
            "exit_reason": "unknown",
        }
    )
    # A bot's record may begin inside a trade.
    closes = closes[closes["close_date"] >= entries["date"].min()].head(len(entries))
    opens = pd.DataFrame(
        {
            "pair": pair,
            "open_date": entries["date"],
            "is_short": entries["entered"] < 0,
            "open_rate": entries["entry_price"],
        }
    )
    return _typed(opens.reset_index(drop=True).join(closes.reset_index(drop=True)))


def join_trades(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    joined = pd.concat([FillArrays([]).trade_table(""), *tables], ignore_index=True)
    return joined.sort_values(["open_date", "pair"], kind="stable", ignore_index=True)


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    dates = {name: pd.to_datetime(table[name], utc=True) for name in ("open_date", "close_date")}
    table = table.assign(exit_reason=table["exit_reason"].fillna(""), **dates)
    return table.reindex(columns=list(TRADE_COLUMNS)).astype(TRADE_COLUMNS)
