"""How soon the edge alarm sounds after a reversal, and how often it sounds while the edge lasts.

A pooled Planner trains on 365 days of the ladder's market, and is retrained every 180. The signal
turns round 60 days into the trading, or never.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import reinforge
from benchmarks.ladder_markets import LADDER, START

MARKET = replace(LADDER["faint"], strength=0.0325, useless_features=3)
FREQAI = {
    "train_period_days": 365,
    "backtest_period_days": 183,
    "rl_config": {"model_type": "Planner", "pool_pairs": True, "progress_bar": False},
}
TURN = START + pd.Timedelta(days=365 + 60)


def walk(seed, turns):
    """Return the dates on which the alarm began, and the daily returns."""
    frames = {}
    for number, pair in enumerate(MARKET.generate(MARKET.candles_in(545 if turns else 730), seed)):
        frame = pair.candles
        mirrored = 2 * np.log(1000) - frame["%-log_volume"]
        frame.loc[turns & (frame["date"] >= TURN), "%-log_volume"] = mirrored
        frames[f"P{number}/USDT"] = frame
    run = reinforge.walk_forward(reinforge.Dataset.from_frames(frames, MARKET.fee), FREQAI)
    starts = [pd.Timestamp(text.split()[5], tz="UTC") for text in run._run.info.alarms]
    return starts, run.candles.resample("D", on="date")["gain"].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=100)
    seeds = range(1000, 1000 + parser.parse_args().markets)

    lasting = [walk(seed, turns=False) for seed in seeds]
    sharpe = np.mean([days.mean() / days.std() * 365**0.5 for _, days in lasting])
    print(f"While the edge lasts, the portfolio's Sharpe ratio is {sharpe:.1f}.")
    print(f"The alarm sounded in {np.mean([bool(starts) for starts, _ in lasting]):.0%} of years.")

    # An alarm from before the turn is a false one, and does not count as finding it.
    alarms = [[date for date in walk(seed, turns=True)[0] if date > TURN] for seed in seeds]
    delays = [(dates[0] - TURN).days for dates in alarms if dates]
    print(f"It sounded within 120 days of a reversal in {len(delays) / len(seeds):.0%} of markets.")
    if delays:  # the forecast may have followed every reversal by itself
        print(f"That took a median of {np.median(delays):.0f} days.")


if __name__ == "__main__":
    main()
