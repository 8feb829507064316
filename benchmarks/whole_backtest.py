"""The CPU time of a whole backtest, against FreqAI with a model that learns nothing.

python -m benchmarks.whole_backtest [--datadir DIR]
"""

import argparse
import inspect
import resource
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.speed.backtests import STRATEGY
from benchmarks.speed.workload import FEE, features
from benchmarks.user_dir import UserDir
from reinforge.data.generated import PlantedMarket

PAIRS = [f"{coin}/USDT" for coin in ("BTC", "ETH", "XRP", "ADA", "TRX", "LTC", "LINK", "DOGE")]
TIMERANGE, PERIODS = "20220101-20241216", {"train_period_days": 365, "backtest_period_days": 180}

# FreqAI's own loop, splitting and scaling, around a model that always waits.
IDLE = """
from freqtrade.freqai.base_models.BaseRegressionModel import BaseRegressionModel
from sklearn.dummy import DummyRegressor


class Idle(BaseRegressionModel):
    def fit(self, data_dictionary, dk, **kwargs):
        rows, labels = data_dictionary["train_features"], data_dictionary["train_labels"]
        return DummyRegressor().fit(rows, labels)
"""
PLAIN_STRATEGY = """
import numpy as np
import pandas as pd
from freqtrade.strategy import IStrategy


class Wide(IStrategy):
    stoploss = -0.99

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        return dataframe.join(features(dataframe, {count}))

    def set_freqai_targets(self, dataframe, **kwargs):
        return dataframe.assign(**{{"&-change": dataframe["close"].pct_change().fillna(0)}})

    def populate_indicators(self, dataframe, metadata):
        return self.freqai.start(dataframe, metadata, self)

    def populate_entry_trend(self, dataframe, metadata):
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        return dataframe

"""
SIDES = {
    "FreqAI, learning nothing": ("Idle", PLAIN_STRATEGY, {}),
    "Planner, pooled": ("Reinforge", STRATEGY, {"model_type": "Planner", "pool_pairs": True}),
    "PPO, each pair alone": ("Reinforge", STRATEGY, {"model_type": "PPO"}),
}


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(model, strategy, rl_config, datadir):
    """Seconds and trades."""
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(folder, PAIRS, "1h", datadir).configure(fee=FEE, freqai=PERIODS)
        user.config["freqai"]["rl_config"] = rl_config
        user.config["freqai"]["model_training_parameters"] = {}
        user.write("strategies/Wide.py", strategy.format(count=64) + inspect.getsource(features))
        user.write("freqaimodels/Idle.py", IDLE)
        for seed, pair in enumerate([] if datadir else PAIRS):
            start = pd.Timestamp("2020-12-01", tz="UTC")
            user.store(pair, PlantedMarket().candles(start, 1500 * 24, seed, minutes=60))
        before = cpu_seconds()
        trades = user.backtest(TIMERANGE, strategy="Wide", model=model).succeeded().trades
        return cpu_seconds() - before, len(trades)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datadir", type=Path, help="with 1h candles; default: generated")
    parser.add_argument("--without-ppo", action="store_true")
    options = parser.parse_args()
    print("| model | seconds | ratio | trades |\n|---|---|---|---|")
    baseline = None
    for name in list(SIDES)[: 2 if options.without_ppo else None]:
        seconds, trades = measure(*SIDES[name], options.datadir)
        baseline = baseline or seconds
        print(f"| {name} | {seconds:.0f} | {seconds / baseline:.1f}x | {trades} |", flush=True)


if __name__ == "__main__":
    main()
