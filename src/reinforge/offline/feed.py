"""Binance's market data, answered from stored candles as of the present moment."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_msecs

from reinforge.offline.exchange import Endpoints, currencies

MOVES_IN_A_CANDLE = 4
CandleSource = Callable[[str, str, CandleType], pd.DataFrame]  # by pair, timeframe and kind
Query = Mapping[str, str]

_DEPTH = "1000000000000"
_DAY_MS = 24 * 3600 * 1000


class Feed:
    """Nothing in an answer comes from the future, and any order fills at one price."""

    def __init__(self, source: CandleSource, pairs: Sequence[str], timeframe: str) -> None:
        self._pairs = {"".join(currencies(pair)): pair for pair in pairs}
        self._timeframe = timeframe
        self._kind = CandleType.FUTURES if ":" in pairs[0] else CandleType.SPOT

        @cache
        def table(pair: str, timeframe: str, kind: CandleType) -> tuple[np.ndarray, np.ndarray]:
            frame = source(pair, timeframe, kind)
            times = frame["date"].dt.as_unit("ms").astype("int64").to_numpy()
            return times, frame.drop(columns="date").to_numpy(dtype=np.float64)

        self._table = table

    def endpoints(self) -> Endpoints:
        return {
            "time": lambda query: {"serverTime": _now()},
            "klines": lambda query: self._klines(query, self._kind),
            "markPriceKlines": lambda query: self._klines(query, CandleType.MARK),
            "fundingRate": self._funding,
            "depth": self._depth,
            "24hr": self._ticker,
            "bookTicker": self._ticker,
        }

    def _price(self, query: Query) -> str:
        """It visits the open, the extreme against the candle's direction, the other, the close."""
        times, rows = self._table(self._pairs[query["symbol"]], self._timeframe, self._kind)
        now = _now()
        row = max(int(times.searchsorted(now, side="right")) - 1, 0)
        first, high, low, last = rows[row, :4].tolist()
        path = (first, low, high, last) if last >= first else (first, high, low, last)
        move = (now - times[row]) * MOVES_IN_A_CANDLE // timeframe_to_msecs(self._timeframe)
        return repr(path[min(max(move, 0), len(path) - 1)])

    def _depth(self, query: Query) -> dict[str, Any]:
        side = [[self._price(query), _DEPTH]] * int(query.get("limit", 5))
        return {"lastUpdateId": _now(), "bids": side, "asks": side}

    def _ticker(self, query: Query) -> Any:
        if "symbol" not in query:
            tickers = (self._ticker({"symbol": symbol}) for symbol in self._pairs)
            return [ticker for ticker in tickers if ticker["count"]]  # the others are not listed
        times, rows = self._table(self._pairs[query["symbol"]], self._timeframe, self._kind)
        closed = _now() - timeframe_to_msecs(self._timeframe)
        day = rows[slice(*times.searchsorted([closed - _DAY_MS, closed], side="right"))]
        prices = dict.fromkeys(("lastPrice", "bidPrice", "askPrice"), self._price(query))
        figures = {"count": len(day), "quoteVolume": repr(float(day[:, 3] @ day[:, 4]))}
        if len(day):
            figures["priceChangePercent"] = repr(float(100 * (day[-1, 3] / day[0, 0] - 1)))
        return {"symbol": query["symbol"], "closeTime": _now(), **prices, **figures}

    def _rows(self, query: Query, timeframe: str, kind: CandleType) -> list[tuple[int, list]]:
        times, rows = self._table(self._pairs[query["symbol"]], timeframe, kind)
        end = min(int(query.get("endTime", _now())), _now())
        stop = int(times.searchsorted(end, side="right"))
        limit = int(query.get("limit", 500))
        start = max(stop - limit, 0)
        if "startTime" in query:
            start = int(times.searchsorted(int(query["startTime"])))
        chosen = slice(start, min(stop, start + limit))
        return list(zip(times[chosen].tolist(), rows[chosen].tolist(), strict=True))

    def _klines(self, query: Query, kind: CandleType) -> list[list[Any]]:
        length, now, answer = timeframe_to_msecs(query["interval"]), _now(), []
        for start, row in self._rows(query, query["interval"], kind):
            known = [*row, 0.0][:5] if start + length <= now else [row[0]] * 4 + [0.0]
            answer.append([start, *map(repr, known), start + length - 1])
        return answer

    def _funding(self, query: Query) -> list[dict[str, Any]]:
        return [
            {"symbol": query["symbol"], "fundingTime": moment, "fundingRate": repr(row[0])}
            for moment, row in self._rows(query, "1h", CandleType.FUNDING_RATE)
        ]


def _now() -> int:
    return int(time.time() * 1000)
