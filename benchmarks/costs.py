"""What rewards, TensorBoard, wide observations, many rows and compilation cost.

python -m benchmarks.costs
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch

import reinforge
from benchmarks import planted
from benchmarks.experiments import START
from reinforge.config import load_settings
from reinforge.learners.job import Job
from reinforge.sim.market import CANDLE, Market, make_rules, volatility_of
from reinforge.training.fit import fit

REPEATS = 15


def own_reward(step):
    return step.log_return / step.volatility - 0.01 * (step.age > 100) * abs(step.position)


def job_of(rl=None, rows=8640, n_features=16, conv_width=1, **fields):
    """A job on the slow planted market. It skips the scaling, so that only training is measured."""
    frame, candles = planted.MARKETS["slow"].candles(START, rows, 0), np.zeros(rows, CANDLE)
    for name in ("open", "high", "low", "close"):
        candles[name] = frame[name]
    candles["usable"], candles["volatility"] = True, volatility_of(candles["close"])
    features = np.random.default_rng(0).standard_normal((rows, n_features), dtype=np.float32)
    features[:, 0] = 2 * np.log(frame["volume"] / 1000)
    market, split = Market(candles, features, make_rules(fee=planted.FEE)), rows * 3 // 4
    rl = {"reward": "pnl", **(rl or {})}
    settings = load_settings({"rl_config": rl, "conv_width": conv_width})
    return Job(settings, (market.between(32, split),), (market.between(split, rows),), 1, **fields)


def warm_up():
    fit(job_of({"train_cycles": 1}, rows=256))


def seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def compare_options(folder):
    """Taking turns, each beside a plain training."""
    shaped = {"reward": "shaped", "model_reward_parameters": {"hold_potential_enabled": True}}
    plain = job_of()
    jobs = {
        "the shaped reward": job_of(shaped),
        "a compiled custom reward": replace(plain, user_reward=own_reward),
        "TensorBoard": replace(plain, tensorboard_folder=folder),
        "TensorBoard with plot_new_best": job_of(
            {"plot_new_best": True}, tensorboard_folder=folder
        ),
    }
    for name, job in jobs.items():
        shares = [seconds(fit, plain) / seconds(fit, job) for _ in range(REPEATS)]
        print(f"| speed with {name} | {statistics.median(shares):.0%} |", flush=True)


def added_memory(rows, n_features, rl, conv_width=1):
    """In a fresh process: seconds, and the most megabytes that training and its data add."""
    warm_up()
    idle = psutil.Process().memory_info().rss
    taken = seconds(fit, job_of(rl, rows, n_features, conv_width))
    print(taken, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - idle) / 1e6)


def loading_time():
    torch.optim.AdamW([torch.zeros(1)])  # PyTorch's own late imports
    print(seconds(warm_up) - seconds(warm_up))


def in_a_fresh_process(call, **environment):
    command = [sys.executable, "-c", f"from benchmarks.costs import *; {call}"]
    return [*map(float, subprocess.check_output(command, env=os.environ | environment).split())]


def main():
    print("| measure | result |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        compare_options(folder / "boards")

        wide = "added_memory(8640, 500, {'frame_stacking': 4, 'n_envs': 64, 'train_cycles': 2}, 16)"
        print(f"| memory for the wide observation | {in_a_fresh_process(wide)[1]:.0f} MB |")
        few, many = (
            in_a_fresh_process(f"added_memory({rows}, 64, {{}})") for rows in (20_000, 200_000)
        )
        data = 180_000 * (64 * 4 + CANDLE.itemsize) / 1e6
        print(f"| time for ten times the rows | {many[0] / few[0]:.1f}x |")
        print(f"| memory for them, whose data are {data:.0f} MB | {many[1] - few[1]:.0f} MB |")

        # A file in its place keeps Numba from making a cache folder, even for root.
        package = folder / "site" / "reinforge"
        shutil.copytree(Path(reinforge.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
        for source in list(package.rglob("__init__.py")):
            source.with_name("__pycache__").touch()
        places = {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(folder / "cache")}
        first, second = (in_a_fresh_process("loading_time()", **places)[0] for _ in range(2))
        print(f"| compiling, read-only package | {first:.0f} s, then {second:.1f} s |")


if __name__ == "__main__":
    main()
