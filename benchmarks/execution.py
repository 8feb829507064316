"""How well the agent works orders: beside dynamic programming, and on real candles.

Without --datadir it trains on generated markets, and is tested on a year of other candles. With it,
it walks forward through the real 5m candles with the orders of a moving-average crossover.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import reinforge
from benchmarks.execution_markets import STAKE, OrderMarket, share_of_optimum
from reinforge.report.execution import benchmarks

MARKETS = {
    "short-lived": OrderMarket(),
    "one candle": OrderMarket(persistence=0.0, strength=0.0006),
    "faint": OrderMarket(strength=0.0002),
    "slow, 24 candles": OrderMarket(persistence=0.8, strength=0.0002, n_candles=24),
    "deep, 6 candles": OrderMarket(stakes=10, n_candles=6),
    "volume moves too": OrderMarket(volume_swing=0.5),
    "no signal": OrderMarket(strength=0.0),
}
REAL_PAIRS = ("BTC/USDT", "ETH/USDT", "SOL/USDT", "XRP/USDT")


def generated(names, seeds, days):
    print("market | TWAP's cost | best advantage | agent's | share of the best | cost / TWAP's")
    for name in names:
        market, results = MARKETS[name], []
        for seed in seeds:
            freqai = market.freqai() | {"model_training_parameters": {"seed": seed}}
            model = reinforge.train(market.dataset(market.frame(days, seed)), freqai)
            results.append(market.mean_costs(model, market.frame(365, 1000 + seed)))
        mean = 1e4 * pd.DataFrame(results).mean()
        shares = [f"{share_of_optimum(each):.0%}" for each in results if market.strength]
        ratios = [f"{each['agent'] / each['twap']:.3f}" for each in results]
        figures = mean["twap"], mean["twap"] - mean["best"], mean["twap"] - mean["agent"]
        cells = name, *(f"{each:.2f}" for each in figures), ", ".join(shares), ", ".join(ratios)
        print(" | ".join(cells), flush=True)


def real_frame(path):
    """The features and the signals of the recipe in docs/execution.md."""
    frame = pd.read_feather(path)
    log_close, log_volume = np.log(frame["close"]), np.log1p(frame["volume"])
    for period in (1, 3, 12):
        frame[f"%-return_{period}"] = log_close.diff(period)
        frame[f"%-volume_{period}"] = (
            log_volume.rolling(period).mean() - log_volume.rolling(96).mean()
        )
    frame["%-minute"] = frame["date"].dt.minute
    is_up = frame["close"].rolling(24).mean() > frame["close"].rolling(96).mean()
    was_up = is_up.shift(fill_value=False)
    return frame.assign(enter_long=is_up & ~was_up, exit_long=was_up & ~is_up)


def real(datadir, stake):
    frames = {
        pair: real_frame(datadir / f"{pair.replace('/', '_')}-5m.feather") for pair in REAL_PAIRS
    }
    data = reinforge.Dataset.from_frames(frames, fee=0.001, stoploss=-0.05, stake_amount=stake)
    rl = {"action_space": "execution", "impact": 1, "pool_pairs": True, "progress_bar": False}
    freqai = {"train_period_days": 30, "backtest_period_days": 14, "rl_config": rl}
    run = reinforge.walk_forward(data, freqai)
    print(run.verdict)
    print(pd.DataFrame(benchmarks(run.orders)).round(2).to_string(index=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=list(MARKETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--days", type=int, default=60, help="of generated candles to train on")
    parser.add_argument("--datadir", type=Path)
    parser.add_argument("--stake", type=float, default=20 * STAKE, help="on the real candles")
    given = parser.parse_args()
    if given.datadir:
        real(given.datadir, given.stake)
    else:
        generated(given.markets, given.seeds, given.days)


if __name__ == "__main__":
    main()
