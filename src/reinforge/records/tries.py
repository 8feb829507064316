"""How many backtests were tried on the same candles."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from reinforge.records.run import RunInfo


def count_tries(info: RunInfo, models: Path) -> int:
    """Count the distinct results, its own included, on mostly the same days and a shared pair.

    It looks at every identifier in the folder `models`. A rerun that gave the same result is no
    new try, and neither is one that never traded.
    """
    if info.kind == "live":  # its candles were new
        return 1
    results = {
        (other.total_return, other.n_trades)
        for other in _descriptions(models)
        if other.complete and other.n_trades and _overlaps(info, other)
    }
    return len(results | {(info.total_return, info.n_trades)})


def _descriptions(models: Path) -> Iterator[RunInfo]:
    for path in models.glob("*/runs/*/run.json"):
        try:
            yield RunInfo.model_validate_json(path.read_bytes())
        except (FileNotFoundError, PermissionError, ValidationError):
            continue  # another run's damage is reported when that run is loaded


def _overlaps(info: RunInfo, other: RunInfo) -> bool:
    (start, stop), (other_start, other_stop) = _period(info), _period(other)
    shared = min(stop, other_stop) - max(start, other_start)
    return 2 * shared > stop - start and not set(info.pairs).isdisjoint(other.pairs)


def _period(info: RunInfo) -> tuple[float, float]:
    """Return the timerange as timestamps. An open one ended no later than the run began."""
    start, _, stop = info.timerange.partition("-")
    return _timestamp(start) if start else 0.0, _timestamp(stop) if stop else info.started


def _timestamp(written: str) -> float:
    """freqtrade takes seconds, milliseconds, or a date with an optional time."""
    if written.isdigit() and len(written) in (10, 13):
        return float(written[:10])
    return pd.Timestamp(written, tz="UTC").timestamp()
