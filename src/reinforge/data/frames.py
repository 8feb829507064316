"""Checking and tidying the dataframes that users hand to the API."""

import logging

import numpy as np
import pandas as pd

from reinforge.data.candles import PRICES, RAW_PRICES
from reinforge.data.features import feature_columns
from reinforge.errors import DataError

logger = logging.getLogger(__name__)


def clean_frame(frame: pd.DataFrame, pair: str, has_features: bool = True) -> pd.DataFrame:
    """Return a copy with UTC dates in order, each once, and numbers in prices and features."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"{pair} has a {type(frame).__name__}. Give each pair a DataFrame.")
    if "date" not in frame and (
        frame.index.name == "date" or isinstance(frame.index, pd.DatetimeIndex)
    ):
        frame = frame.rename_axis("date").reset_index()
    frame = frame.reset_index(drop=True)
    frame = frame.rename(columns=lambda name: str(name).replace(":", ""))  # as FreqAI does
    if twice := sorted(set(frame.columns[frame.columns.duplicated()])):
        raise DataError(f"{pair} has the columns {twice} twice. Keep one of each.")
    if missing := [name for name in ("date", *PRICES) if name not in frame]:
        raise DataError(
            f"{pair} lacks the columns {missing}. A frame needs date, open, high, low and close."
        )
    if has_features and not feature_columns(frame):
        raise DataError(
            f'{pair} has no features. Begin their columns\' names with "%", as in "%-rsi".'
        )

    numeric = [*PRICES, *feature_columns(frame), *({"funding_rate"} & set(frame))]
    changed = {
        name: _numbers(frame[name], pair)
        for name in numeric
        if not pd.api.types.is_numeric_dtype(frame[name])
    }
    frame = frame.assign(date=_dates(frame["date"], pair), **changed)
    if frame["date"].duplicated().any():
        frame = _without_repeats(frame, numeric, pair)
    if frame.empty:
        raise DataError(f"{pair} has no rows.")
    return frame.sort_values("date", ignore_index=True)


def candle_length(frame: pd.DataFrame, pair: str) -> pd.Timedelta:
    if len(frame) < 2:
        raise DataError(f"{pair} has one row, too few to tell its timeframe. Give it more.")
    return frame["date"].diff().mode().iloc[0]


def with_gaps_filled(frame: pd.DataFrame, length: pd.Timedelta, pair: str) -> pd.DataFrame:
    """Return the frame with the `%-raw_*` prices, and with flat candles in its gaps.

    freqtrade fills gaps in the same way. Those candles have no features, so no order follows them.
    """
    dates = frame["date"]
    if (off := (dates - dates.iloc[0]) % length != pd.Timedelta(0)).any():
        raise DataError(
            f"{pair} has the date {dates[off].iloc[0]}, which is not a whole number of candles of "
            f"{length} after its first. Resample the frame, or remove that row."
        )
    every = pd.date_range(dates.iloc[0], dates.iloc[-1], freq=length, name="date")
    if len(every) > len(frame):
        logger.warning(
            "%s lacks %d candles, which are filled as flat ones.", pair, len(every) - len(frame)
        )
        frame = frame.set_index("date").reindex(every).reset_index()
        is_gap = ~frame["date"].isin(dates).to_numpy()
        last_close = frame["close"].ffill()
        frame = frame.assign(**{name: np.where(is_gap, last_close, frame[name]) for name in PRICES})
    raw = {
        name: frame[price]
        for name, price in zip(RAW_PRICES, PRICES, strict=True)
        if name not in frame
    }
    return pd.concat([frame, pd.DataFrame(raw)], axis=1) if raw else frame


def _dates(column: pd.Series, pair: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        raise DataError(
            f'{pair}\'s date column holds numbers. Convert it with pd.to_datetime(..., unit="ms", '
            "utc=True), or with the unit that they are in."
        )
    try:
        dates = pd.to_datetime(column, utc=True, format="ISO8601")
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{pair}'s date column holds something else than ISO dates: {error}"
        ) from error
    if dates.isna().any():
        raise DataError(f"{pair}'s date column is empty in {dates.isna().sum()} rows. Remove them.")
    if len(column) and pd.Timestamp(column.iloc[0]).tzinfo is None:
        raise DataError(
            f"{pair}'s date column has no time zone. If it is in UTC, as freqtrade's candles are, "
            'say so: frame["date"] = pd.to_datetime(frame["date"], utc=True).'
        )
    return dates.dt.as_unit("ms")


def _numbers(column: pd.Series, pair: str) -> pd.Series:
    try:
        return column.astype("float64")
    except (TypeError, ValueError) as error:
        raise DataError(f"{pair}'s column {column.name} must hold numbers: {error}") from error


def _without_repeats(frame: pd.DataFrame, numeric: list[str], pair: str) -> pd.DataFrame:
    frame = frame.drop_duplicates(["date", *numeric])
    if (again := frame["date"].duplicated()).any():
        raise DataError(
            f"{pair}'s date column has {frame['date'][again].iloc[0]} twice, with different "
            "values. Keep one of those rows."
        )
    return frame
