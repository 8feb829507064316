"""A freqtrade user directory in which the real command runs against the loopback exchange."""

import json
import os
import pty
import re
import sqlite3
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from freqtrade.data.btanalysis import BT_DATA_COLUMNS, load_backtest_data
from freqtrade.misc import deep_merge_dicts

from reinforge.cli.init import CONFIG, template, write_templates
from reinforge.io.files import pair_slug
from reinforge.offline.command import FREQTRADE, clean_environment, market_config
from reinforge.offline.datadir import store_candles
from reinforge.offline.exchange import loopback_exchange
from tests.support.launcher import Forked, run_forked

REINFORGE = Path(sys.executable).with_name("reinforge")


@dataclass
class Result:
    status: int
    log: str
    trades: pd.DataFrame | None
    trained: Sequence[str] = ()  # the pair of each model that the command made and kept

    def succeeded(self):
        assert self.status == 0 and self.trades is not None, self.log[-6000:]
        return self


def files_in(folder):
    """The content of each file, by its path below `folder`."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def _model_files(folder):
    """Each with the time of its writing."""
    paths = folder.glob("sub-train*[0-9]/*_model.zip")  # and none that is set aside as damaged
    return {(path, path.stat().st_mtime_ns) for path in paths}


def _pairs_of(model_files):
    names = (path.parent.name.removeprefix("sub-train-") for path, _ in model_files)
    return sorted(name.rpartition("_")[0] for name in names)


class UserDir:
    def __init__(self, path, pairs, timeframe="5m", datadir=None, cold=True):
        self.cold = cold  # or else commands go through the launcher
        self.path, self.pairs, self.timeframe = path, list(pairs), timeframe
        self.datadir = datadir or path / "data"
        write_templates(path)
        self.config = json.loads(template(CONFIG)) | market_config(self.pairs, timeframe)
        del self.config["freqai"]["rl_config"]["require_edge"]
        del self.config["freqai"]["rl_config_optuna"]
        # An agent that is paid realised returns trades on a few days of any candles.
        self.config["freqai"]["rl_config"] |= {"train_cycles": 25, "reward": "pnl"}
        self.config["freqai"]["data_split_parameters"] = {"test_size": 0.25}
        self.configure(
            dry_run_wallet=1e9,
            stake_amount=10_000,
            freqai={"feature_parameters": {"include_timeframes": [timeframe]}},
        )

    def configure(self, **changes):
        deep_merge_dicts(changes, self.config)
        return self

    def trade_only(self, pair):
        self.pairs = [pair]
        return self.configure(**market_config(self.pairs, self.timeframe))

    def store(self, pair, candles, **options):
        store_candles(self.datadir, pair, self.timeframe, candles, **options)

    def write(self, place, source):
        (self.path / place).write_text(textwrap.dedent(source))

    @property
    def models(self):
        return self.path / "models" / self.config["freqai"]["identifier"]

    def predictions(self, pair):
        folder = self.models / "backtesting_predictions"
        files = sorted(folder.glob(f"cb_{pair_slug(pair).lower()}_[0-9]*.feather"))
        return pd.concat(map(pd.read_feather, files), ignore_index=True)

    def arguments(self, command, exchange, strategy, model):
        config = self.path / "config.json"
        config.write_text(json.dumps(self.config | {"exchange": exchange}))
        places = ["--config", config, "--userdir", self.path, "--datadir", self.datadir]
        names = ["--strategy", strategy, "--freqaimodel", model] if strategy else []
        return [command, *places, *names]

    @staticmethod
    def environment():
        # Wide enough that no log line is folded.
        return clean_environment() | {"COLUMNS": "2000"}

    @contextmanager
    def started(self, command, *extra, strategy="ReinforgeStrategy", model="Reinforge", **streams):
        streams = streams or {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with loopback_exchange(self.pairs) as exchange:
            arguments = [*self.arguments(command, exchange, strategy, model), *extra]
            with self._process("freqtrade", arguments, **streams) as process:
                yield process

    @contextmanager
    def _process(self, program, arguments, **streams):
        if self.cold:
            command = [*(FREQTRADE if program == "freqtrade" else [REINFORGE]), *arguments]
            process = subprocess.Popen(command, env=self.environment(), text=True, **streams)
        else:
            process = Forked([program, *arguments], self.environment(), **streams)
        with process:
            try:
                yield process
            finally:
                process.kill()

    def reinforge(self, command, *extra):
        """The arguments of one of our own commands."""
        exchange = {"name": "binance", "pair_whitelist": self.pairs}
        (config := self.path / "config.json").write_text(
            json.dumps(self.config | {"exchange": exchange})
        )
        return [*map(str, [command, "--config", config, "--userdir", self.path, *extra])]

    def _replay_arguments(self, timerange, *extra, strategy="Ordinary", model="Reinforge"):
        names = ["--strategy", strategy, "--freqaimodel", model, "--timerange", timerange]
        places = ["--datadir", self.datadir, "--keep", self.path / "replay"]
        return self.reinforge("replay", *names, *places, *extra)

    @contextmanager
    def replaying(self, timerange, *extra, **names):
        """Yields the process and its log's file."""
        arguments = self._replay_arguments(timerange, *extra, **names)
        log = self.path / "replay.log"
        with (
            log.open("w") as file,
            self._process("reinforge", arguments, stdout=file, stderr=file) as process,
        ):
            yield process, log

    def replay(self, timerange, *extra, **names):
        command = ["reinforge", *self._replay_arguments(timerange, *extra, **names)]
        before = _model_files(self.models) | _model_files(self.live_models)
        status, log = run_forked(command, self.environment(), timeout=900)
        old = {path.name for path, _ in before}  # the replay copies the identifier's models
        new = [each for each in _model_files(self.live_models) if each[0].name not in old]
        trades = None if status else self.live_table("trades", "open_date", "close_date")
        return Result(status, log, trades, _pairs_of(new))

    def live_table(self, name, *date_columns):
        dates = {column: {"utc": True} for column in date_columns}
        with closing(sqlite3.connect(self.path / "replay" / "trades.sqlite")) as database:
            return pd.read_sql(f"SELECT * FROM {name}", database, parse_dates=dates)

    @property
    def live_models(self):
        return self.path / "replay" / "models" / self.models.name

    def live_predictions(self, pair):
        return pd.read_pickle(self.live_models / "historic_predictions.pkl")[pair].set_index(
            "date_pred"
        )

    def run(self, command, *extra, strategy="ReinforgeStrategy", model="Reinforge"):
        before = _model_files(self.models)
        with self.started(command, *extra, strategy=strategy, model=model) as process:
            log, _ = process.communicate(timeout=900)
        return Result(process.returncode, log, None, _pairs_of(_model_files(self.models) - before))

    def run_in_terminal(self, command, *extra, **names):
        ours, theirs = pty.openpty()
        screen = b""
        with self.started(command, *extra, stdout=theirs, stderr=theirs, **names) as process:
            os.close(theirs)
            with suppress(OSError):  # how Linux says that the other end has closed
                while chunk := os.read(ours, 65536):
                    screen += chunk
            process.wait()
        os.close(ours)
        return Result(process.returncode, re.sub(r"\x1b\[[\d;?]*\w", "", screen.decode()), None)

    def backtest(self, timerange, *extra, **names):
        results = self.path / "backtest_results"
        (results / ".last_result.json").unlink(missing_ok=True)
        result = self.run("backtesting", "--timerange", timerange, "--cache=none", *extra, **names)
        if (results / ".last_result.json").exists():
            trades = load_backtest_data(results)
            result.trades = trades if len(trades) else pd.DataFrame(columns=BT_DATA_COLUMNS)
        return result
