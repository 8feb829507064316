"""How much of a planted edge the default settings find, out of sample, in freqtrade's backtester.

python -m benchmarks.learning
"""

import argparse
import inspect
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import planted
from benchmarks.user_dir import UserDir

STRATEGY = """
from reinforge import ReinforgeStrategyBase


class Planted(ReinforgeStrategyBase):
    stoploss = -0.99
    startup_candle_count = 200

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe = dataframe.join(features(dataframe))
        return super().feature_engineering_standard(dataframe, metadata)
"""


def backtest_planted(folder, markets, seeds, days=30):
    """Train for `days` and trade as many, one pair for each market and seed, in one backtest."""
    start = pd.Timestamp("2024-01-01", tz="UTC")
    first, last = start + pd.Timedelta(days=days + 1), start + pd.Timedelta(days=2 * days + 1)
    cases = {f"{name.upper()}{seed}/USDT": (name, seed) for name in markets for seed in seeds}
    user = UserDir(folder, cases)
    user.write("strategies/Planted.py", inspect.getsource(planted) + STRATEGY)
    periods = {"train_period_days": days, "backtest_period_days": days}
    user.configure(fee=planted.FEE, freqai=periods)
    user.config["freqai"] |= {"rl_config": {}, "model_training_parameters": {}}

    optimal = {}
    for pair, (name, seed) in cases.items():
        market = markets[name]
        candles = market.candles(start, (2 * days + 1) * 288 + 1, seed)
        user.store(pair, candles)
        optimal[pair] = planted.optimal_return(market, candles[candles["date"] >= first])

    trades = user.backtest(f"{first:%Y%m%d}-{last:%Y%m%d}", strategy="Planted").succeeded().trades
    rows = []
    for pair, (name, seed) in cases.items():
        profits = trades.loc[trades["pair"] == pair, "profit_ratio"].astype(float)
        rows.append((name, seed, profits.sum(), optimal[pair], len(profits)))
    return pd.DataFrame(rows, columns=["market", "seed", "net_return", "optimal", "trades"])


def summarise(results):
    means = results.drop(columns="seed").groupby("market", sort=False).mean()
    means["share"] = means["net_return"] / means["optimal"].where(means["optimal"] > 0)
    return means


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as folder:
        results = backtest_planted(Path(folder), planted.MARKETS, seeds)
    print(results.round(3).to_string(index=False), summarise(results).round(3), sep="\n\n")


if __name__ == "__main__":
    main()
