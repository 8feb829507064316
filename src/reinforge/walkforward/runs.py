"""An identifier's runs on disk. Each backtest has a folder with its trades and last models."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from reinforge.errors import ReinforgeError
from reinforge.io.files import locked, pair_slug
from reinforge.io.tables import load_table, save_table
from reinforge.models.model import POOLED, TrainedModel
from reinforge.models.store import ModelFiles, stored_models, stored_names
from reinforge.records.candles import add_out_of_sample, load_candles, save_candles
from reinforge.records.fills import load_fills, save_fills
from reinforge.records.live import live_files, load_live
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import join_trades, trades_in_candles
from reinforge.records.training import (
    TrainingRecord,
    amend_record,
    load_records,
    pair_folder,
    record_path,
)
from reinforge.settings.root import Settings
from reinforge.walkforward.predictions import model_fingerprint_of

_TRADES_FORMAT = 1
_VERSION_1_ID = "release-0.1.0"


def run_folder(root: Path, info: RunInfo) -> Path:
    return root / "runs" / info.id


def begin_run(root: Path, info: RunInfo) -> None:
    """Note that a backtest has started. It counts as incomplete until `save_run`."""
    _migrate_version_1(root)
    info.save(run_folder(root, info) / "run.json")


def save_run(root: Path, run: Run, last_models: Mapping[str, TrainedModel]) -> None:
    """Store a finished backtest, with its last models by name, and mark it complete."""
    folder = run_folder(root, run.info)
    for pair, candles in run.candles.items():
        save_candles(folder / "candles" / f"{pair_slug(pair)}.feather", pair, candles)
    save_table(folder / "trades.feather", run.trades, _TRADES_FORMAT, {})
    save_fills(folder / "fills.feather", run.fills)
    for record in run.records:
        record.save(record_path(folder, record.pair, record.window))
        if record.paper_gains:  # for a bot or a replay that starts with this window's model
            change = partial(TrainingRecord.with_paper_gains, gains=record.paper_gains)
            amend_record(record_path(root, record.pair, record.window), change)
    for name, model in last_models.items():
        ModelFiles(folder, name, model.train_end).save(model)
        tables = run.candles.values() if name == POOLED else [run.candles[name]]
        add_out_of_sample(root, name, tables, run.info.stake)
    summarised(run).save(folder / "run.json")
    _purge(root, run.info.settings.get("runs_kept", Settings.model_fields["runs_kept"].default))


def summarised(run: Run) -> RunInfo:
    """Return the description of a finished run, with its totals."""
    facts = {"complete": True, "pairs": list(run.candles), "n_records": len(run.records)}
    totals = {"n_trades": len(run.trades), "total_return": float(run.gains.sum())}
    return run.info.model_copy(update=facts | totals)


def _purge(root: Path, keep: int) -> None:
    """Leave only the description of all but the last `keep`, and each strategy's latest."""
    whole = [info for info in list_backtests(root) if info.complete and not info.purged]
    latest = {info.strategy: info for info in whole}.values()
    for info in whole[:-keep] if keep else ():
        if info not in latest and info.id != _VERSION_1_ID:
            folder = run_folder(root, info)
            info.model_copy(update={"purged": True}).save(folder / "run.json")
            for table in folder.glob("*.feather"):
                table.unlink(missing_ok=True)
            for part in folder.glob("*/"):
                shutil.rmtree(part, ignore_errors=True)  # a rival run may be purging it too


def list_backtests(root: Path) -> list[RunInfo]:
    """List the identifier's backtests, complete or not, the oldest first."""
    infos = [info for path in root.glob("runs/*/run.json") if (info := RunInfo.load(path))]
    if (old := _version_1_info(root)) and all(info.id != old.id for info in infos):
        infos.append(old)
    return sorted(infos, key=lambda info: info.started)


def find_backtest(root: Path, run_id: str | None = None, strategy: str | None = None) -> RunInfo:
    """Return the backtest with that id, or else the latest, of `strategy` if one is named."""
    every = list_backtests(root)
    matching = [
        info for info in every if run_id in (None, info.id) and strategy in (None, info.strategy)
    ]
    complete = ", ".join(info.id for info in every[::-1] if info.complete and not info.purged)
    others = f" Its complete backtests, for --run, are: {complete}." if complete else ""
    if not matching:
        which = f" {run_id}" if run_id else f" of {strategy}" if strategy else ""
        raise ReinforgeError(
            f"{root} has no record of a backtest{which}. Run one first, and check the identifier "
            f"and --userdir.{others}"
        )
    if not matching[-1].complete:
        raise ReinforgeError(
            f"The backtest {matching[-1].id} is incomplete: it failed, was stopped, or is still "
            f"running. Run it again, and its finished windows are reused.{others}"
        )
    if matching[-1].purged:
        raise ReinforgeError(
            f"The backtest {matching[-1].id} is purged, as one of more than freqai.runs_kept. Run "
            f"it again.{others}"
        )
    return matching[-1]


