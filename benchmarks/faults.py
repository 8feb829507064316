"""Killing a backtest at seeded moments and running it again; and a bot that retrains 100 times.

python -m benchmarks.faults [--only search|plain|retraining] [--kills 20]
"""

import argparse
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.experiments import PAIR, START, stored_trials
from benchmarks.planted import MARKETS
from benchmarks.user_dir import UserDir

TIMERANGE, WINDOWS, TRIALS = "20240106-20240109", 3, 8
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
QUICK_TRIALS = {"net_arch": [16], "n_epochs": 2, "batch_size": 256}

GAUGED = """
import psutil
from reinforge import Reinforge


class Gauged(Reinforge):
    def train(self, *args, **kwargs):
        model, own = super().train(*args, **kwargs), psutil.Process()
        print("GAUGE", own.memory_info().rss, own.num_fds(), len(own.children()), flush=True)
        return model
"""


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def make_user(folder, **freqai):
    user = UserDir(Path(folder), [PAIR])
    user.store(PAIR, MARKETS["fast"].candles(START, 12 * 288, 0))
    features = {"feature_parameters": {"indicator_periods_candles": [6]}}
    return user.configure(
        freqai={"train_period_days": 4, "backtest_period_days": 1, **features, **freqai}
    )


def finished_work(user):
    windows = {
        path: path.stat().st_mtime_ns for path in user.models.glob("backtesting_predictions/cb*")
    }
    trials = {
        (name, trial.number): (trial.state, trial.value, trial.params)
        for name, trials in stored_trials(user.models).items()
        for trial in trials
        if trial.state.is_finished() and "interrupted" not in trial.user_attrs
    }
    return windows, trials


def run_until(user, seconds, how=None):
    """Counts from when the model starts, since a kill during imports shows nothing."""
    quiet, family = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}, set()
    shutil.rmtree(user.models, ignore_errors=True)
    with user.started("backtesting", "--timerange", TIMERANGE, **quiet) as process:
        wait_for(user.models.exists, seconds=240)
        started = time.monotonic()
        while process.poll() is None and time.monotonic() - started < seconds:
            with suppress(psutil.NoSuchProcess):
                family |= set(psutil.Process(process.pid).children(recursive=True))
            time.sleep(0.02)
        if how:
            process.send_signal(how)
        process.wait()
        taken = time.monotonic() - started
    wait_for(lambda: all(map(has_ended, family)), seconds=10)
    return taken, process.returncode != 0


def kills(count, **freqai):
    with tempfile.TemporaryDirectory() as folder:
        user = make_user(folder, **freqai)
        expected = user.backtest(TIMERANGE).succeeded().trades[["open_date", "profit_ratio"]]
        (length, _), rng = run_until(user, 900), random.Random(0)
        hits = kept_windows = kept_trials = resumed = 0
        for number in range(count):
            hits += run_until(user, rng.uniform(0, 0.75 * length), SIGNALS[number % 3])[1]
            windows, trials = finished_work(user)
            result = user.backtest(TIMERANGE).succeeded()
            all_windows, all_trials = finished_work(user)
            assert windows.items() <= all_windows.items() and len(all_windows) == WINDOWS
            assert all(all_trials[key] == trial for key, trial in trials.items())
            if "rl_config_optuna" in freqai:
                assert len(all_trials) == WINDOWS * TRIALS
            else:
                assert result.trades[expected.columns].equals(expected)
            kept_windows, kept_trials = kept_windows + len(windows), kept_trials + len(trials)
            resumed += "Resuming from" in result.log
    return (
        f"{count} reruns finished, {hits} after an interruption; {kept_windows} windows and "
        f"{kept_trials} trials were kept, and {resumed} trainings resumed"
    )


def retraining():
    with tempfile.TemporaryDirectory() as folder:
        user = make_user(folder, live_retrain_hours=0, continual_learning=True)
        user.write("freqaimodels/Gauged.py", GAUGED)
        with user.replaying("20240106-20240106T0825", model="Gauged") as (process, file):
            status, log = process.wait(), file.read_text()
    assert status == 0, log[-6000:]
    gauges = [[*map(int, line)] for line in re.findall(r"GAUGE (\d+) (\d+) (\d+)", log)]
    tenth, last = gauges[9], gauges[-1]
    return (
        f"after training 10 and {len(gauges)}: memory {tenth[0] / 1e6:.0f} and {last[0] / 1e6:.0f} "
        f"MB, descriptors {tenth[1]} and {last[1]}, children {tenth[2]} and {last[2]}"
    )


def main():
    search = {"enabled": True, "n_trials": TRIALS, "n_jobs": 2, "search_space": QUICK_TRIALS}
    checkpointed = {"train_cycles": 300, "checkpoint_steps": 30_000}
    parts = {
        "search": lambda: kills(
            options.kills, rl_config_optuna=search, rl_config={"train_cycles": 80}
        ),
        "plain": lambda: kills(options.kills, rl_config=checkpointed),
        "retraining": retraining,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    for name in options.only:
        print(f"{name}: {parts[name]()}", flush=True)


if __name__ == "__main__":
    main()
