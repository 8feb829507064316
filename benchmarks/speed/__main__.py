"""Reinforge against freqtrade's own environment and learner, on unmodified SB3, in one run.

python -m benchmarks.speed [--datadir DIR] [--threads 2] [--features 500]
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks.speed import backtests, loops
from benchmarks.speed.workload import Workload, load_candles

PARTS = ["loops", "backtests", "env"]
STATE_SIZE = 3  # the position's profit, side and age


def median_rates(workload, works, repeats):
    """Taking turns, so that a busy spell on the machine slows every side."""
    works[-1]()  # ours, which loads its compiled code
    turns = [[workload.rate(work) for work in works] for _ in range(repeats)]
    return [statistics.median(rates) for rates in zip(*turns, strict=True)]


def report(work, stock, ours):
    print(f"| {work} | {stock:,.0f} | {ours:,.0f} | {ours / stock:,.1f}x |", flush=True)


def compare_loops(workload, repeats):
    works = [loops.stock_stepping(workload), loops.our_stepping(workload)]
    report("environment steps, 256 environments", *median_rates(workload, works, repeats))
    shares = []
    for settings in (64, 10), (512, 4):
        sides = [side(workload, *settings) for side in (loops.stock_learning, loops.our_learning)]
        peak, stock, ours = median_rates(workload, [loops.multiplying(), *sides], repeats)
        report("MaskablePPO, batch {}, {} epochs".format(*settings), stock, ours)
        used = ours * loops.operations_per_step(workload.n_features + STATE_SIZE, settings[1])
        shares.append(f"{used / peak:.0%} of {peak / 1e9:.0f} GFLOP/s at batch {settings[0]}")
    return shares


def compare_backtests(workload, options):
    timed = partial(backtests.time_backtest, workload, train_days=options.train_days)
    stock = timed(backtests.STOCK, 1, train_cycles=options.baseline_cycles)
    if "backtests" in options.only:
        ours, wide = timed(backtests.OURS, 3), timed(backtests.OURS, 3, net_arch=[128, 128])
        report("a whole training, each side's defaults", stock[0], ours[0])
        report("the same, with our networks widened to 128x128", stock[0], wide[0])
        report("predicting 30 days, 128x128", stock[1], wide[1])
    if "env" in options.only:
        ours = timed(backtests.OURS_ON_STOCK_ENV, 1)
        report("a whole training, with the baseline's MyRLEnv on both sides", stock[0], ours[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datadir", type=Path, help="with BTC/USDT 5m; default: generated")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--features", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--train-days", type=int, default=30)
    parser.add_argument("--baseline-cycles", type=int, default=backtests.CYCLES)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()

    workload = Workload(load_candles(options.datadir), options.features, options.threads)
    torch.set_num_threads(options.threads)
    print("| steps a second | baseline | Reinforge | ratio |\n|---|---|---|---|")
    shares = []
    if "loops" in options.only:
        with threadpool_limits(options.threads):
            shares = compare_loops(workload, options.repeats)
    if options.only != ["loops"]:
        compare_backtests(workload, options)
    for share in shares:
        print(f"Training's share of the float32 matrix rate: {share}")


if __name__ == "__main__":
    main()
