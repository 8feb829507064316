"""Binance's market data, answered from stored candles as of the present moment."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_msecs

from reinforge.offline.exchange import Query, symbol_of

MOVES_IN_A_CANDLE = 4
CandleSource = Callable[[str, str, CandleType], pd.DataFrame]  # by pair, timeframe and kind

_DEPTH = "1000000000000"
_DAY_MS = 24 * 3600 * 1000


class Feed:
    """Nothing in an answer comes from the future, and the book has one level of any depth."""

    def __init__(self, source: CandleSource, pairs: Sequence[str], timeframe: str) -> None:
        self._pairs = {symbol_of(pair): pair for pair in pairs}
        self._timeframe, self.candle_ms = timeframe, timeframe_to_msecs(timeframe)
        self.spreads = dict.fromkeys(pairs, 0.0)  # the ask above the bid, which is the price
        self._kind = CandleType.FUTURES if ":" in pairs[0] else CandleType.SPOT

        @cache
        def table(pair: str, timeframe: str, kind: CandleType) -> tuple[np.ndarray, np.ndarray]:
            frame = source(pair, timeframe, kind)
            times = frame["date"].dt.as_unit("ms").astype("int64").to_numpy()
            return times, frame.drop(columns="date").to_numpy(dtype=np.float64)

        self._table = table

    def endpoints(self) -> Mapping[str, Callable[[Query], Any]]:
        return {
            "time": lambda query: {"serverTime": now_ms()},
            "klines": lambda query: self._klines(query, self._kind),
            "markPriceKlines": lambda query: self._klines(query, CandleType.MARK),
            "fundingRate": self._funding,
            "depth": self._depth,
            "24hr": self._ticker,
            "bookTicker": self._ticker,
        }

    def candles(self, pair: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the opening times in milliseconds, and the rows of OHLCV."""
        return self._table(pair, self._timeframe, self._kind)

    def has_ended(self, pair: str) -> bool:
        """Whether the candle after the pair's last should have closed by now."""
        times, _ = self.candles(pair)
        return len(times) > 0 and now_ms() >= times[-1] + 2 * self.candle_ms

    def price(self, pair: str, moment: int) -> float:
        """It visits the open, the extreme against the candle's direction, the other, the close."""
        times, rows = self.candles(pair)
        row = max(int(times.searchsorted(moment, side="right")) - 1, 0)
        first, high, low, last = rows[row, :4].tolist()
        path = (first, low, high, last) if last >= first else (first, high, low, last)
        move = (moment - int(times[row])) * MOVES_IN_A_CANDLE // self.candle_ms
        return path[min(max(move, 0), len(path) - 1)]

    def funding(self, pair: str, after: int, until: int) -> list[tuple[int, float]]:
        """Return the times and the rates of the payments in that period."""
        times, rows = self._table(pair, "1h", CandleType.FUNDING_RATE)
        due = slice(*times.searchsorted([after, until], side="right"))
        return list(zip(times[due].tolist(), rows[due, 0].tolist(), strict=True))

    def quote(self, pair: str, moment: int) -> tuple[float, float]:
        """Return the bid and the ask."""
        bid, spread = self.price(pair, moment), self.spreads[pair]
        return bid, round(bid + spread, 12) if spread else bid

    def _depth(self, query: Query) -> dict[str, Any]:
        levels = int(query.get("limit", 5))
        bid, ask = self.quote(self._pairs[query["symbol"]], now_ms())
        return {
            "lastUpdateId": now_ms(),
            "bids": [[repr(bid), _DEPTH]] * levels,
            "asks": [[repr(ask), _DEPTH]] * levels,
        }

    def _ticker(self, query: Query) -> Any:
        if "symbol" not in query:
            tickers = (self._ticker({"symbol": symbol}) for symbol in self._pairs)
            return [ticker for ticker in tickers if ticker["count"]]  # the others are not listed
        pair = self._pairs[query["symbol"]]
        times, rows = self.candles(pair)
        closed = now_ms() - self.candle_ms
        day = rows[slice(*times.searchsorted([closed - _DAY_MS, closed], side="right"))]
        bid, ask = map(repr, self.quote(pair, now_ms()))
        prices = {"lastPrice": bid, "bidPrice": bid, "askPrice": ask}
        figures = {"count": len(day), "quoteVolume": repr(float(day[:, 3] @ day[:, 4]))}
        if len(day):
            figures["priceChangePercent"] = repr(float(100 * (day[-1, 3] / day[0, 0] - 1)))
        return {"symbol": query["symbol"], "closeTime": now_ms(), **prices, **figures}

    def _rows(self, query: Query, timeframe: str, kind: CandleType) -> list[tuple[int, list]]:
        times, rows = self._table(self._pairs[query["symbol"]], timeframe, kind)
        end = min(int(query.get("endTime", now_ms())), now_ms())
        stop = int(times.searchsorted(end, side="right"))
        limit = int(query.get("limit", 500))
        start = max(stop - limit, 0)
        if "startTime" in query:
            start = int(times.searchsorted(int(query["startTime"])))
        chosen = slice(start, min(stop, start + limit))
        return list(zip(times[chosen].tolist(), rows[chosen].tolist(), strict=True))

    def _klines(self, query: Query, kind: CandleType) -> list[list[Any]]:
        length, now, answer = timeframe_to_msecs(query["interval"]), now_ms(), []
        for start, row in self._rows(query, query["interval"], kind):
            known = [*row, 0.0][:5] if start + length <= now else [row[0]] * 4 + [0.0]
            answer.append([start, *map(repr, known), start + length - 1])
        return answer

    def _funding(self, query: Query) -> list[dict[str, Any]]:
        return [
            {"symbol": query["symbol"], "fundingTime": moment, "fundingRate": repr(row[0])}
            for moment, row in self._rows(query, "1h", CandleType.FUNDING_RATE)
        ]


def now_ms() -> int:
    return int(time.time() * 1000)
