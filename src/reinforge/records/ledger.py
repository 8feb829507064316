"""The ledger: what fills earned on each candle, as a wallet counts it, in any kind of run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import timestamps
from reinforge.data.halts import market_returns
from reinforge.records.candles import DECISION_COLUMNS, REASON_COLUMNS
from reinforge.records.fills import FILL_COLUMNS, dates_of
from reinforge.records.trades import FillArrays, TradeRecord

# An order that is placed within this share of its candle counts as placed at the open.
AT_THE_OPEN = 0.2
_PASSED_ON = ["date", "close", "open", "volume", "impact", "funding_rate", "open_funding"]
# The columns of a decisions table on a candle without a decision.
UNDECIDED = {
    "window": 0,
    "usable": False,
    "side": 0,
    "action": math.nan,
    "wanted": 0,
    "obstacle": "",
}
_DECIDED = ["window", "usable", "side", "action", "delay"]


class Ledger(NamedTuple):
    """One pair's tables. See `records.candles`, `records.trades` and `records.fills`."""

    candles: pd.DataFrame
    trades: pd.DataFrame
    fills: pd.DataFrame

    @classmethod
    def of(
        cls, pair: str, decisions: pd.DataFrame, trades: Sequence[TradeRecord], seconds: float
    ) -> "Ledger":
        """Book `trades` on each row of `decisions` but the first. A candle lasts `seconds`.

        `decisions` has each candle's `date`, `open` and `close`, and what was decided at that
        close: `window`, `usable`, `side`, `action`, the side that it `wanted`, the `obstacle` to it
        if one is known, and any of DECISION_COLUMNS and REASON_COLUMNS. `volume` and `impact`
        are passed on.

        Funding accrues by `open_funding` if there is such a column, or else by `funding_rate`. A
        trade's own total settles it at the exit.
        """
        fills = FillArrays(trades)
        book = _Book(decisions, fills, seconds)
        return cls(_candles(decisions, book), fills.trade_table(pair), book.fill_table(pair))


def _candles(decisions: pd.DataFrame, book: "_Book") -> pd.DataFrame:
    booked = decisions.filter(_PASSED_ON).assign(
        market_return=market_returns(decisions), **book.columns()
    )
    booked = booked.iloc[1:].reset_index(drop=True)
    before = decisions.iloc[:-1].reset_index(drop=True)
    changed = (booked["entered"] != 0) | booked["exit_price"].notna()
    is_refused = (before["wanted"] != before["side"]) & ~changed
    refused = before["obstacle"].replace("", "unknown").where(is_refused, "")
    decided = before.filter([*_DECIDED, *DECISION_COLUMNS, *REASON_COLUMNS])
    return pd.concat([booked.assign(refused=refused), decided], axis=1)


