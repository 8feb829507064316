"""Each algorithm with its defaults: its share of the optimal return out of sample, and its speed.

python -m benchmarks.algorithms
"""

import argparse
import statistics
import time

import numpy as np

from benchmarks.jobs import planted_job
from reinforge.training.fit import fit
from reinforge.training.importance import play_market
from tests.support.algorithms import VARIANTS
from tests.support.markets import returns_of


def measure(rl, market, seeds):
    """Mean log return, optimal log return and trades, and each training's speed."""
    results, speeds = [], []
    for seed in seeds:
        job, unseen, optimal = planted_job(market, seed, rl)
        started = time.process_time()
        outcome = fit(job)
        speeds.append(outcome.history.steps / (time.process_time() - started))
        score = returns_of(play_market(outcome.agent, job, unseen))
        results.append((score.log_returns.sum(), optimal, score.n_trades))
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
