"""The workload of a whole backtest, and FreqAI with a model that learns nothing, as its floor."""

import resource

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
# Added to it, this makes the long trades of another backtest, with no work of its own.
SAME_TRADES = """
class Repeating(Wide):
    def populate_entry_trend(self, dataframe, metadata):
        trades = pd.read_feather(self.config["user_data_dir"] / "trades.feather")
        own, filled = trades[trades["pair"] == metadata["pair"]], dataframe["date"].shift(-1)
        return dataframe.assign(
            enter_long=filled.isin(own["open_date"]).astype(int),
            exit_long=filled.isin(own["close_date"]).astype(int),
        )


class WithoutFreqai(Repeating):
    def populate_indicators(self, dataframe, metadata):
        return dataframe
"""


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
