"""Trades: the position that they amount to, and their table."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import date_of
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
}
_NO_POSITION = Position()


class Fill(NamedTuple):
    time: float  # a timestamp
    price: float
    amount: float  # negative for an exit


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
    funding: float = 0.0  # received, as part of `profit`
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


def trade_table(pair: str, trades: Sequence[TradeRecord]) -> pd.DataFrame:
    rows = [
        (
            pair,
            date_of(trade.fills[0].time),
            date_of(trade.closed) if math.isfinite(trade.closed) else pd.NaT,
            trade.side < 0,
            trade.holding_at(math.inf)[1],
            *(
                (trade.fills[-1].price, trade.profit_ratio, trade.profit)
                if math.isfinite(trade.closed)
                else (np.nan,) * 3
            ),
            trade.exit_reason,
        )
        for trade in trades
    ]
    return _typed(pd.DataFrame(rows, columns=list(TRADE_COLUMNS)))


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
    joined = pd.concat([trade_table("", []), *tables], ignore_index=True)
    return joined.sort_values(["open_date", "pair"], ignore_index=True)


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    dates = {name: pd.to_datetime(table[name], utc=True) for name in ("open_date", "close_date")}
    table = table.assign(exit_reason=table["exit_reason"].fillna(""), **dates)
    return table[list(TRADE_COLUMNS)].astype(TRADE_COLUMNS)
