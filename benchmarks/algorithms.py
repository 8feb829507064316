"""Each algorithm on realised returns: its share of the optimum out of sample, and its speed.

python -m benchmarks.algorithms
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.experiments import VARIANTS, earnings, planted_data, trained_steps, walk


def measure(rl, market, seeds):
    """Each seed's return, optimal return, trades, and steps a second over its walk forward."""
    results = []
    for seed in seeds:
        data = planted_data(market, seed)
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            run = walk(data, {"rl_config": rl, "activate_tensorboard": False}, folder)
            speed = trained_steps(Path(folder)) / (time.process_time() - started)
        results.append((*earnings(run, market, data), len(run.trades), speed))
    return pd.DataFrame(results, columns=["earned", "optimal", "trades", "speed"])


def table_row(name, fast, slow, none):
    cells = [
        name,
        f"{fast['earned'].sum() / fast['optimal'].sum():.0%}",
        f"{slow['earned'].sum() / slow['optimal'].sum():.0%}",
        f"{(slow['earned'] / slow['optimal']).min():.0%}",
        f"{none['trades'].mean():.0f}",
        f"{round(pd.concat([fast, slow, none])['speed'].median(), -3):,.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many, from 0")
    parser.add_argument("--slow-seeds", type=int, help="the same for the slow market alone")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS)
    options = parser.parse_args()
    counts = {"fast": options.seeds, "slow": options.slow_seeds or options.seeds}
    counts["none"] = options.seeds
    print("| algorithm | fast | slow | its worst seed | trades without an edge | steps a second |")
    print("|---|---|---|---|---|---|")
    for name in options.only:
        results = [measure(VARIANTS[name], market, range(n)) for market, n in counts.items()]
        print(table_row(name, *results), flush=True)


if __name__ == "__main__":
    main()
