"""What the search recovers from poor settings, and what pruning, jobs and kept processes save.

python -m benchmarks.search
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.experiments import earnings, planted_data, stored_trials, walk

POOR = {"learning_rate": 1e-5, "gamma": 0.5, "ent_coef": 0.0}


def run(seeds, **search):
    """The out-of-sample share of the optimal return, and each study's trials."""
    freqai = {"model_training_parameters": POOR, "rl_config_optuna": search}
    results, studies = [], []
    for seed in seeds:
        data = planted_data("slow", seed)
        with tempfile.TemporaryDirectory() as folder:
            results.append(earnings(walk(data, freqai, folder), "slow", data))
            studies += stored_trials(Path(folder)).values()
    earned, optimal = np.sum(results, axis=0)
    return earned / optimal, studies


def steps(studies):
    return sum(trial.user_attrs["steps"] for trials in studies for trial in trials)


def trials_a_minute(n_jobs, n_trials):
    """From the first trial, which waits for the workers to start, and from the third.

    The trials are the same random ones for any `n_jobs`.
    """
    search = {"n_trials": n_trials, "n_startup_trials": n_trials, "pruner": "none"}
    _, (trials,) = run([0], enabled=True, n_jobs=n_jobs, **search)
    end = max(trial.datetime_complete for trial in trials)
    return [
        60 * (n_trials - first) / (end - trials[first].datetime_start).total_seconds()
        for first in (0, 2)
    ]


def compare_jobs(repeats, n_trials):
    ratios = []
    for repeat in range(repeats):
        order = (2, 1) if repeat % 2 else (1, 2)  # so that a drift in speed favours neither
        rates = {n_jobs: np.array(trials_a_minute(n_jobs, n_trials)) for n_jobs in order}
        ratios.append(rates[2] / rates[1])
        print(
            f"trials a minute, with and without the start: one job {rates[1].round(1)}, "
            f"two {rates[2].round(1)}, ratios {ratios[-1].round(2)}",
            flush=True,
        )
    print(f"median ratios: {np.median(ratios, axis=0).round(2)}")


def compare_starts():
    """Trials so short that starting their SubprocVecEnv is most of the work."""
    data, search = planted_data("slow", 0, days=2), {"enabled": True, "n_trials": 9}
    for kind in ("dummy", "subproc"):  # the first loads what any training needs
        rl = {"vec_env": kind, "n_envs": 4, "train_cycles": 1, "n_eval_steps": 10**6}
        freqai = {"train_period_days": 1, "rl_config": rl, "rl_config_optuna": search}
        with tempfile.TemporaryDirectory() as folder:
            walk(data, freqai, folder)
            (trials,) = stored_trials(Path(folder)).values()
    first, *later = (trial.duration.total_seconds() for trial in trials)
    print(f"seconds a trial in four processes: the first {first:.1f}, then {np.median(later):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--only", choices=["recovery", "jobs", "starts"])
    parser.add_argument("--repeats", type=int, default=3, help="of the comparison of jobs")
    parser.add_argument("--trials", type=int, default=100, help="in the comparison of jobs")
    options = parser.parse_args()
    if options.only in (None, "recovery"):
        print(f"poor settings, no search: {run(options.seeds)[0]:.0%} of the optimal return")
        for pruner in ("hyperband", "none"):
            share, studies = run(options.seeds, enabled=True, n_trials=30, pruner=pruner)
            print(f"30 trials, pruner {pruner}: {share:.0%}, {steps(studies):,} steps", flush=True)
    if options.only in (None, "jobs"):
        compare_jobs(options.repeats, options.trials)
    if options.only in (None, "starts"):
        compare_starts()


if __name__ == "__main__":
    main()
