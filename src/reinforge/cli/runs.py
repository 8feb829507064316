"""`reinforge runs`: a table of the stored runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.records.live import load_live
from reinforge.records.run import RunInfo
from reinforge.walkforward.runs import list_backtests, load_backtest, run_folder, summarised


def runs(config: Sequence[Path] | None, userdir: Path | None, identifier: str | None) -> int:
    home = user_directory(read_config(config) if config else {}, userdir)
    if identifier is None:
        roots = sorted(home.glob("models/*/"))
    else:
        roots = [models_folder({"freqai": {"identifier": identifier}}, home)]
    found = [
        (root.name, _with_totals(root, info)) for root in roots for info in list_backtests(root)
    ]
    found += [(root.name, summarised(run)) for root in roots if (run := load_live(root))]
    if not found:
        where = roots[0] if identifier else home / "models"
        raise ReinforgeError(f"{where} has no runs. Backtest first, and check --userdir.")
    found.sort(key=lambda each: each[1].started)
    print(pd.DataFrame([_row(*each) for each in found]).to_string(index=False))
    return 0


def _with_totals(root: Path, info: RunInfo) -> RunInfo:
    """A run of format 1 has no description on disk."""
    is_described = (run_folder(root, info) / "run.json").exists()
    return info if is_described else summarised(load_backtest(root, info))


def _row(identifier: str, info: RunInfo) -> dict[str, Any]:
    notes = {
        "incomplete": not info.complete,
        "purged": info.purged,
        "sees the future": info.leaks,
        "windows skipped": info.skipped,
    }
    return {
        "identifier": identifier,
        "run": info.id,
        "strategy": info.strategy,
        "timerange": info.timerange,
        "pairs": len(info.pairs),
        "trades": info.n_trades if info.complete else "",
        "return": f"{info.total_return:+.2%}" if info.complete else "",
        "notes": ", ".join(note for note, applies in notes.items() if applies),
    }
