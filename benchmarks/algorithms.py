"""Each algorithm on realised returns: its share of the optimum out of sample, and its speed.

python -m benchmarks.algorithms
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.experiments import VARIANTS, earnings, planted_data, trained_steps, walk


def measure(rl, market, seeds):
    """Mean return, optimal return and trades, and each walk forward's steps a second."""
    results, speeds = [], []
    for seed in seeds:
        data = planted_data(market, seed)
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            run = walk(data, {"rl_config": rl, "activate_tensorboard": False}, folder)
            seconds = time.process_time() - started
            speeds.append(trained_steps(Path(folder)) / seconds)
        results.append((*earnings(run, market, data), len(run.trades)))
    return *np.mean(results, axis=0), speeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS)
    options = parser.parse_args()
    print("| algorithm | fast | slow | trades without an edge | steps a second |")
    print("|---|---|---|---|---|")
    for name in options.only:
        fast, slow, none = (
            measure(VARIANTS[name], market, options.seeds) for market in ("fast", "slow", "none")
        )
        speed = round(statistics.median(fast[3] + slow[3] + none[3]), -3)
        shares = f"{fast[0] / fast[1]:.0%} | {slow[0] / slow[1]:.0%}"
        print(f"| {name} | {shares} | {none[2]:.0f} | {speed:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
