"""The CPU time of a whole first backtest, over FreqAI's with a model that learns nothing."""

import inspect
import tempfile

import pandas as pd

from benchmarks.speed.backtests import STRATEGY
from benchmarks.speed.workload import FEE, features
from benchmarks.user_dir import UserDir
from benchmarks.whole_backtest import IDLE, PAIRS, PERIODS, PLAIN_STRATEGY, TIMERANGE, cpu_seconds
from reinforge.data.generated import PlantedMarket
from reinforge.data.generated_portfolio import CorrelatedMarket

START, ROWS = pd.Timestamp("2020-12-01", tz="UTC"), 1500 * 24
COINS = "ADA ATOM AVAX BCH BTC DOGE DOT ETC ETH FIL LINK LTC NEAR NEO SOL TRX UNI XLM XRP XTZ"
FUTURES = [f"{coin}/USDT:USDT" for coin in COINS.split()]
POOL = {"model_type": "Planner", "pool_pairs": True}
BOOK = {"model_type": "Planner", "portfolio": True}


def backtest(pairs, frames, rl, datadir=None, timerange=TIMERANGE):
    """Return the seconds and the orders. Without `rl` it is the floor."""
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(folder, pairs, "1h", datadir).configure(fee=FEE, freqai=PERIODS)
        user.config["freqai"] |= {"rl_config": rl, "model_training_parameters": {}}
        if pairs == FUTURES:
            user.configure(stake_amount="unlimited", dry_run_wallet=100_000)
        strategy, model = (STRATEGY, "Reinforge") if rl else (PLAIN_STRATEGY, "Idle")
        user.write("strategies/Wide.py", strategy.format(count=64) + inspect.getsource(features))
        user.write("freqaimodels/Idle.py", IDLE)
        for pair, frame in zip(pairs, frames, strict=False):
            user.store(pair, frame)
        before = cpu_seconds()
        trades = user.backtest(timerange, strategy="Wide", model=model).succeeded().trades
        return cpu_seconds() - before, sum(map(len, trades["orders"]))


def planted(strength):
    market = PlantedMarket(strength=strength)
    return [market.candles(START, ROWS, seed, minutes=60) for seed in range(len(PAIRS))]


def compared(work, pairs, frames, rl, datadir=None):
    (floor, _), (ours, orders) = (backtest(pairs, frames, own, datadir) for own in ({}, rl))
    measured = f"{ours:.1f} s with {orders:,} orders; FreqAI's floor {floor:.1f} s"
    return work, measured, f"{ours / floor:.2f}x"


def rows(options):
    book = CorrelatedMarket(len(FUTURES)).planted(START, ROWS, seed=0)
    for pairs, frames, rl in (PAIRS[:2], planted(4e-4), POOL), (FUTURES, book, BOOK):
        short = [frame[: 400 * 24] for frame in frames]
        backtest(pairs, short, rl, timerange="20220101-20220103")  # it compiles the kernels
    work = "a whole pooled Planner backtest, 8 pairs"
    if options.datadir:
        yield compared(f"{work}, real candles", PAIRS, [], POOL, options.datadir)
    else:
        yield compared(f"{work}, without an edge", PAIRS, planted(0.0), POOL)
    yield compared(f"{work}, with an edge", PAIRS, planted(4e-4), POOL)
    yield compared("a portfolio of 20 futures pairs, with an edge", FUTURES, book, BOOK)
