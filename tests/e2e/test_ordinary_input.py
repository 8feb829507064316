"""New listings, many features, edits during a run and folders that cannot be written."""

import re
import shutil
import sys
from pathlib import Path

import pytest

import reinforge
from reinforge.offline.datadir import resample, store_candles
from reinforge.offline.exchange import loopback_exchange
from tests.support.freqtrade_run import files_in
from tests.support.launcher import run_forked
from tests.support.markets import EASY, START
from tests.support.strategies import ordinary

DAY, DAYS = "20240106-20240107", "20240106-20240108"

MANY_FEATURES = """
from reinforge import ReinforgeStrategyBase


class Many(ReinforgeStrategyBase):
    startup_candle_count = 60

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        for lag in range(1, 110):
            dataframe[f"%-lag_{lag}"] = dataframe["close"].pct_change(lag % 50 + 1)
            dataframe[f"plain_{lag}"] = lag
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)
"""

# With a file named "edit" beside it, it empties its own file and the strategy's as it trains.
EDITING = """
from pathlib import Path
from reinforge import Reinforge

HERE = Path(__file__)


class Editing(Reinforge):
    @staticmethod
    def reward(step):
        return 100 * step.log_return

    def train(self, *args, **kwargs):
        if HERE.with_name("edit").exists():
            HERE.write_text("")
            (HERE.parents[1] / "strategies" / "Ordinary.py").write_text("")
        return super().train(*args, **kwargs)
"""


def test_no_pairs_data_costs_the_others_their_result(user_dir):
    odd = ["NEW/USDT", "JUST/USDT", "GONE/USDT", "NONE/USDT", "ZERO/USDT", "HOURLESS/USDT"]
    user = user_dir(["BTC/USDT"], name="alone")
    user.configure(freqai={"feature_parameters": {"include_timeframes": ["5m", "1h"]}})
    user.write("strategies/ReinforgeStrategy.py", _with_short_startup(user))
    base = EASY.candles(START, 12 * 288, 0)
    stored = {
        "BTC/USDT": base,
        "NEW/USDT": base.iloc[5 * 288 - 30 :],
        "JUST/USDT": base.iloc[7 * 288 - 3 :],
        "GONE/USDT": base.iloc[: 4 * 288],
        "ZERO/USDT": base.assign(low=base["low"].where(base.index != 900, 0)),
        "HOURLESS/USDT": base,
    }
    for pair, candles in stored.items():
        user.store(pair, candles)
        if pair != "HOURLESS/USDT":
            store_candles(user.datadir, pair, "1h", resample(candles, "1h"))
    alone = user.backtest(DAYS).succeeded().trades

    user.pairs = [*odd[:3], "BTC/USDT", *odd[3:]]
    result = user.configure(max_open_trades=7).backtest(DAYS).succeeded()

    columns = ["pair", "open_date", "close_date"]
    assert len(alone) > 10 and result.trades[columns].equals(alone[columns])
    assert "Traceback" not in result.log
    for pair in odd:
        assert re.search(f"WARNING.*{pair}", result.log), pair
    assert len(reinforge.load_run(user.models.name, user.path).trades) == len(alone)


def _with_short_startup(user):
    source = (user.path / "strategies" / "ReinforgeStrategy.py").read_text()
    return source.replace("startup_candle_count = 100", "startup_candle_count = 10")


def test_many_features_bring_no_warning_from_our_code(user_dir):
    user = user_dir().configure(freqai={"rl_config": {"train_cycles": 2}})
    user.write("strategies/Many.py", MANY_FEATURES)

    log = user.backtest(DAY, strategy="Many").succeeded().log

    assert set(re.findall(r"(\w+\.py):\d+: \w+Warning", log)) == {"Many.py"}


def test_files_that_are_edited_during_a_run_change_nothing_of_it(user_dir):
    user = user_dir().configure(freqai={"rl_config": {"train_cycles": 1}})
    strategy = (user.path / "strategies" / "Ordinary.py").read_text()
    user.write("freqaimodels/Editing.py", EDITING)
    user.write("freqaimodels/edit", "")
    first = user.backtest(DAYS, strategy="Ordinary", model="Editing").succeeded()
    assert not (user.path / "strategies" / "Ordinary.py").read_text()

    (user.path / "freqaimodels" / "edit").unlink()
    user.write("freqaimodels/Editing.py", EDITING)
    user.write("strategies/Ordinary.py", strategy)
    second = user.backtest(DAYS, strategy="Ordinary", model="Editing").succeeded()

    assert first.trained == ["BTC_USDT"] * 2 and not second.trained


def test_a_full_disk_is_one_message(user_dir):
    user = user_dir()
    user.backtest(DAY, strategy="Ordinary").succeeded()
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    user.write("strategies/Ordinary.py", ordinary() + limit)

    with user.started("backtesting", "--timerange", DAYS, strategy="Ordinary") as process:
        log, status = process.communicate()[0], process.returncode

    assert status == 2 and "Traceback" not in log, log[-5000:]
    assert log.count("File too large. Free some space, and run again") == 1
    assert len(list(user.models.glob("sub*/*metadata.json"))) == 1
    assert not list(user.models.rglob("*.damaged"))


# Permissions do not bind root, until it gives up its capabilities.
UNPRIVILEGED = """
import ctypes, importlib, sys

version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
assert ctypes.CDLL(None).capset(version_3, none) == 0
sys.exit(importlib.import_module(sys.argv.pop(1)).main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_read_only_folder_is_one_message(user_dir):
    user = user_dir()
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "0.2.0.zip", user.models)
    before, paths = files_in(user.path / "models"), [user.path / "models"]
    for path in [*paths, *paths[0].rglob("*")]:
        path.chmod(0o555)

    def run(*command):
        return run_forked(["-c", UNPRIVILEGED, *command], user.environment(), timeout=900)

    with loopback_exchange(user.pairs) as exchange:
        arguments = user.arguments("backtesting", exchange, "ReinforgeStrategy", "Reinforge")
        backtest = run("freqtrade.main", *arguments, "--timerange", DAYS)
    for status, log in backtest, run("reinforge.cli.main", *user.reinforge("promote", "live")):
        assert status == 2 and "Traceback" not in log, log[-5000:]
        assert log.count("Permission denied. Make that folder writable") == 1
    assert files_in(user.path / "models") == before
