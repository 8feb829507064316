"""From a dataframe's prices to the simulator's candles."""

import numpy as np
import pandas as pd

from reinforge.errors import DataError
from reinforge.sim.market import CANDLE, Rules

PRICES = ["open", "high", "low", "close"]
RAW_PRICES = [f"%-raw_{name}" for name in PRICES]

_SIGNIFICANT_DIGITS = 14  # of a price, as the backtester reads it


def read_candles(frame: pd.DataFrame, ticks: np.ndarray | float, pair: str) -> np.ndarray:
    """Return (rows,) of CANDLE, from the prices that the backtester fills at.

    The `%-raw_*` copies are not read, since they may be float32.
    """
    candles = np.zeros(len(frame), dtype=CANDLE)
    for name in PRICES:
        candles[name] = frame[name].to_numpy(dtype=np.float64)
        unsound = ~(np.isfinite(candles[name]) & (candles[name] > 0))
        if unsound.any():
            row = int(unsound.argmax())
            raise DataError(
                f"{pair} has the {name} price {candles[name][row]} on {frame['date'].iloc[row]}. "
                "Download its candles again with `freqtrade download-data --erase`."
            )
    candles["tick"], candles["usable"], candles["volatility"] = ticks, True, 1.0
    return candles


def infer_ticks(frame: pd.DataFrame, default: float = 0.0) -> np.ndarray:
    """Return each row's price step as the backtester infers it: by its month's most decimals.

    A month of whole prices keeps the step before it, or else has `default`.
    """
    prices = frame[PRICES].to_numpy(dtype=np.float64)
    prices = np.where(np.isfinite(prices) & (prices > 0), prices, 1.0)
    decimals = _SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(prices)).astype(np.int64)
    digits = np.rint(prices * np.longdouble(10) ** decimals).astype(np.int64)
    for zeros in (8, 4, 2, 1):
        is_round = digits % 10**zeros == 0
        digits, decimals = (
            np.where(is_round, digits // 10**zeros, digits),
            decimals - zeros * is_round,
        )
    months = frame["date"].dt.tz_localize(None).to_numpy().astype("datetime64[M]")
    most = pd.Series(decimals.max(axis=1, initial=0)).groupby(months).transform("max")
    return (1 / 10.0 ** most.where(most > 0)).ffill().fillna(default).to_numpy()


def timestamps(dates: pd.Series) -> np.ndarray:
    """Return seconds since 1970."""
    return dates.dt.as_unit("s").astype("int64").to_numpy()


def date_of(timestamp: float) -> pd.Timestamp:
    return pd.Timestamp(timestamp, unit="s", tz="UTC")


def candle_number(date: pd.Timestamp, rules: Rules) -> int:
    """Count the candles from 1970 to `date`."""
    return int(date.timestamp() // (60 * rules.candle_minutes))
