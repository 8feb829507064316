"""Writing generated candles as `freqtrade download-data` would."""

from pathlib import Path

import pandas as pd
from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType


def store_candles(
    datadir: Path, pair: str, timeframe: str, candles: pd.DataFrame, data_format: str = "feather"
) -> None:
    """Futures also get the mark prices and funding rates that a backtest insists on.

    The rates are those in a column `funding_rate` that are not 0, or else all zero.
    """
    datadir.mkdir(parents=True, exist_ok=True)
    handler = get_datahandler(datadir, data_format)
    rates = candles[["date"]].assign(funding_rate=candles.get("funding_rate", 0.0))
    rates = rates[rates["funding_rate"] != 0].reset_index(drop=True)
    candles = candles.drop(columns="funding_rate", errors="ignore")
    if ":" not in pair:
        handler.ohlcv_store(pair, timeframe, candles, CandleType.SPOT)
        return
    handler.ohlcv_store(pair, timeframe, candles, CandleType.FUTURES)
    handler.ohlcv_store(pair, "1h", resample(candles, "1h"), CandleType.MARK)
    handler.ohlcv_store(
        pair, "1h", rates if len(rates) else no_funding(candles), CandleType.FUNDING_RATE
    )


def no_funding(candles: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"date": resample(candles, "8h")["date"], "funding_rate": 0.0})


def resample(candles: pd.DataFrame, period: str) -> pd.DataFrame:
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return candles.resample(period, on="date").agg(rules).dropna().reset_index()
