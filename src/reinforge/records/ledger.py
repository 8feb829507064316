"""The ledger: what fills earned on each candle, as a wallet counts it, in any kind of run."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from reinforge.data.candles import timestamps
from reinforge.data.halts import market_returns
from reinforge.records.candles import ORDER_COLUMNS
from reinforge.records.trades import TradeRecord


def candle_ledger(
    decisions: pd.DataFrame, trades: Sequence[TradeRecord], seconds: float
) -> pd.DataFrame:
    """Return a pair's table of candles, with a row for each of `decisions` but the first.

    `decisions` has each candle's `date` and `close`, and what was decided at that close: `window`,
    `usable`, `side`, `action`, the side that it `wanted`, and the `obstacle` to it if one is known.
    Its `open`, `volume` and `impact` are passed on, and so are any `funding_rate` and
    ORDER_COLUMNS. Without a `funding_rate`, a trade's funding is booked at its exit.
    """
    lived = decisions.filter(["date", "close", "open", "volume", "impact", "funding_rate"]).assign(
        market_return=market_returns(decisions), **_book(decisions, trades, seconds)
    )
    lived, before = (
        lived.iloc[1:].reset_index(drop=True),
        decisions.iloc[:-1].reset_index(drop=True),
    )
    changed = (lived["entered"] != 0) | lived["exit_price"].notna()
    is_refused = (before["wanted"] != before["side"]) & ~changed
    refused = before["obstacle"].replace("", "unknown").where(is_refused, "")
    decided = before.filter(["window", "usable", "side", "action", *ORDER_COLUMNS])
    return lived.assign(refused=refused, **decided)


def _book(
    market: pd.DataFrame, trades: Sequence[TradeRecord], seconds: float
) -> dict[str, np.ndarray]:
    """Return the columns that follow from the trades."""
    ends, count = timestamps(market["date"]) + seconds, len(market)
    closes = market["close"].to_numpy(dtype=np.float64)
    opens = market["open"].fillna(market["close"].shift()).fillna(market["close"]).to_numpy(float)
    rates = market["funding_rate"].to_numpy(float) if "funding_rate" in market else np.zeros(count)

    def of_trades(field: str) -> np.ndarray:
        return np.array([getattr(trade, field) for trade in trades], dtype=np.float64)

    def by_row(rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """The row `count` stands for all later moments, and is left out."""
        return np.bincount(rows, values, count + 1)[:count].astype(np.float64)

    fills = [(number, *fill) for number, trade in enumerate(trades) for fill in trade.fills]
    numbers, times, prices, amounts = np.array(fills, dtype=np.float64).reshape(-1, 4).T
    owners, rows = numbers.astype(np.int64), ends.searchsorted(times, side="right")
    sizes = np.bincount(owners, minlength=len(trades))
    last_fills = sizes.cumsum() - 1
    first_fills = last_fills + 1 - sizes
    sides, closed = of_trades("side"), of_trades("closed")
    first, last = rows[first_fills], ends.searchsorted(closed, side="right")

    def by_trade(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(trades))

    bought = sides[owners] * amounts
    values = np.abs(bought) * prices
    fees, slippage = (of_trades(name)[owners] * values for name in ("fee", "slippage"))
    cash = -bought * prices - fees - slippage
    # A closed trade holds nothing, whatever dust its fills leave.
    is_open = (by_row(first) - by_row(last)).cumsum() > 0
    holdings = (by_row(rows, bought) - by_row(last, by_trade(bought))).cumsum() * is_open
    accrued = -np.r_[0.0, holdings[:-1]] * opens * rates
    totals = np.r_[accrued, 0.0].cumsum()
    own_accrued = totals[last] - totals[first]
    # Each trade's own profit and funding settle it, so the sums are freqtrade's to the cent.
    unsettled = of_trades("profit") - by_trade(cash) - own_accrued
    revalued = np.diff(holdings * closes, prepend=0.0)

    # A trade that ended well within a candle was exposed to it.
    is_late = ends[last.clip(max=count - 1)] - closed < 0.9 * seconds
    ended_within = np.where(is_late | (of_trades("stopped") > 0), -bought[last_fills], 0.0)
    entered = np.zeros(count + 1, np.int8)
    entry_price, exit_price, trade_profit = np.full((3, count + 1), math.nan)
    entered[first], entry_price[first] = sides, prices[first_fills]
    exit_price[last], trade_profit[last] = prices[last_fills], of_trades("profit_ratio")
    return {
        "held": (holdings + by_row(last, ended_within)) * opens,
        "gain": by_row(rows, cash) + revalued + accrued + by_row(last, unsettled),
        "fees": by_row(rows, fees),
        "funding": accrued + by_row(last, of_trades("funding") - own_accrued),
        "traded": by_row(rows, values),
        "entered": entered[:-1],
        "entry_price": entry_price[:-1],
        "exit_price": exit_price[:-1],
        "trade_profit": trade_profit[:-1],
    }
