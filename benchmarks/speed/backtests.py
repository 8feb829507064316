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
from unittest import mock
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

# The part of the stock training that grows with its budget.
TIMED_LEARNING = """def fit(self, *args, **kwargs):
        def learn(model, learn=self.MODELCLASS.learn, **options):
            return self.timed("learn", learn, model, **options)

        with mock.patch.object(self.MODELCLASS, "learn", learn):
            return super().fit(*args, **kwargs)
"""

STOCK = (
    "freqtrade.freqai.prediction_models.ReinforcementLearner",
    "ReinforcementLearner",
    TIMED_LEARNING,
)
OURS = ("reinforge", "Reinforge", "")
OURS_ON_STOCK_ENV = ("reinforge", "Reinforge", "MyRLEnv = stock.ReinforcementLearner.MyRLEnv")
CYCLES = 25
ROLLOUT = 2048  # both sides train whole rollouts, of this size with 30 days


def time_backtest(workload, model, windows, train_days, **rl_config):
    """The median training steps, and predicted candles, a second over 30-day windows.

    The stock learner may be given fewer `train_cycles` than CYCLES. The time of its learning loop
    is then scaled up to those, so that its fixed costs count once, as ours do.
    """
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

    def steps(cycles):
        return ROLLOUT * math.ceil(cycles * train_days * 288 * 0.75 / ROLLOUT)

    training = seconds("train")
    if model is STOCK:
        training += seconds("learn") * (steps(CYCLES) / steps(rl["train_cycles"]) - 1)
    cycles = CYCLES if model is STOCK else rl["train_cycles"]
    return steps(cycles) / training, 30 * 288 / seconds("predict")
