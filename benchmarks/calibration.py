"""How often the report is right, on markets whose truth is known.

python -m benchmarks.calibration [intervals] [verdicts] [tries] [seeds]
"""

import argparse
import itertools
from collections import Counter

import numpy as np
import pandas as pd

from benchmarks import experiments
from reinforge.records.run import Run, RunInfo
from reinforge.report import statistics
from reinforge.report.comparison import Comparison
from reinforge.report.verdict import EDGE, Verdict

# Of an hour's return. 0.0012 is 137% a month.
DRIFTS = {"flat": 0.0, "rising": 0.0012, "soaring": 0.0036, "falling": -0.0012}
HOURS = pd.date_range("2024-01-01", periods=30 * 24, freq="h", tz="UTC")


def noise(rng, drift=0.0):
    return drift + 0.007 * rng.standard_t(5, len(HOURS)) / np.sqrt(5 / 3)


def random_run(returns, rng):
    """A run that trades without skill or fees. Trained agents would mostly stay out of noise."""
    held = np.repeat(rng.random(len(HOURS) // 4) < 0.5, 4).astype(float)
    columns = {"market_return": returns, "held": held, "gain": held * returns, "fees": 0.0}
    trades = pd.DataFrame({"open_date": HOURS[np.diff(held, prepend=0) > 0]})
    candles = {"A/B": pd.DataFrame({"date": HOURS, **columns})}
    return Run("random", RunInfo.starting(), candles, trades, [])


def intervals():
    rng = np.random.default_rng(100)
    for n_days in (14, 30, 90):
        ends = [
            statistics.interval(rng.standard_t(5, n_days), statistics.total) for _ in range(2000)
        ]
        covered = np.mean([low <= 0 <= high for low, high in ends])
        print(f"| 90% intervals that cover the truth, on {n_days} days of noise | {covered:.0%} |")


def verdicts():
    rng = np.random.default_rng(101)
    for name, drift in DRIFTS.items():
        found = [Verdict.of(random_run(noise(rng, drift), rng)).headline for _ in range(400)]
        print(
            f"| random trades called an edge, 400 {name} markets | {found.count(EDGE) / 400:.1%} |"
        )
    walks = [
        experiments.walk(experiments.planted_data("slow", seed), {}) for seed in range(100, 110)
    ]
    edges = sum(run.verdict.startswith(EDGE) for run in walks)
    print(f"| PPO called an edge, 10 slow planted markets | {edges} |")


def tries():
    rng, alone, allowed = np.random.default_rng(102), 0, 0
    for _ in range(400):
        returns = noise(rng)
        best = max((random_run(returns, rng) for _ in range(20)), key=lambda run: run.gains.sum())
        alone += Verdict.of(best).headline == EDGE
        allowed += Verdict.of(best, n_tried=20).headline == EDGE
    print(f"| the best of 20 runs on noise called an edge, 400 markets | {allowed / 400:.1%} |")
    print(f"| the same, if the other 19 were not counted | {alone / 400:.1%} |")


def seeds():
    """PPO trains on 20 days and trades 10, four times."""

    def walk(data, seed, **rl):
        periods = {"train_period_days": 20, "backtest_period_days": 10, "rl_config": rl}
        return experiments.walk(data, periods | {"model_training_parameters": {"seed": seed}})._run

    def is_different(a, b):
        return Comparison.of(a, b).headline.endswith("did better")

    same, worse = Counter(), Counter()
    for market, number in itertools.product(("slow", "fast"), (100, 101)):
        data = experiments.planted_data(market, number)
        runs = [walk(data, seed) for seed in range(5)]
        same.update(is_different(a, b) for a, b in itertools.combinations(runs, 2))
        timid = walk(data, 0, model_reward_parameters={"turnover_penalty": 0.005})
        worse.update(is_different(timid, run) for run in runs)
    print(f"| two seeds of one config called different | {same[True]} of {same.total()} |")
    print(f"| a config that fears fees called different | {worse[True]} of {worse.total()} |")


def main():
    parts = {part.__name__: part for part in (intervals, verdicts, tries, seeds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="default: all")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
