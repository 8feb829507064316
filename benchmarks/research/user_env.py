"""A whole training on a reward-only `MyRLEnv`, against freqtrade's own learner on the same class.

Both are timed inside `freqtrade backtesting`, in CPU time, with their fixed costs.
"""

from collections.abc import Iterator

from benchmarks.speed.backtests import OURS_ON_STOCK_ENV, STOCK, time_backtest
from benchmarks.speed.workload import Workload, load_candles

# The baseline's cycles, of 25, by the days to train on. Its time is scaled up from those.
BASELINE_CYCLES = {30: 3, 10: 8}


def rows(options) -> Iterator[tuple[str, str, str]]:
    workload = Workload(load_candles(options.datadir), n_features=64, threads=1)
    time_backtest(workload, OURS_ON_STOCK_ENV, 1, 10, train_cycles=1)  # compiles the kernels
    for days, cycles in BASELINE_CYCLES.items():
        stock, _ = time_backtest(workload, STOCK, 1, days, train_cycles=cycles)
        ours, _ = time_backtest(workload, OURS_ON_STOCK_ENV, 1, days)
        yield (
            f"a reward-only `MyRLEnv` against the stock learner, training on {days} days",
            f"{ours:,.0f} steps a second against {stock:,.0f}",
            f"{ours / stock:.0f}x",
        )
