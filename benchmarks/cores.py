"""The wall time of one `freqtrade backtesting`, with one job and with two.

python -m benchmarks.cores
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.ladder import ladder_dir
from benchmarks.ladder_markets import LADDER

MARKET = replace(LADDER["moderate"], strength=0.1)
RL = {"reward": "pnl", "pool_pairs": False, "net_arch": [128, 128]}


def main():
    with tempfile.TemporaryDirectory() as folder:
        user, _, timerange = ladder_dir(Path(folder), MARKET, 0, RL, days=(365, 180))
        user.configure(freqai={"backtest_period_days": 30})

        def backtest(identifier, n_jobs, timerange):
            user.configure(freqai={"identifier": identifier, "rl_config": {"n_jobs": n_jobs}})
            started = time.perf_counter()
            trades = user.backtest(timerange, strategy="Ladder").succeeded().trades
            return time.perf_counter() - started, trades

        backtest("compiling", 2, f"{timerange[:8]}-{int(timerange[:8]) + 1}")
        (one, expected), (two, trades) = (backtest(f"jobs{n}", n, timerange) for n in (1, 2))
    pd.testing.assert_frame_equal(trades, expected)
    print(f"One job: {one:.0f} s. Two: {two:.0f} s, {one / two:.2f} times as fast.")
    print(f"Both made the same {len(trades)} trades.")


if __name__ == "__main__":
    main()
