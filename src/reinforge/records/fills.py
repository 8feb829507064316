"""Fills: what a trade is made of, and their table."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.io.tables import load_table, save_table

FORMAT_VERSION = 1

FILL_COLUMNS = {
    "date": "datetime64[ms, UTC]",
    "pair": "str",
    "amount": "float64",  # of the coin: positive for a purchase, negative for a sale
    "price": "float64",
    "fee": "float64",  # in the stake currency
    "decided_price": "float64",  # the close before its order, or the level of a stop
    "reason": "str",
    "order_date": "datetime64[ms, UTC]",
    "order_id": "str",  # the exchange's, in a bot
    "is_limit": "bool",
    "is_stop": "bool",  # a stop, the ROI or a liquidation ended the trade within the candle
}


class Fill(NamedTuple):
    """The ledger works out whatever is left at its default."""

    time: float  # a timestamp
    price: float
    amount: float  # negative for an exit
    fee: float = math.nan  # in the stake currency; by default, at the trade's rate
    decided_price: float = math.nan  # by default, the close before its order
    reason: str = ""  # by default "entry", "increase", "reduction" or the trade's exit reason
    order_time: float = math.nan  # when its order was placed; by default, `time`
    order_id: str = ""
    is_limit: bool = False


def dates_of(times: np.ndarray) -> pd.DatetimeIndex:
    """Turn timestamps into dates, to the millisecond. NaN gives NaT."""
    milliseconds = np.floor(np.round(times * 1000, 2)).astype("datetime64[ms]")
    return pd.DatetimeIndex(milliseconds).tz_localize("UTC")


def join_fills(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    empty = pd.DataFrame(columns=list(FILL_COLUMNS)).astype(FILL_COLUMNS)
    joined = pd.concat([empty, *tables], ignore_index=True)
    return joined.sort_values(["date", "pair"], kind="stable", ignore_index=True)


def save_fills(path: Path, fills: pd.DataFrame | None) -> None:
    if fills is not None:
        save_table(path, fills, FORMAT_VERSION, {})


def load_fills(path: Path) -> pd.DataFrame | None:
    """Return None without the file, which earlier releases did not write."""
    stored = load_table(path, FORMAT_VERSION)
    return stored[0] if stored else None
