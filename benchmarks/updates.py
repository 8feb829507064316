"""What the updates between trainings cost, in CPU time.

python -m benchmarks.updates backtest   # their share of a pooled backtest
python -m benchmarks.updates bot        # one update, against computing the features once
"""

import argparse
import inspect
import re
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import pandas as pd

import reinforge
from benchmarks.speed.backtests import STRATEGY
from benchmarks.speed.workload import FEE, features
from benchmarks.user_dir import UserDir
from benchmarks.whole_backtest import PAIRS, PERIODS, TIMERANGE, cpu_seconds
from reinforge.bot.keeper import ModelKeeper
from reinforge.bot.retraining import THREAD_NAME
from reinforge.config import load_settings
from reinforge.data.generated import PlantedMarket
from reinforge.data.panel import LOOKBACK, update_period
from reinforge.models.recipe import Recipe
from reinforge.models.updating import updated_until

START = pd.Timestamp("2020-12-01", tz="UTC")
POOL = {"model_type": "Planner", "pool_pairs": True, "progress_bar": False}
BOOK = POOL | {"portfolio": {"target_volatility": 0.2}}

# It times all that a walk does for a model that keeps learning, and not for a frozen one.
TIMED = """
import time

from reinforge import Reinforge
from reinforge.walkforward import walk


def timed(call):
    def wrapper(*args):
        started = time.process_time()
        result = call(*args)
        print(f"UPDATES {time.process_time() - started} ", flush=True)
        return result

    return wrapper


walk.updated_until = timed(walk.updated_until)
walk.WalkForward._continued = timed(walk.WalkForward._continued)
walk._recorded = timed(walk._recorded)


class Timed(Reinforge):
    pass
"""


def walk(days):
    """Return the seconds of a walk forward in the API, and of its updates."""
    candles = (PlantedMarket().candles(START, days * 24, seed, 60) for seed in range(len(PAIRS)))
    frames = {pair: own.join(features(own, 64)) for pair, own in zip(PAIRS, candles, strict=True)}
    data, spent = reinforge.Dataset.from_frames(frames, FEE), []

    def timed(*args):
        started = time.process_time()
        result = updated_until(*args)
        spent.append(time.process_time() - started)
        return result

    started = time.process_time()
    with mock.patch("reinforge.walkforward.walk.updated_until", timed):
        reinforge.walk_forward(data, PERIODS | {"rl_config": POOL})
    return time.process_time() - started, sum(spent)


def backtest():
    """As `walk`, for the whole of `freqtrade backtesting`."""
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(folder, PAIRS, "1h").configure(fee=FEE, freqai=PERIODS)
        user.config["freqai"] |= {"rl_config": POOL, "model_training_parameters": {}}
        user.write("strategies/Wide.py", STRATEGY.format(count=64) + inspect.getsource(features))
        user.write("freqaimodels/Timed.py", TIMED)
        for seed, pair in enumerate(PAIRS):
            user.store(pair, PlantedMarket().candles(START, 1500 * 24, seed, minutes=60))
        before = cpu_seconds()
        log = user.backtest(TIMERANGE, strategy="Wide", model="Timed").succeeded().log
        return cpu_seconds() - before, sum(map(float, re.findall(r"UPDATES (\S+)", log)))


class HeldFrames:
    """A bot's `History`, which is never asked for candles while the bot runs."""

    warm_up = 0

    def __init__(self, pairs):
        self._pairs = pairs

    def members(self, name):
        return self._pairs

    def read(self, pairs, start, end):
        raise AssertionError("The update did not use the bot's own frames.")


def bot(rl_config, minutes, n_pairs=100, n_features=200, days=4):
    """Return the seconds of one candle's features for all pairs, and of the slowest update."""
    period = update_period(minutes)
    held, trained = LOOKBACK + period + 2, LOOKBACK + 2 * period
    candles = {
        f"P{seed}/USDT": PlantedMarket().candles(START, trained + days * period, seed, minutes)
        for seed in range(n_pairs)
    }
    started = time.process_time()
    for own in candles.values():
        features(own.tail(held), n_features)
    computing = time.process_time() - started

    def dataset(stop=None):
        frames = {
            pair: own[:stop].join(features(own[:stop], n_features)) for pair, own in candles.items()
        }
        return reinforge.Dataset.from_frames(frames, FEE, can_short=True)

    freqai, times = {"rl_config": rl_config | {"freeze_model": True}}, []
    settings = load_settings(freqai)
    with tempfile.TemporaryDirectory() as folder:
        reinforge.train(dataset(trained), {"rl_config": rl_config}).save(folder)
        keeper = ModelKeeper(settings, Path(folder), None, print, HeldFrames(list(candles)))
        pairs = dataset()._pairs_under(settings)
        for stop in range(trained + period, trained + days * period + 1, period):
            seen = [data.take(slice(stop - held, stop)) for data in pairs]
            keeper.serve(
                "pooled", [data.take(slice(-1)) for data in seen], Recipe(), seen[0].closes[-2]
            )
            started = time.process_time()
            keeper.serve("pooled", seen, Recipe(), seen[0].closes[-1])
            for thread in threading.enumerate():
                if thread.name == THREAD_NAME:
                    thread.join()
            times.append(time.process_time() - started)
            assert keeper.models["pooled"].updated * 60 * minutes == seen[0].closes[-1]
    return computing, max(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["backtest", "bot"])
    if parser.parse_args().what == "backtest":
        walk(days=370)  # it compiles the kernels
        for name, (whole, own) in {"walk_forward": walk(1476), "freqtrade": backtest()}.items():
            print(f"{name}: {whole:.1f} s, of which {own:.1f} update: {own / (whole - own):+.1%}")
        return
    print("| model | timeframe | features, s | update, s | ratio |\n|---|---|---|---|---|")
    for name, rl_config in ("pool", POOL), ("portfolio", BOOK):
        for minutes in 60, 5:
            computing, update = bot(rl_config, minutes)
            figures = f"{computing:.2f} | {update:.2f} | {update / computing:.2f}"
            print(f"| {name} | {minutes}m | {figures} |", flush=True)


if __name__ == "__main__":
    main()
