"""The share of the optimum that is found on the ladder, in walk forwards of the API.

python -m benchmarks.ladder RESULTS.jsonl [--markets ...] [--agents ...] [--seeds ...]

Each walk's result is added to the file, and one that is there already is not run again.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd

import reinforge
from benchmarks.ladder_markets import LADDER, START, share_of_optimum
from benchmarks.user_dir import UserDir

TRAINING_DAYS, TRADING_DAYS = 365, 180
AGENTS = {
    "Planner": {"model_type": "Planner"},
    "PPO-forecast": {},
    "PPO-pnl": {"reward": "pnl"},
}
STRATEGY = """
import pandas as pd

from reinforge import ReinforgeStrategyBase


class Ladder(ReinforgeStrategyBase):
    stoploss = -0.99

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        coin = metadata["pair"].partition("/")[0]
        features = pd.read_feather(self.config["user_data_dir"] / f"{coin}.feather")
        dataframe = dataframe.merge(features, on="date", how="left")
        return super().feature_engineering_standard(dataframe, metadata)
"""


def named_pairs(market, days, seed):
    generated = market.generate(market.candles_in(days) + 1, seed)
    return {f"LADDER{number}/USDT": pair for number, pair in enumerate(generated)}


def ladder_dir(folder, market, seed, rl, days=(TRAINING_DAYS, TRADING_DAYS)):
    """Return a user directory with the market's candles, its pairs by name, and the timerange."""
    pairs = named_pairs(market, sum(days), seed)
    user = UserDir(folder, pairs, "1h")
    user.write("strategies/Ladder.py", STRATEGY)
    periods = {"train_period_days": days[0], "backtest_period_days": days[1]}
    # freqtrade would keep as many candles as the longest period from being traded.
    unused = {"feature_parameters": {"indicator_periods_candles": [1]}}
    user.configure(fee=market.fee, freqai=periods | unused)
    user.config["freqai"]["rl_config"] = {"pool_pairs": True, **rl}
    for name, pair in pairs.items():
        user.store(name, pair.candles.filter(regex="^[^%]"))
        pair.candles.filter(regex="date|%").to_feather(folder / f"{name.partition('/')[0]}.feather")
    first, last = (START + pd.Timedelta(days=count) for count in (days[0], sum(days)))
    return user, pairs, f"{first:%Y%m%d}-{last:%Y%m%d}"


def share_of(trades, pairs, first):
    """Return the share of the optimum that `trades` expect, from row `first` on."""
    positions = []
    for name, pair in pairs.items():
        held, dates = np.zeros(len(pair.candles)), pair.candles["date"]
        for trade in trades[trades["pair"] == name].itertuples():
            # An order at a candle's open was decided on the row before.
            start, stop = dates.searchsorted([trade.open_date, trade.close_date]) - 1
            held[start:stop] = -1 if trade.is_short else 1
        positions.append(held[first:])
    return share_of_optimum(list(pairs.values()), positions, first)


def climb(name, agent, seed):
    market = LADDER[name]
    pairs = named_pairs(market, TRAINING_DAYS + TRADING_DAYS, seed)
    data = reinforge.Dataset.from_frames({n: pair.candles for n, pair in pairs.items()}, market.fee)
    periods = {"train_period_days": TRAINING_DAYS, "backtest_period_days": TRADING_DAYS}
    rl = {"pool_pairs": True, "progress_bar": False, **AGENTS[agent]}
    trades = reinforge.walk_forward(data, periods | {"rl_config": rl}).trades
    share = share_of(trades, pairs, market.candles_in(TRAINING_DAYS)) if market.strength else None
    return {"market": name, "agent": agent, "seed": seed, "share": share, "trades": len(trades)}


def describe(runs):
    if runs["share"].isna().all():
        return f"{runs['trades'].mean():g} trades ({', '.join(map(str, runs['trades']))})"
    shares = runs["share"]
    return f"{shares.mean():.0%} ({shares.min():.0%} to {shares.max():.0%}, {len(runs)} seeds)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--markets", nargs="+", choices=LADDER, default=list(LADDER))
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS)[:2])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 105))
    options = parser.parse_args()
    options.results.touch()
    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    done = {(row["seed"], row["agent"], row["market"]) for row in rows}
    for seed, agent, name in itertools.product(options.seeds, options.agents, options.markets):
        if (seed, agent, name) not in done:
            rows.append(climb(name, agent, seed))
            with options.results.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
            print(rows[-1], flush=True)
    cells = pd.DataFrame(rows).groupby(["market", "agent"], sort=False).apply(describe)
    print(cells.unstack().to_string())


if __name__ == "__main__":
    main()
