"""The candles that a replay serves: stored ones, or generated ones."""

import zlib
from functools import cache
from pathlib import Path

import pandas as pd
from freqtrade.data.history import load_pair_history
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_minutes, timeframe_to_resample_freq

from reinforge.data.generated import PlantedMarket
from reinforge.errors import DataError
from reinforge.offline.datadir import no_funding, resample
from reinforge.offline.feed import CandleSource


def stored_candles(datadir: Path, data_format: str) -> CandleSource:
    @cache
    def source(pair: str, timeframe: str, kind: CandleType) -> pd.DataFrame:
        frame = load_pair_history(
            pair,
            timeframe,
            datadir,
            fill_up_missing=False,
            data_format=data_format,
            candle_type=kind,
        )
        if frame.empty:
            raise DataError(
                f"{datadir} has no {timeframe} {kind.value} data for {pair} in the format "
                f"{data_format}. Get it with `freqtrade download-data`."
            )
        return frame[["date", "funding_rate"]] if "funding_rate" in frame else frame

    return source


def generated_candles(start: pd.Timestamp, stop: pd.Timestamp, shortest: str) -> CandleSource:
    minutes = timeframe_to_minutes(shortest)
    count = (stop - start) // pd.Timedelta(minutes=minutes) + 2

    @cache
    def source(pair: str, timeframe: str, kind: CandleType) -> pd.DataFrame:
        candles = PlantedMarket().candles(start, count, zlib.crc32(pair.encode()), minutes)
        if kind == CandleType.FUNDING_RATE:
            return no_funding(candles)
        return resample(candles, timeframe_to_resample_freq(timeframe))

    return source