def load_run(root: Path, which: str | None = None, strategy: str | None = None) -> Run:
    """Load the run `which`: an id, "backtest" for the latest, or "live". By default the later."""
    if which is None and strategy is None:
        written = [
            path.stat().st_mtime for folder in root.glob("records/*") for path in live_files(folder)
        ]
        stored = [path.stat().st_mtime for path in _backtest_files(root)]
        which = "live" if max(written, default=0) > max(stored, default=0) else None
    if which != "live":
        return load_backtest(
            root, find_backtest(root, None if which == "backtest" else which, strategy)
        )
    if run := load_live(root):
        return run
    raise ReinforgeError(f"{root} has no record of a live run. Check the identifier and --userdir.")


def load_backtest(root: Path, info: RunInfo) -> Run:
    folder = run_folder(root, info)
    if not (folder / "run.json").exists():
        run = _load_version_1(root, info)
        windows = sum(rows["window"][rows["window"] > 0].nunique() for rows in run.candles.values())
        if not run.candles or len(run.records) < windows:
            raise _damaged(info)
        return run
    paths = [folder / "candles" / f"{pair_slug(pair)}.feather" for pair in info.pairs]
    candles = dict(filter(None, map(load_candles, paths)))
    trades = load_table(folder / "trades.feather", _TRADES_FORMAT)
    records = [record for each in sorted(folder.glob("records/*")) for record in load_records(each)]
    if not trades or (len(candles), len(records)) != (len(paths), info.n_records):
        raise _damaged(info)
    fills = load_fills(folder / "fills.feather")
    run = Run(root.name, info, candles, join_trades([trades[0]]), records, fills)
    if fills is None and not run.lacks:
        raise _damaged(info)
    return run


def last_models(root: Path, info: RunInfo) -> list[tuple[ModelFiles, TrainingRecord | None]]:
    """Return the model of each pair's last window in a backtest, or the pool's, with its record."""
    home = run_folder(root, info)
    if (home / "run.json").exists():
        found = [stored_models(home, name)[0] for name in stored_names(home)]
    else:
        home, found = root, []
        for pair, candles in _load_version_1(root, info).candles.items():
            files = ModelFiles(root, pair, int(candles["window"].max()))
            # The folder may hold a model of that window from a backtest with other settings.
            if files.metadata().get("fingerprint", "") == model_fingerprint_of(files.predictions):
                found.append(files)
    return [
        (files, TrainingRecord.load(record_path(home, files.name, files.train_end)))
        for files in found
    ]


def _damaged(info: RunInfo) -> ReinforgeError:
    return ReinforgeError(
        f"Files of the backtest {info.id} are missing or damaged. Run it again, and its "
        "finished windows are reused."
    )


def _backtest_files(root: Path) -> list[Path]:
    return [*root.glob("runs/*/run.json"), *_version_1_files(root)]


def _version_1_files(root: Path) -> list[Path]:
    """Format 1 kept only each pair's latest backtest, beside its training records."""
    return sorted(root.glob("records/*/backtest.feather"))


def _version_1_info(root: Path) -> RunInfo | None:
    if not (files := _version_1_files(root)):
        return None
    started = max(path.stat().st_mtime for path in files)
    return RunInfo(
        id=_VERSION_1_ID,
        kind="backtest",
        started=started,
        complete=True,
        source="simulator",
        wallet=len(files),
    )


def _load_version_1(root: Path, info: RunInfo) -> Run:
    candles = dict(filter(None, map(load_candles, _version_1_files(root))))
    records = [
        record
        for pair, rows in candles.items()
        for record in load_records(pair_folder(root, pair))
        if (rows["window"] == record.window).any()
    ]
    trades = join_trades(trades_in_candles(pair, rows) for pair, rows in candles.items())
    info = info.model_copy(update={"pairs": list(candles), "wallet": len(candles)})
    return Run(root.name, info, candles, trades, records)


def _migrate_version_1(root: Path) -> None:
    """Give a backtest of format 1 a folder of its own, before new models replace its models."""
    if not _version_1_files(root):
        return
    with locked(root / "locks" / "migration.lock"):
        if (info := _version_1_info(root)) and not (run_folder(root, info) / "run.json").exists():
            for files, _ in last_models(root, info):
                shutil.copytree(
                    files.folder, run_folder(root, info) / files.folder.name, dirs_exist_ok=True
                )
            save_run(root, _load_version_1(root, info), {})
        for path in _version_1_files(root):
            path.unlink()
