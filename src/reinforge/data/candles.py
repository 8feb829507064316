"""From a dataframe's prices to the simulator's candles."""

import logging
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from reinforge.data.halts import around_redenominations, halt
from reinforge.errors import DataError
from reinforge.sim.market import CANDLE, Rules

logger = logging.getLogger(__name__)

DAY = 24 * 3600  # seconds
PRICES = ["open", "high", "low", "close"]
RAW_PRICES = [f"%-raw_{name}" for name in PRICES]

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SIGNIFICANT_DIGITS = 14  # of a price, as the backtester reads it
_ROUNDING = 1e-6  # of a price that has been through float32
_CURE = "Correct it, or download the candles again with `freqtrade download-data --erase`."


def read_candles(
    frame: pd.DataFrame,
    ticks: np.ndarray | float,
    pair: str,
    startup_candles: int = 0,
    is_live: bool = False,
) -> np.ndarray:
    """Return (rows,) of CANDLE, from the prices that the backtester fills at.

    The `%-raw_*` copies are not read, since they may be float32. An impossible candle is an error,
    unless it `is_live`: a bot cannot mend its exchange's candles, so it only skips that one.
    """
    candles = np.zeros(len(frame), dtype=CANDLE)
    for name in PRICES:
        candles[name] = prices = frame[name].to_numpy(dtype=np.float64)
        unsound = ~(np.isfinite(prices) & (prices > 0))
        if unsound.any():
            row = int(unsound.argmax())
            raise DataError(
                f"{pair} has the {name} price {candles[name][row]} on {frame['date'].iloc[row]}. "
                f"{_CURE}"
            )
    candles["tick"], candles["usable"], candles["volatility"] = ticks, True, 1.0

    body = candles["open"], candles["close"]
    excess = np.maximum(np.maximum(*body) / candles["high"], candles["low"] / np.minimum(*body))
    for row in np.flatnonzero(excess > 1 + _ROUNDING).tolist():
        shown = ", ".join(f"{name} {candles[name][row]:.8g}" for name in PRICES)
        fault = f"{pair} has an impossible candle on {frame['date'].iloc[row]}: {shown}."
        if not is_live:
            raise DataError(f"{fault} The open and the close must lie from low to high. {_CURE}")
        _warn_once(f"{fault} The agent skips it.")
        last = candles["close"][row - 1] if row else candles["open"][0]
        for name in PRICES:
            candles[name][row] = last
        candles["usable"][row] = False
    halt(candles, around_redenominations(candles, startup_candles))
    return candles


@lru_cache(maxsize=1024)  # a bot reads its candles again and again
def _warn_once(message: str) -> None:
    logger.warning(message)


def infer_ticks(frame: pd.DataFrame, default: float = 0.0) -> np.ndarray:
    """Return each row's price step as the backtester infers it: by its month's most decimals.

    A month of whole prices keeps the step before it, or else has `default`.
    """
    steps = monthly_ticks(frame).ffill().fillna(default)
    return steps.to_numpy()[steps.index.searchsorted(_months(frame))]


def monthly_ticks(frame: pd.DataFrame) -> pd.Series:
    """Return the step of the prices by their month's first moment, and NaN where they are whole."""
    prices = frame[PRICES].to_numpy(dtype=np.float64)
    prices = np.where(np.isfinite(prices) & (prices > 0), prices, 1.0)
    decimals = _SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(prices)).astype(np.int64)
    fewest = decimals.min(initial=0)
    powers = np.longdouble(10) ** np.arange(fewest, decimals.max(initial=0) + 1)  # each is slow
    digits = np.rint(prices * powers[decimals - fewest]).astype(np.int64)
    for zeros in (8, 4, 2, 1):
        is_round = digits % 10**zeros == 0
        digits, decimals = (
            np.where(is_round, digits // 10**zeros, digits),
            decimals - zeros * is_round,
        )
    most = pd.Series(decimals.max(axis=1, initial=0)).groupby(_months(frame)).max()
    return 1 / 10.0 ** most.where(most > 0)


def _months(frame: pd.DataFrame) -> np.ndarray:
    dates = frame["date"].dt.tz_localize(None).to_numpy()
    return dates.astype("datetime64[M]").astype(dates.dtype)


def timestamps(dates: pd.Series) -> np.ndarray:
    """Return seconds since 1970."""
    values: Any = dates.array  # `dates.dt` takes twenty times as long
    return values.asi8 // _PER_SECOND[values.unit]


def date_of(timestamp: float) -> pd.Timestamp:
    return pd.Timestamp(timestamp, unit="s", tz="UTC")


def candle_number(date: pd.Timestamp, rules: Rules) -> int:
    """Count the candles from 1970 to `date`."""
    return int(date.timestamp() // (60 * rules.candle_minutes))
