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
from reinforge.training.warm_up import warm_up

import reinforge
from benchmarks.jobs import planted_job
from reinforge.learners.sb3.learner import check_buildable
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, settings_of

REPEATS = 15


def own_reward(step):
    return step.log_return / step.volatility - 0.01 * (step.age > 100) * abs(step.position)


def seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def compare_options(folder):
    """Taking turns, each beside a plain training."""
    shaped = {"model_reward_parameters": {"hold_potential_enabled": True}}
    plain = planted_job("slow", 0)[0]
    jobs = {
        "the shaped reward": planted_job("slow", 0, shaped)[0],
        "a compiled custom reward": replace(plain, user_reward=own_reward),
        "TensorBoard": replace(plain, tensorboard_folder=folder),
        "TensorBoard with plot_new_best": planted_job(
            "slow", 0, {"plot_new_best": True}, tensorboard_folder=folder
        )[0],
    }
    for name, job in jobs.items():
        shares = [seconds(fit, plain) / seconds(fit, job) for _ in range(REPEATS)]
        print(f"| speed with {name} | {statistics.median(shares):.0%} |", flush=True)


def added_memory(rows, n_features, rl, conv_width=1):
    """In a fresh process: seconds, and the most megabytes that training and its data add."""
    warm_up()
    idle = psutil.Process().memory_info().rss
    features = np.random.default_rng(0).standard_normal((rows, n_features), dtype=np.float32)
    market = replace(planted(rows, first_row=32), features=features)
    taken = seconds(fit, job_of(rl, market=market, freqai={"conv_width": conv_width}))
    print(taken, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - idle) / 1e6)


def loading_time():
    check_buildable(settings_of())  # PyTorch's own late imports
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
        data = 180_000 * (64 * 4 + planted(10).candles.itemsize) / 1e6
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
