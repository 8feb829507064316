"""`reinforge rewards`: what the configured reward pays on the user's candles, without training."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.learners.forecasting import with_forecast
from reinforge.learners.job import Job
from reinforge.offline.backtest import first_job, last_stored_day, offline_backtest
from reinforge.offline.config import data_directory, offline_config, with_stored_pairs
from reinforge.offline.dataset import read_pairs
from reinforge.training.baselines import (
    CHURNING,
    LOSING,
    STAYING_FLAT,
    BaselineResult,
    run_baselines,
)


def rewards(
    config: Sequence[Path],
    userdir: Path | None,
    strategy: str | None,
    freqaimodel: str | None,
    datadir: Path | None,
    until: str | None,
) -> int:
    given = read_config(config)
    home = user_directory(given, userdir)
    datadir = datadir or data_directory(given, home)
    settings = with_stored_pairs(offline_config(given, home, strategy, freqaimodel), datadir)
    start = _day(until) if until else last_stored_day(settings, datadir)
    timerange = f"{start:%Y%m%d}-{start + timedelta(days=1):%Y%m%d}"
    with offline_backtest(settings, datadir, timerange) as adapter:
        for data in read_pairs(adapter):
            job = with_forecast(first_job(adapter, data, start))
            _show(job, run_baselines(job))
    return 0


def _day(text: str) -> datetime:
    try:
        return datetime.strptime(text, "%Y%m%d").replace(tzinfo=UTC)
    except ValueError as error:
        raise ReinforgeError(f"--until is {text}. Write it like 20240301.") from error


def _show(job: Job, results: dict[str, BaselineResult]) -> None:
    totals = {
        name: {
            "total reward": paid.total,
            "return": f"{paid.gain:+.1%}",
            "trades": paid.n_trades,
        }
        for name, paid in results.items()
    }
    print(f"\n{job.name}, {job.n_rows} training candles\n", _table(totals), sep="\n")
    steps = pd.concat(paid.components for paid in results.values())
    spread = {
        name: {
            "paid in": f"{len(paid) / len(steps):.0%}",
            **paid.describe([0.05, 0.5, 0.95]).drop(["count", "std"]),
        }
        for name in steps
        if len(paid := steps[name][steps[name] != 0])
    }
    if spread:
        print(
            "\nEach component, over the steps of all five in which it is paid:",
            _table(spread),
            sep="\n",
        )
    if job.forecast and job.forecast.model.is_empty:
        print(
            "\nThis reward pays the forecast less costs, and on this pair's candles the forecast "
            "finds no edge. So only the costs are left, and an agent stays flat."
        )
    flat = results[STAYING_FLAT].total
    for name in CHURNING, LOSING:
        if results[name].total > flat and results[name].gain < 0:
            print(
                f"\nWarning: {name} outscores staying flat, though it loses money. Where there is "
                "no edge, this reward teaches the agent to trade anyway."
            )


def _table(rows: dict[str, dict[str, Any]]) -> str:
    return pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.4g}".format)
