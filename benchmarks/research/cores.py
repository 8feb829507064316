"""The wall time of a whole PPO backtest, with one job and with two. It needs an idle machine.

Each run starts with no models and no kept features. The two alternate, since a shared machine's
speed changes. Python's start and end take one core, so a longer backtest gains more.
"""

import inspect
import shutil
import tempfile
import time
from collections.abc import Iterator
from statistics import mean

import pandas as pd

from benchmarks.speed.backtests import STRATEGY
from benchmarks.speed.workload import FEE, features
from benchmarks.user_dir import UserDir
from benchmarks.whole_backtest import PAIRS
from reinforge.data.generated import PlantedMarket
from reinforge.freqai.features.kept import FOLDER

TIMERANGES = {3: "20220101-20220401", 6: "20220101-20220630"}  # by their windows
PERIODS = {"train_period_days": 365, "backtest_period_days": 30}
RL = {"reward": "pnl", "net_arch": [128, 128]}
# The volume shows the planted signal, so that there are trades to compare.
SOURCE = STRATEGY.format(count=16).replace(
    "        return super",
    '        dataframe["%-volume"] = np.log(dataframe["volume"])\n        return super',
) + inspect.getsource(features)


def make_user(folder):
    user = UserDir(folder, PAIRS, "1h").configure(fee=FEE, freqai=PERIODS)
    user.write("strategies/Wide.py", SOURCE)
    for seed, pair in enumerate(PAIRS):
        start = pd.Timestamp("2020-12-01", tz="UTC")
        user.store(pair, PlantedMarket().candles(start, 600 * 24, seed, minutes=60))
    return user


def backtest(user, n_jobs, timerange, is_repeated=False):
    """Return the seconds and the trades. A repetition computes no feature, model or prediction."""
    for name in () if is_repeated else ("models", FOLDER):
        shutil.rmtree(user.path / name, ignore_errors=True)
    user.config["freqai"]["rl_config"] = RL | {"n_jobs": n_jobs}
    started = time.perf_counter()
    trades = user.backtest(timerange, strategy="Wide").succeeded().trades
    return time.perf_counter() - started, trades


def rows(options) -> Iterator[tuple[str, str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        user = make_user(folder)
        user.pairs = PAIRS[:1]
        backtest(user, 1, "20220101-20220102")  # it compiles the kernels
        user.pairs = PAIRS
        for windows, timerange in TIMERANGES.items():
            runs = [backtest(user, n_jobs, timerange) for n_jobs in (1, 2, 2, 1)]
            seconds, (trades, *others) = zip(*runs, strict=True)
            for each in others:
                pd.testing.assert_frame_equal(each, trades)
            one, two = mean(seconds[::3]), mean(seconds[1:3])
            yield (
                f"two jobs against one, over a whole PPO backtest of {windows} windows",
                f"{two:.0f} s against {one:.0f} s, with the same {len(trades)} trades",
                f"{one / two:.2f}x",
            )
            serial, _ = backtest(user, 1, timerange, is_repeated=True)
            yield (
                "what two jobs would gain if they halved all the rest",
                f"{serial:.0f} s remain with nothing to compute",
                f"{2 * one / (one + serial):.2f}x",
            )
