"""Funding payments, from freqtrade's mark prices and funding rates."""

import time

import numpy as np
import pandas as pd
from freqtrade.data.history import load_pair_history
from freqtrade.enums import CandleType, TradingMode
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.data.candles import DAY, timestamps
from reinforge.data.expected_funding import FUNDING_DAYS, expected_funding
from reinforge.freqai.inputs.downloads import DownloadError, download


class Funding:
    def __init__(self, strategy: IStrategy, pair: str, since: pd.Timestamp | None = None) -> None:
        """Read it from the data folder, or with `since`, download it."""
        config, exchange = strategy.config, strategy.dp._exchange
        self._events = None
        if config.get("trading_mode") != TradingMode.FUTURES or exchange is None:
            return

        def read(timeframe: str, kind: CandleType) -> pd.DataFrame:
            if since is not None:
                return _downloaded(
                    strategy, pair, timeframe, kind, since.timestamp() - FUNDING_DAYS * DAY
                )
            return load_pair_history(
                pair,
                timeframe,
                config["datadir"],
                fill_up_missing=kind != CandleType.FUNDING_RATE,
                data_format=config.get("dataformat_ohlcv"),
                candle_type=kind,
            )

        timeframe = exchange.get_option("funding_fee_timeframe")
        self._candle_seconds = timeframe_to_seconds(config["timeframe"])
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
        rates = self._events["open_fund"].to_numpy()
        candles["expected_funding"] = expected_funding(moments, rates, opens, self._candle_seconds)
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


def _downloaded(
    strategy: IStrategy, pair: str, timeframe: str, kind: CandleType, since: float
) -> pd.DataFrame:
    """Ask twice if a day is missing, since any page of an answer can come back empty."""
    rows = download(strategy, pair, timeframe, kind, since)
    if np.diff([since, *(timestamps(rows["date"]) if len(rows) else ()), time.time()]).max() <= DAY:
        return rows
    parts = [each for each in (rows, download(strategy, pair, timeframe, kind, since)) if len(each)]
    if parts:
        return pd.concat(parts).drop_duplicates("date").sort_values("date", ignore_index=True)
    if kind == CandleType.FUNDING_RATE and strategy.config.get("futures_funding_rate") is not None:
        return rows
    raise DownloadError(f"The exchange gives no {kind} history of {pair}.")
