"""A bot's record on disk. It grows month by month, across restarts."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from reinforge.io.tables import load_table, save_table
from reinforge.records.candles import add_out_of_sample, load_candles, save_candles
from reinforge.records.fills import join_fills, load_fills, save_fills
from reinforge.records.ledger import Ledger
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import join_trades, trades_in_candles
from reinforge.records.training import load_records, pair_folder

_TRADES_FORMAT = 1


def live_info_path(root: Path) -> Path:
    return root / "records" / "live.json"


def live_files(folder: Path, since: str = "") -> list[Path]:
    """List a pair's files from the month `since`, written like 2024-01."""
    return sorted(
        path for path in folder.glob("live-[0-9]*.feather") if path.stem >= f"live-{since}"
    )


def load_live_candles(
    folder: Path, stake: float, since: str = ""
) -> tuple[str, pd.DataFrame] | None:
    tables = [table for path in live_files(folder, since) if (table := load_candles(path, stake))]
    if not tables:
        return None
    return tables[0][0], pd.concat([frame for _, frame in tables], ignore_index=True)


def load_live_fills(folder: Path, since: str = "") -> list[pd.DataFrame]:
    """Return a pair's fills by month, from the month `since`."""
    paths = sorted(path for path in folder.glob("fills-*.feather") if path.stem >= f"fills-{since}")
    return [table for table in map(load_fills, paths) if table is not None]


def append_live(root: Path, pair: str, ledger: Ledger, stake: float) -> None:
    """Add a pair's new candles, their fills, and the trades that were open during them."""
    folder, (candles, trades, fills) = pair_folder(root, pair), ledger
    # The candles go last. After a kill before them they are booked again, in place of these fills.
    for month, rows in fills.groupby(fills["date"].dt.strftime("%Y-%m")):
        earlier = load_fills(path := folder / f"fills-{month}.feather")
        kept = [] if earlier is None else [earlier[earlier["date"] < candles["date"].iloc[0]]]
        save_fills(path, join_fills([*kept, rows]))
    if len(trades):
        stored_trades = load_table(folder / "live-trades.feather", _TRADES_FORMAT)
        every = pd.concat([stored_trades[0], trades]) if stored_trades else trades
        every = every.drop_duplicates("open_date", keep="last").reset_index(drop=True)
        save_table(folder / "live-trades.feather", every, _TRADES_FORMAT, {"pair": pair})
    for month, rows in candles.groupby(candles["date"].dt.strftime("%Y-%m")):
        path = folder / f"live-{month}.feather"
        stored = load_candles(path, stake)
        joined = pd.concat([stored[1], rows]) if stored else rows
        save_candles(path, pair, joined.drop_duplicates("date", keep="last").sort_values("date"))


def update_out_of_sample(root: Path, names: Mapping[str, str], since: int, stake: float) -> None:
    """Update the records of the models trained from `since` on. `names` are each pair's model's."""
    month = f"{pd.Timestamp(since, unit='s'):%Y-%m}"
    by_name: dict[str, list[pd.DataFrame]] = {}
    for pair, name in names.items():
        if stored := load_live_candles(pair_folder(root, pair), stake, month):
            by_name.setdefault(name, []).append(stored[1][stored[1]["window"] >= since])
    for name, tables in by_name.items():
        add_out_of_sample(root, name, tables, stake)


def load_live(root: Path) -> Run | None:
    """Return the bot's run, or None if no bot has traded on this identifier."""
    info = RunInfo.load(live_info_path(root))
    candles, trades, fills = {}, [], []
    for folder in sorted(root.glob("records/*/")):
        if not (stored := load_live_candles(folder, info.stake if info else 1.0)):
            continue
        pair, rows = stored
        candles[pair] = rows
        fills += load_live_fills(folder)
        # Format 1 kept no table of trades, so those from before the table are read off the candles.
        shown = trades_in_candles(pair, rows)
        if table := load_table(folder / "live-trades.feather", _TRADES_FORMAT):
            length = rows["date"].diff().min() if len(rows) > 1 else pd.Timedelta(0)
            shown = shown[shown["open_date"] + length <= table[0]["open_date"].min()]
            trades.append(table[0])
        trades.append(shown)
    if not candles:
        return None
    info = info or RunInfo(id="live", kind="live", started=0, complete=True, wallet=len(candles))
    windows = {window for rows in candles.values() for window in rows["window"].unique()}
    folders = [pair_folder(root, name) for name in (*candles, "pooled")]
    run = Run(
        root.name,
        info.model_copy(update={"pairs": list(candles)}),
        candles,
        join_trades(trades),
        [],
        join_fills(fills),
    )
    records = (
        record for folder in folders for record in load_records(folder) if record.window in windows
    )
    run.records.extend(record for record in records if len(run.candles_of(record)))
    return run
