"""One pooled Planner's training on a year of 5m candles, against an earlier commit's.

As a program it measures the `reinforge` that is on its path, for as many pairs as it is told.
"""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import psutil

import reinforge
from benchmarks.speed.workload import FEE, features
from reinforge.data.generated import PlantedMarket

PAIRS, ROWS, FEATURES = 50, 365 * 288, 64
START = pd.Timestamp("2024-01-01", tz="UTC")
CONFIG = {"rl_config": {"model_type": "Planner", "pool_pairs": True, "progress_bar": False}}


def dataset(n_pairs, rows):
    made = (PlantedMarket().candles(START, rows, seed) for seed in range(n_pairs))
    frames = {f"C{n}/USDT": each.join(features(each, FEATURES)) for n, each in enumerate(made)}
    return reinforge.Dataset.from_frames(frames, FEE)


def measure(data):
    """Return the CPU seconds, and the most bytes that the training adds to the process."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.process_time()
    reinforge.train(data, CONFIG)
    done.set()
    return time.process_time() - started, max(sizes) - sizes[0]


def source_of(commit, cache):
    if not (folder := cache / commit).exists():
        archive = subprocess.run(["git", "archive", commit, "src"], check=True, capture_output=True)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


def measured_with(source):
    command = [sys.executable, "-m", __spec__.name, str(PAIRS)]
    environment = os.environ | {"PYTHONPATH": str(source)}
    printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    seconds, added = map(float, printed.split())
    return seconds, added / (8 * PAIRS * ROWS * FEATURES)


def rows(options):
    sources = source_of(options.before, options.cache), Path(reinforge.__file__).parents[1]
    (before, took), (now, takes) = map(measured_with, sources)
    work = f"a pooled Planner, {PAIRS} pairs, a year of 5m"
    yield f"{work}: time", f"{now:.0f} s; {options.before} {before:.0f} s", f"{before / now:.1f}x"
    yield (
        f"{work}: added memory over the features' size",
        f"{options.before} {took:.2f}",
        f"{takes:.2f}",
    )


if __name__ == "__main__":
    measure(dataset(2, 4000))  # it loads the compiled code
    print(*measure(dataset(int(sys.argv[1]), ROWS)))
