"""`reinforge rewards`: what the configured reward pays on the user's candles, without training."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.enums import CandleType

from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError
from reinforge.freqai.adapter import Adapter
from reinforge.freqai.config_files import read_config, user_directory
from reinforge.freqai.frames import add_targets
from reinforge.learners.job import Job
from reinforge.offline.config import all_pairs, offline_config
from reinforge.offline.dataset import data_directory, offline_backtest, read_pairs
from reinforge.offline.exchange import is_futures
from reinforge.offline.sources import stored_candles
from reinforge.training.baselines import (
    CHURNING,
    LOSING,
    STAYING_FLAT,
    BaselineResult,
    run_baselines,
)
from reinforge.walkforward.training_data import TrainingRequest, prepare
from reinforge.walkforward.windows import buffered, train_seconds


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
    settings = offline_config(given, home, strategy, freqaimodel)
    end = _day(until) if until else _last_day(settings, datadir, all_pairs(settings))
    timerange = f"{end:%Y%m%d}-{end + timedelta(days=1):%Y%m%d}"
    with offline_backtest(settings, datadir, timerange) as adapter:
        for data in read_pairs(adapter):
            job = _job(adapter, data, int(end.timestamp()))
            _show(job, run_baselines(job))
    return 0


def _job(adapter: Adapter, data: PairData, end: int) -> Job:
    """Return the job that a backtest from the timestamp `end` would train the pair on."""
    settings, user_code = adapter.settings, adapter.trainer.user_code
    data = replace(data, frame=add_targets(adapter.strategy, data.frame, data.pair))
    period = buffered(end - train_seconds(settings), end, settings, data.rules.candle_minutes)
    request = TrainingRequest(data.pair, [data.take(data.rows_between(*period))], end)
    return prepare(request, settings, user_code).job(settings, user_code)


def _day(text: str) -> datetime:
    try:
        return datetime.strptime(text, "%Y%m%d").replace(tzinfo=UTC)
    except ValueError as error:
        raise ReinforgeError(f"--until is {text}. Write it like 20240301.") from error


def _last_day(config: dict[str, Any], datadir: Path, pairs: list[str]) -> datetime:
    source = stored_candles(datadir, config.get("dataformat_ohlcv", "feather"))
    kind = CandleType.FUTURES if is_futures(pairs) else CandleType.SPOT
    last = min(source(pair, config["timeframe"], kind)["date"].iloc[-1] for pair in pairs)
    return last.floor("D") - timedelta(days=1)


def _show(job: Job, results: dict[str, BaselineResult]) -> None:
    totals = {
        name: {
            "total reward": paid.total,
            "return": f"{np.expm1(paid.log_return):+.1%}",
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
    flat = results[STAYING_FLAT].total
    for name in CHURNING, LOSING:
        if results[name].total > flat and results[name].log_return < 0:
            print(
                f"\nWarning: {name} outscores staying flat, though it loses money. Where there is "
                "no edge, this reward teaches the agent to trade anyway."
            )


def _table(rows: dict[str, dict[str, Any]]) -> str:
    return pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.4g}".format)
