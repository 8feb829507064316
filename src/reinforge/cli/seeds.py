"""`reinforge seeds`: one config, backtested with several seeds, and the spread of the results."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from freqtrade.misc import deep_merge_dicts

from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.offline.command import clean_environment, run_freqtrade
from reinforge.offline.config import all_pairs, data_directory, offline_config, with_stored_pairs
from reinforge.offline.exchange import loopback_exchange
from reinforge.report.statistics import sharpe
from reinforge.report.verdict import Verdict, daily_returns
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.walkforward.runs import list_backtests, load_backtest


def seeds(
    config: Sequence[Path],
    userdir: Path | None,
    strategy: str | None,
    freqaimodel: str | None,
    datadir: Path | None,
    timerange: str,
    count: int,
    options: Sequence[str],
) -> int:
    if count < 2:
        raise ReinforgeError(f"--count is {count}, and a spread needs at least 2 seeds.")
    given = read_config(config)
    home = user_directory(given, userdir)
    datadir = datadir or data_directory(given, home)
    settings = with_stored_pairs(offline_config(given, home, strategy, freqaimodel), datadir)
    arguments = ["--userdir", home, "--datadir", datadir, "--timerange", timerange]
    arguments += ["--cache", "none", "--export", "none", *options]

    rows: list[dict[str, Any]] = []
    for seed in range(first := _first_seed(given), first + count):
        identifier = f"{models_folder(given, home).name}-seed-{seed}"
        own = {"identifier": identifier, "model_training_parameters": {"seed": seed}}
        deep_merge_dicts({"freqai": own}, settings)
        print(f"Backtesting {identifier}, {len(rows) + 1} of {count}.", flush=True)
        root = models_folder(settings, home)
        _backtest(settings, arguments, root)
        rows.append({"seed": seed, **_figures(root)})
    _show(pd.DataFrame(rows))
    return 0


def _first_seed(config: dict[str, Any]) -> int:
    written = config["freqai"].get("model_training_parameters", {})
    try:
        return int(written.get("seed", AlgorithmSettings().seed))
    except (TypeError, ValueError) as error:
        raise ReinforgeError("freqai.model_training_parameters.seed must be a number.") from error


def _backtest(config: dict[str, Any], arguments: Sequence[object], root: Path) -> None:
    known, log = list_backtests(root), root / "backtest.log"
    root.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        loopback_exchange(all_pairs(config)) as exchange,
        log.open("w") as output,
    ):
        for key in ("pair_whitelist", "pair_blacklist"):
            exchange[key] = config["exchange"].get(key, [])
        (path := Path(folder, "config.json")).write_text(
            json.dumps(config | {"exchange": exchange})
        )
        command = ["backtesting", "--config", path, *arguments]
        status = run_freqtrade(command, clean_environment() | {"COLUMNS": "200"}, output)
    # freqtrade's status is 0 for a config that it refuses.
    if status or len(list_backtests(root)) == len(known):
        last_lines = "\n".join(log.read_text().splitlines()[-6:])
        raise ReinforgeError(f"The backtest failed. {log} ends with:\n{last_lines}")


def _figures(root: Path) -> dict[str, Any]:
    run = load_backtest(root, list_backtests(root)[-1])
    return {
        "return": run.gains.sum(),
        "Sharpe": float(sharpe(daily_returns(run.gains, run.is_portfolio))),
        "trades": len(run.trades),
        "verdict": Verdict.of(run).headline,
    }


def _show(table: pd.DataFrame) -> None:
    formats = {"return": "{:+.2%}".format, "Sharpe": "{:.2f}".format}
    print("", table.to_string(index=False, formatters=formats), "", sep="\n")
    returns = table["return"]
    print(
        f"The mean return is {returns.mean():+.2%}, with a standard deviation of "
        f"{returns.std():.2%}, from {returns.min():+.2%} to {returns.max():+.2%}. "
        f"{(returns > 0).sum()} of {len(table)} seeds made money.\n"
        "Expect the mean, and not the best. All seeds share these candles and their luck."
    )
