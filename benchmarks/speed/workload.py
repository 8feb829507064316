"""The candles, features and clock that both sides of the speed benchmark share."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from freqtrade.data.history import load_pair_history

from reinforge.data.generated import PlantedMarket

PAIR = "BTC/USDT"
FEE = 0.001


@dataclass(frozen=True)
class Workload:
    candles: pd.DataFrame
    n_features: int
    threads: int

    @property
    def clock(self):
        """CPU time ignores other processes, but cannot show what a second thread gains."""
        return time.process_time if self.threads == 1 else time.perf_counter

    def rate(self, work):
        """Per second, of whatever `work` counts."""
        started = self.clock()
        return work() / (self.clock() - started)


def load_candles(datadir):
    if datadir:
        return load_pair_history(PAIR, "5m", datadir)
    return PlantedMarket().candles(pd.Timestamp("2024-01-01", tz="UTC"), 200 * 288, seed=0)


def features(candles, count):
    log_close = np.log(candles["close"])
    columns = {f"%-return_{n}": log_close.diff(1 + n % 16).shift(n // 16) for n in range(count)}
    return pd.DataFrame(columns).fillna(0)
