"""What was traded out of sample, candle by candle. Money is counted in stakes."""

from pathlib import Path

import numpy as np
import pandas as pd

from reinforge.records.training import OutOfSample, Rows, TrainingRecord, pair_folder, record_path
from reinforge.sim.market import Rules
from reinforge.tables import load_table, save_table

FORMAT_VERSION = 1
_BACKTEST = "backtest.feather"

COLUMNS = [
    "date",  # of the candle that is lived through
    "window",  # of the model that chose the order at its open; 0 for none
    "usable",  # whether that model could act
    "close",
    "market_return",  # from the previous close
    "held",  # the signed, levered exposure after that order
    "gain",  # realised or not, after fees and funding
    "fees",
    "entered",  # the side of a trade that was opened, or 0
    "entry_price",
    "exit_price",  # NaN, like the next, unless a trade was closed
    "trade_profit",  # as a ratio
]


def from_steps(steps: np.ndarray, rules: Rules) -> dict[str, np.ndarray]:
    """The account's columns, for steps that begin flat."""
    exited, entered = steps["exit_reason"] != 0, steps["entered"]
    held = np.where(
        entered, steps["order_size"], np.r_[0.0, steps["exposure"][:-1]] + steps["order_size"]
    )
    # freqtrade's ratio is of the stake and its entry fee together.
    open_value = steps["unrealized_profit"] * (1 + steps["next_position"] * rules.fee)
    previous = np.r_[0, steps["next_position"][:-1]]
    closed_value = steps["realized_profit"] * (
        1 + np.where(previous, previous, entered) * rules.fee
    )
    return {
        "held": held * rules.leverage,
        "gain": closed_value + np.diff(open_value, prepend=0.0),
        "fees": steps["turnover"] * rules.leverage * rules.fee,
        "entered": entered,
        "entry_price": np.where(entered, steps["fill_price"], np.nan),
        "exit_price": np.where(exited, steps["exit_price"], np.nan),
        "trade_profit": np.where(exited, steps["realized_profit"], np.nan),
    }


def save_backtest(root: Path, pair: str, candles: pd.DataFrame) -> None:
    """In place of the pair's previous backtest."""
    _save(pair_folder(root, pair) / _BACKTEST, pair, candles)
    _add_to_records(root, pair, candles)


def forget_backtest(root: Path, pair: str) -> None:
    """After a backtest in which the pair had no agent, an earlier one must not pass for it."""
    (pair_folder(root, pair) / _BACKTEST).unlink(missing_ok=True)


def append_live(root: Path, pair: str, candles: pd.DataFrame) -> None:
    folder = pair_folder(root, pair)
    for month, rows in candles.groupby(candles["date"].dt.strftime("%Y-%m")):
        path = folder / f"live-{month}.feather"
        stored = load_table(path, FORMAT_VERSION)
        joined = pd.concat([stored[0], rows]) if stored else rows
        _save(path, pair, joined.drop_duplicates("date", keep="last").sort_values("date"))
    since = pd.Timestamp(candles["window"][candles["window"] > 0].min(), unit="s")
    if pd.notna(since):
        _, recent = load_candles(folder, "live", since=f"{since:%Y-%m}")
        _add_to_records(root, pair, recent[recent["window"].isin(candles["window"])])


def run_files(folder: Path, run: str) -> list[Path]:
    """`run` is `backtest` or `live`."""
    return sorted(folder.glob(f"{run}*.feather"))


def load_candles(folder: Path, run: str, since: str = "") -> tuple[str, pd.DataFrame]:
    """The pair's name too, unless there are none."""
    paths = [path for path in run_files(folder, run) if path.stem >= f"{run}-{since}".rstrip("-")]
    tables = [table for path in paths if (table := load_table(path, FORMAT_VERSION))]
    if not tables:
        return "", pd.DataFrame(columns=COLUMNS)
    return tables[0][1]["pair"], pd.concat([frame for frame, _ in tables], ignore_index=True)


def summarise(candles: pd.DataFrame) -> OutOfSample:
    first, last = (int(date.timestamp()) for date in candles["date"].iloc[[0, -1]])
    return OutOfSample(
        rows=Rows(first=first, last=last, count=len(candles)),
        net_return=candles["gain"].sum(),
        fees=candles["fees"].sum(),
        n_trades=(candles["entered"] != 0).sum(),
        unusable_candles=(~candles["usable"]).sum(),
    )


def _save(path: Path, pair: str, candles: pd.DataFrame) -> None:
    frame = candles[COLUMNS].astype({"date": "datetime64[ms, UTC]"}).reset_index(drop=True)
    save_table(path, frame, FORMAT_VERSION, {"pair": pair})


def _add_to_records(root: Path, pair: str, candles: pd.DataFrame) -> None:
    for window, rows in candles.groupby("window"):
        path, summary = record_path(root, pair, window), summarise(rows)
        if (record := TrainingRecord.load(path)) and record.out_of_sample != summary:
            record.model_copy(update={"out_of_sample": summary}).save(path)
