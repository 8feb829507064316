"""A second backtest with another `rl_config`, against the first, in CPU time.

Both train a pooled Planner anew, and the second finds its features and their check kept. Another,
under another identifier, shows that kept features make the first one's trades.
"""

import inspect
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.resources import files

import pandas as pd

from benchmarks.research.turns import side_by_side
from benchmarks.speed.backtests import STRATEGY
from benchmarks.speed.workload import FEE, features
from benchmarks.user_dir import UserDir
from benchmarks.whole_backtest import PAIRS, PERIODS, TIMERANGE, cpu_seconds
from reinforge.data.generated import PlantedMarket
from reinforge.offline.datadir import resample, store_candles

RL = {"model_type": "Planner", "pool_pairs": True}
# The indicators of FreqAI's own example, on three timeframes and with two corr pairs.
HEAVY = """
import talib.abstract as ta
from technical import qtpylib

from reinforge import ReinforgeStrategyBase


class Wide(ReinforgeStrategyBase):
    startup_candle_count = 40

{hooks}
"""


def with_cheap_features(folder):
    user = UserDir(folder, PAIRS, "1h").configure(freqai=PERIODS)
    user.write("strategies/Wide.py", STRATEGY.format(count=64) + inspect.getsource(features))
    for seed, pair in enumerate(PAIRS):
        start = pd.Timestamp("2020-12-01", tz="UTC")
        user.store(pair, PlantedMarket().candles(start, 1500 * 24, seed, minutes=60))
    return user, TIMERANGE


def with_freqais_example(folder):
    source = (files("freqtrade") / "templates" / "FreqaiExampleStrategy.py").read_text()
    first, stop = (
        source.index(f"    def feature_engineering_{name}") for name in ("expand_all", "standard")
    )
    parameters = {
        "include_timeframes": ["5m", "15m", "1h"],
        "include_corr_pairlist": PAIRS[:2],
        "indicator_periods_candles": [10, 20],
        "include_shifted_candles": 1,
    }
    periods = {"train_period_days": 30, "backtest_period_days": 30}
    user = UserDir(folder, PAIRS, "5m")
    user.configure(freqai=periods | {"feature_parameters": parameters})
    hooks = source[first:stop].replace("DataFrame", "object")
    user.write("strategies/Wide.py", HEAVY.format(hooks=hooks))
    for seed, pair in enumerate(PAIRS):
        candles = PlantedMarket().candles(pd.Timestamp("2024-01-01", tz="UTC"), 66 * 288, seed)
        user.store(pair, candles)
        for timeframe, period in ("15m", "15min"), ("1h", "1h"):
            store_candles(user.datadir, pair, timeframe, resample(candles, period))
    return user, "20240205-20240306"


def backtest(user, timerange, identifier, **rl):
    user.configure(fee=FEE, freqai={"identifier": identifier})
    user.config["freqai"] |= {"rl_config": RL | rl, "model_training_parameters": {}}
    before = cpu_seconds()
    result = user.backtest(timerange, strategy="Wide").succeeded()
    return cpu_seconds() - before, result


def first(make):
    with tempfile.TemporaryDirectory() as folder:
        return backtest(*make(folder), "one")


def second(user, timerange):
    seconds, result = backtest(user, timerange, "one", slippage=0.0002)
    assert result.log.count("features are read") == len(PAIRS) and "Reusing" not in result.log
    shutil.rmtree(user.models)  # for its next turn
    return seconds, result


def measure(make):
    """Return the seconds of the first backtest and of the second."""
    with tempfile.TemporaryDirectory() as folder:
        given = make(folder)
        _, fresh = backtest(*given, "one")
        pd.testing.assert_frame_equal(backtest(*given, "two")[1].trades, fresh.trades)
        times = side_by_side(partial(first, make), partial(second, *given))
    return [seconds for seconds, _ in times]


def rows(options) -> Iterator[tuple[str, str, str]]:
    for name, make in (
        ("64 cheap features", with_cheap_features),
        ("FreqAI's example on three timeframes and two corr pairs", with_freqais_example),
    ):
        one, two = measure(make)
        yield (
            f"a second backtest with another `rl_config`, against the first: {name}",
            f"{two:.0f} s against {one:.0f} s",
            f"{two / one:.2f}x",
        )
