"""Whole trainings and predictions, timed inside the real `freqtrade backtesting`."""

import inspect
import math
import re
import statistics
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.speed.workload import FEE, PAIR, features
from benchmarks.user_dir import UserDir

STRATEGY = """
import numpy as np
import pandas as pd
from reinforge import ReinforgeStrategyBase


class Wide(ReinforgeStrategyBase):
    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe = dataframe.join(features(dataframe, {count}))
        return super().feature_engineering_standard(dataframe, metadata)

"""

TIMED = """
import time
import torch
from freqtrade.freqai.prediction_models import ReinforcementLearner as stock
from {module} import {parent}


class Timed({parent}):
    {member}

    def train(self, *args, **kwargs):
        torch.set_num_threads({threads})  # the stock model would halve it
        return self.timed("train", super().train, *args, **kwargs)

    def predict(self, *args, **kwargs):
        return self.timed("predict", super().predict, *args, **kwargs)

    def timed(self, name, method, *args, **kwargs):
        started = time.{clock}()
        result = method(*args, **kwargs)
        print(f"TIMED {{name}} {{time.{clock}() - started}}")
        return result
"""

STOCK = ("freqtrade.freqai.prediction_models.ReinforcementLearner", "ReinforcementLearner", "")
OURS = ("reinforge", "Reinforge", "")
OURS_ON_STOCK_ENV = ("reinforge", "Reinforge", "MyRLEnv = stock.ReinforcementLearner.MyRLEnv")
CYCLES = 25
ROLLOUT = 2048  # both sides train whole rollouts, of this size with 30 days


def time_backtest(workload, model, windows, train_days, **rl_config):
    """The median training steps, and predicted candles, a second over 30-day windows."""
    first = workload.candles["date"].iloc[0].ceil("D") + pd.Timedelta(days=train_days + 1)
    last = first + pd.Timedelta(days=30 * windows)
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(Path(folder), [PAIR])
        user.store(PAIR, workload.candles)
        source = STRATEGY.format(count=workload.n_features) + inspect.getsource(features)
        user.write("strategies/Wide.py", source)
        names = dict(zip(("module", "parent", "member"), model, strict=True))
        names["clock"] = workload.clock.__name__
        user.write("freqaimodels/Timed.py", TIMED.format(threads=workload.threads, **names))
        periods = {"train_period_days": train_days, "backtest_period_days": 30}
        user.configure(fee=FEE, freqai=periods)
        # The stock model has no default for the first two.
        needed = {"train_cycles": CYCLES, "model_reward_parameters": {}}
        user.config["freqai"]["rl_config"] = rl = {
            **needed,
            "cpu_count": workload.threads,
            "progress_bar": False,
            "reward": "pnl",
            **rl_config,
        }
        timerange = f"{first:%Y%m%d}-{last:%Y%m%d}"
        log = user.backtest(timerange, strategy="Wide", model="Timed").succeeded().log

    def seconds(name):
        return statistics.median(map(float, re.findall(rf"TIMED {name} (\S+)", log)))

    steps = ROLLOUT * math.ceil(rl["train_cycles"] * train_days * 288 * 0.75 / ROLLOUT)
    return steps / seconds("train"), 30 * 288 / seconds("predict")
