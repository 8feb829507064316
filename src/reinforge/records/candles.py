"""What was traded out of sample, as one table for each pair, candle by candle."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from reinforge.io.tables import load_table, save_table
from reinforge.records.training import OutOfSample, Rows, TrainingRecord, amend_record, record_path

FORMAT_VERSION = 2

COLUMNS = [
    "date",  # of the candle that is traded
    # The next five describe the decision at the close before it, which fills at its open.
    "window",  # the end of the deciding model's training period; 0 for no model
    "usable",  # whether that model could act
    "side",  # the position that it was shown: -1, 0 or 1
    "action",
    "refused",  # why that action changed nothing, or ""
    "close",
    "market_return",  # from the previous close
    "held",  # the signed, levered value of the position after that order, at the open
    "gain",  # realised or not, after fees, funding and any slippage that the run charged
    "fees",
    "entered",  # the side of a trade that was opened, or 0
    "entry_price",
    "exit_price",  # NaN, like the next, unless a trade was closed
    "trade_profit",  # as a ratio
]
# Earlier releases neither wrote nor read these, so they may be NaN, and the format is the same.
MARKET_COLUMNS = [
    "open",
    "traded",  # the value of the fills in the candle
    "volume",  # the value of all that the market traded in it
    "impact",  # fills of the value v are modelled to cost impact * v ** 1.5
    "funding",  # received
    "funding_rate",  # what a long paid since the last open, as a ratio
    "amount",  # the signed amount of the coin that was held at the close
    "gain_at_open",  # the part of `gain` up to and with the orders at the open
    "slipped",  # what those orders paid over the open's price, and any slippage that was charged
]
# What else a run may know of the decision at the close before the candle.
DECISION_COLUMNS = [
    "forecast",  # the candle's expected return
    # With the action space "execution", the order that was being worked.
    "order",  # the timestamp at which it was given, or 0 for none
    "order_candles",  # that it was given
    "order_left",  # the value still to buy, or if it is negative, to sell
]
# These are stored only by the runs that have them.
_PARTS = range(6)  # the largest of the forecast: a feature's name, and what it added
FEATURE_COLUMNS, EFFECT_COLUMNS = (
    [f"{name}_{n}" for n in _PARTS] for name in ("feature", "effect")
)
REASON_COLUMNS = [  # see `report.explanation`
    "risk",
    "cost",
    "bound",  # in a portfolio, whose `action` is the weight that it asked for
    *FEATURE_COLUMNS,
    *EFFECT_COLUMNS,
]
_BOT_COLUMNS = [
    "open_funding",  # what the open trade had received by the close
    "delay",  # the seconds from the close to the decision
]
_MONEY = ["held", "gain", "fees"]  # in the stake currency; format 1 counted them in stakes


def save_candles(path: Path, pair: str, candles: pd.DataFrame) -> None:
    frame = _stored_columns(candles).astype({"date": "datetime64[ms, UTC]"}).reset_index(drop=True)
    save_table(path, frame, FORMAT_VERSION, {"pair": pair})


def load_candles(path: Path, stake: float = 1.0) -> tuple[str, pd.DataFrame] | None:
    """Return the pair's name and its candles, or None if the file is missing or damaged."""
    if not (stored := load_table(path, FORMAT_VERSION)):
        return None
    frame, notes = stored
    if notes["format"] == "1":
        is_open = (frame["held"] != 0) & frame["exit_price"].isna()
        side = (np.sign(frame["held"]) * is_open).shift(fill_value=0).astype(np.int8)
        frame = frame.assign(side=side, action=np.nan, refused="", **(frame[_MONEY] * stake))
    return notes["pair"], _stored_columns(frame)


def _stored_columns(candles: pd.DataFrame) -> pd.DataFrame:
    optional = candles.reindex(columns=[*MARKET_COLUMNS, *DECISION_COLUMNS])
    own = candles.filter([*REASON_COLUMNS, *_BOT_COLUMNS])
    return pd.concat([candles[COLUMNS], optional, own], axis=1)


def add_out_of_sample(root: Path, name: str, tables: Iterable[pd.DataFrame], stake: float) -> None:
    """Note in the record of each window of the pairs' `tables` what its model went on to earn."""
    read = ["window", "date", "gain", "fees", "entered", "usable"]  # copying all would be slow
    for window, rows in pd.concat(table[read] for table in tables).groupby("window"):
        summary = OutOfSample(
            rows=Rows(
                first=int(rows["date"].min().timestamp()),
                last=int(rows["date"].max().timestamp()),
                count=len(rows),
            ),
            net_return=rows["gain"].sum() / stake,
            fees=rows["fees"].sum() / stake,
            n_trades=(rows["entered"] != 0).sum(),
            unusable_candles=(~rows["usable"]).sum(),
        )
        change = partial(TrainingRecord.with_result, result=summary)
        amend_record(record_path(root, name, window), change)
