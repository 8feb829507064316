"""A freqtrade user directory, in which the real commands run against the loopback exchange."""

import json
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from freqtrade.data.btanalysis import BT_DATA_COLUMNS, load_backtest_data
from freqtrade.misc import deep_merge_dicts

import reinforge
from reinforge.cli.init import CONFIG, template, write_templates
from reinforge.io.files import atomic_write
from reinforge.offline.command import FREQTRADE, clean_environment, market_config
from reinforge.offline.datadir import store_candles
from reinforge.offline.exchange import loopback_exchange

REINFORGE = Path(sys.executable).with_name("reinforge")


@dataclass
class Result:
    status: int
    log: str
    trades: pd.DataFrame | None

    def succeeded(self):
        assert self.status == 0 and self.trades is not None, self.log[-6000:]
        return self


class UserDir:
    """It starts from the example config, with the reward `pnl`, no edge required, ample funds."""

    def __init__(self, path, pairs, timeframe="5m", datadir=None):
        self.path, self.pairs, self.timeframe = Path(path), list(pairs), timeframe
        self.datadir = datadir or self.path / "data"
        write_templates(self.path)
        self.config = json.loads(template(CONFIG)) | market_config(self.pairs, timeframe)
        del self.config["freqai"]["rl_config"]["require_edge"]
        del self.config["freqai"]["rl_config_optuna"]
        self.configure(
            freqai={
                "rl_config": {"train_cycles": 25, "reward": "pnl"},
                "data_split_parameters": {"test_size": 0.25},
            }
        )
        self.configure(
            dry_run_wallet=1e9,
            stake_amount=10_000,
            freqai={"feature_parameters": {"include_timeframes": [timeframe]}},
        )

    def configure(self, **changes):
        deep_merge_dicts(changes, self.config)
        return self

    def store(self, pair, candles, **options):
        store_candles(self.datadir, pair, self.timeframe, candles, **options)

    def write(self, place, source):
        (self.path / place).write_text(textwrap.dedent(source))

    @property
    def models(self):
        return self.path / "models" / self.config["freqai"]["identifier"]

    def load_run(self):
        return reinforge.load_run(self.models.name, self.path)

    def arguments(self, command, exchange, strategy, model):
        """The arguments of one of freqtrade's commands."""
        places = ["--config", self._saved(exchange), "--userdir", self.path]
        names = ["--strategy", strategy, "--freqaimodel", model]
        return [command, *places, "--datadir", self.datadir, *names]

    def reinforge(self, command, *extra):
        """The arguments of one of our own commands."""
        config = self._saved({"name": "binance", "pair_whitelist": self.pairs})
        return [*map(str, [command, "--config", config, "--userdir", self.path, *extra])]

    @staticmethod
    def environment():
        found = clean_environment() | {"COLUMNS": "2000"}  # so wide that no log line is folded
        # An installed package has its bytecode, and a checkout must not compile it in every run.
        found.pop("PYTHONDONTWRITEBYTECODE", None)
        return found

    @contextmanager
    def started(self, command, *extra, strategy="ReinforgeStrategy", model="Reinforge", **streams):
        streams = streams or {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with loopback_exchange(self.pairs) as exchange:
            arguments = [*FREQTRADE, *self.arguments(command, exchange, strategy, model), *extra]
            with self._process(arguments, **streams) as process:
                yield process

    def run(self, command, *extra, **names):
        with self.started(command, *extra, **names) as process:
            log, _ = process.communicate()
        return Result(process.returncode, log, None)

    def backtest(self, timerange, *extra, **names):
        results = self.path / "backtest_results"
        (results / ".last_result.json").unlink(missing_ok=True)
        result = self.run("backtesting", "--timerange", timerange, "--cache=none", *extra, **names)
        if (results / ".last_result.json").exists():
            trades = load_backtest_data(results)
            result.trades = trades if len(trades) else pd.DataFrame(columns=BT_DATA_COLUMNS)
        return result

    @contextmanager
    def replaying(self, timerange, *extra, strategy="ReinforgeStrategy", model="Reinforge"):
        """Start `reinforge replay`, and yield the process and its log's file."""
        names = ["--strategy", strategy, "--freqaimodel", model, "--timerange", timerange]
        places = ["--datadir", self.datadir, "--keep", self.path / "replay"]
        command = [REINFORGE, *self.reinforge("replay", *names, *places, *extra)]
        log = self.path / "replay.log"
        with log.open("w") as file, self._process(command, stdout=file, stderr=file) as process:
            yield process, log

    def _saved(self, exchange):
        path = self.path / "config.json"
        with atomic_write(path) as scratch:  # a command that has just started may be reading it
            scratch.write_text(json.dumps(self.config | {"exchange": exchange}))
        return path

    @contextmanager
    def _process(self, command, **streams):
        with subprocess.Popen(command, env=self.environment(), text=True, **streams) as process:
            try:
                yield process
            finally:
                process.kill()