class _Book:
    """Those fills on a pair's candles. The row `count` stands for all later moments."""

    def __init__(self, market: pd.DataFrame, fills: FillArrays, seconds: float) -> None:
        self._market, self._fills, self._count = market, fills, len(market)
        self._ends, self._seconds = timestamps(market["date"]) + seconds, seconds
        self._closes = market["close"].to_numpy(dtype=np.float64)
        opens = market["open"].fillna(market["close"].shift()).fillna(market["close"])
        self._opens = opens.to_numpy(dtype=np.float64)
        self._rows = self._row_of(fills.times)
        self._first, self._last = self._rows[fills.first], self._row_of(fills.closed)

    def columns(self) -> dict[str, np.ndarray]:
        fills, rows, first, last = self._fills, self._rows, self._first, self._last
        opens, closes, by_row = self._opens, self._closes, self._by_row
        cash = -fills.bought * fills.prices - fills.fees - fills.slippage
        # A closed trade holds nothing, whatever dust its fills leave.
        is_open = (by_row(first) - by_row(last)).cumsum() > 0
        dust = by_row(last, fills.by_trade(fills.bought))
        holdings = (by_row(rows, fills.bought) - dust).cumsum() * is_open
        earlier = np.r_[0.0, holdings[:-1]]
        accrued, own_accrued, notes = self._funding(earlier, is_open)
        # Each trade's own profit and funding settle it, so the sums are freqtrade's to the cent.
        unsettled = fills.of_trades("profit") - fills.by_trade(cash) - own_accrued
        revalued = np.diff(holdings * closes, prepend=0.0)

        within = rows.clip(max=self._count - 1)
        delays = (fills.order_times - self._ends[within]) / self._seconds + 1
        is_prompt = (delays >= 0) & (delays <= AT_THE_OPEN) & ~fills.is_stop
        slipped = is_prompt * fills.bought * (fills.prices - opens[within]) + fills.slippage
        gap = earlier * (opens - np.r_[opens[0], closes[:-1]])
        # A trade that ended well within a candle was exposed to it.
        left = self._ends[last.clip(max=self._count - 1)] - fills.closed
        is_late = (left < (1 - AT_THE_OPEN) * self._seconds) | fills.is_stop[fills.last]
        is_late &= np.r_[holdings, 0.0][last] == 0  # or else the next trade has taken its place
        entered = np.zeros(self._count + 1, np.int8)
        entry_price, exit_price, trade_profit = np.full((3, self._count + 1), math.nan)
        entered[first], entry_price[first] = fills.of_trades("side"), fills.prices[fills.first]
        exit_price[last] = fills.prices[fills.last]
        trade_profit[last] = fills.of_trades("profit_ratio")
        return {
            "held": (holdings - by_row(last, is_late * fills.bought[fills.last])) * opens,
            "amount": holdings,
            "gain": by_row(rows, cash) + revalued + accrued + by_row(last, unsettled),
            "gain_at_open": gap + accrued - by_row(rows, is_prompt * (fills.fees + slipped)),
            "fees": by_row(rows, fills.fees),
            "slipped": by_row(rows, slipped),
            "funding": accrued + by_row(last, fills.of_trades("funding") - own_accrued),
            "traded": by_row(rows, fills.values),
            "entered": entered[:-1],
            "entry_price": entry_price[:-1],
            "exit_price": exit_price[:-1],
            "trade_profit": trade_profit[:-1],
            **notes,
        }

    def fill_table(self, pair: str) -> pd.DataFrame:
        """Return the fills on the candles after the first."""
        fills = self._fills
        before = (self._row_of(fills.order_times) - 1).clip(0)
        decided = np.where(fills.is_stop, fills.prices, self._closes[before])
        columns = {
            "date": dates_of(fills.times),
            "pair": pair,
            "amount": fills.bought,
            "price": fills.prices,
            "fee": fills.fees,
            "decided_price": fills.numbers("decided_price", default=decided),
            "reason": fills.reasons,
            "order_date": dates_of(fills.order_times),
            "order_id": fills.texts("order_id"),
            "is_limit": fills.numbers("is_limit") > 0,
            "is_stop": fills.is_stop,
        }
        table = pd.DataFrame(columns).astype(FILL_COLUMNS)
        return table[(self._rows > 0) & (self._rows < self._count)]

    def _funding(
        self, earlier: np.ndarray, is_open: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the funding that accrues on each candle and to each trade, and what to store."""
        market, first, last = self._market, self._first, self._last
        if "open_funding" not in market:
            rates = market["funding_rate"].fillna(0.0) if "funding_rate" in market else 0.0
            accrued = -earlier * self._opens * np.asarray(rates, dtype=np.float64)
            totals = np.r_[accrued, 0.0].cumsum()
            return accrued, totals[last] - totals[first], {}
        # On a candle that the bot missed, the open trade keeps its last known figure.
        has_ended = self._by_row(last) > 0
        known = market["open_funding"].astype(np.float64)
        so_far = known.mask(known.isna() & has_ended, 0.0).ffill().fillna(0.0).to_numpy() * is_open
        own = np.where(first < last, np.r_[0.0, so_far][last], 0.0)
        accrued = np.diff(so_far, prepend=0.0) + self._by_row(last, own)
        return accrued, own, {"open_funding": so_far}

    def _row_of(self, times: np.ndarray) -> np.ndarray:
        return self._ends.searchsorted(times, side="right")

    def _by_row(self, rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(rows, values, self._count + 1)[: self._count].astype(np.float64)
