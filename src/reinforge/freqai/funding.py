"""Funding payments, from freqtrade's mark prices and funding rates."""

import numpy as np
import pandas as pd
from freqtrade.data.history import load_pair_history
from freqtrade.enums import CandleType, TradingMode
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.data.candles import timestamps


class Funding:
    def __init__(self, strategy: IStrategy, pair: str, since: pd.Timestamp | None = None) -> None:
        """Read it from the data folder, or with `since`, from the exchange."""
        config, exchange = strategy.config, strategy.dp._exchange
        self._events = None
        if config.get("trading_mode") != TradingMode.FUTURES or exchange is None:
            return

        def read(timeframe: str, kind: CandleType) -> pd.DataFrame:
            if since is not None:
                return exchange.get_historic_ohlcv(pair, timeframe, since.value // 10**6, kind)
            return load_pair_history(
                pair,
                timeframe,
                config["datadir"],
                fill_up_missing=kind != CandleType.FUNDING_RATE,
                data_format=config.get("dataformat_ohlcv"),
                candle_type=kind,
            )

        timeframe = exchange.get_option("funding_fee_timeframe")
        self._settled_every = timeframe_to_seconds(timeframe)
        mark = CandleType.from_string(exchange.get_option("mark_ohlcv_price"))
        self._events = exchange.combine_funding_and_mark(
            read(timeframe, CandleType.FUNDING_RATE),
            read(exchange.get_option("mark_ohlcv_timeframe"), mark),
            config.get("futures_funding_rate"),
        ).dropna()

    def add_to(self, candles: np.ndarray, dates: pd.Series) -> None:
        if self._events is None or self._events.empty:
            return
        opens, moments = timestamps(dates), timestamps(self._events["date"])
        owed = (self._events["open_mark"] * self._events["open_fund"]).to_numpy()
        inside = (opens[0] <= moments) & (moments <= opens[-1])
        rows, moments, owed = opens.searchsorted(moments[inside]), moments[inside], owed[inside]
        at_open = opens[rows] == moments
        candles["funding"] = np.bincount(rows, owed * at_open, len(opens))
        candles["earlier_funding"] = np.bincount(rows, owed * ~at_open, len(opens))
        candles["settles_funding"] = opens % self._settled_every == 0

    @property
    def dates(self) -> pd.Series | None:
        """The moments at which funding is known, or None on spot."""
        return None if self._events is None else self._events["date"]
