"""How the CPU time of `walk_forward` grows with the pairs, and with the windows."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

import reinforge
from benchmarks.portfolio import PORTFOLIO
from benchmarks.portfolio_markets import MARKETS, START
from benchmarks.research.turns import side_by_side
from benchmarks.speed.workload import FEE, features
from reinforge.data.generated import PlantedMarket

PLANNER = {"model_type": "Planner", "pool_pairs": True, "progress_bar": False}
MARKET = replace(MARKETS["relative"], strength=0.02, train_days=120, trade_days=90)
TRAINING_DAYS, WINDOWS, WINDOW_DAYS = 365, 24, 7


def walk(frames, train_days, window_days, can_short=False, **rl):
    data = reinforge.Dataset.from_frames(frames, FEE, can_short=can_short)
    periods = {"train_period_days": train_days, "backtest_period_days": window_days}
    started = time.process_time()
    run = reinforge.walk_forward(data, periods | {"rl_config": PLANNER | rl})
    assert len(run.trades), "It made no trade."
    return time.process_time() - started, run.weights


def book(market):
    return walk(market.generate(0).frames, market.train_days, 30, True, portfolio=PORTFOLIO)


def pool(trade_days, window_days):
    count = 24 * (TRAINING_DAYS + trade_days)
    candles = (PlantedMarket().candles(START, count, seed, minutes=60) for seed in range(8))
    frames = {f"C{n}/USDT": own.join(features(own, 64)) for n, own in enumerate(candles)}
    return walk(frames, TRAINING_DAYS, window_days)


def rows(options):
    book(replace(MARKET, strength=0.1, train_days=30, trade_days=5))  # it loads the kernels
    books = (partial(book, replace(MARKET, pairs=pairs)) for pairs in (20, 200))
    (few, _), (many, _) = side_by_side(*books, seconds=0)
    work = "ten times the pairs, in a portfolio's walk forward"
    yield work, f"200 pairs {many:.1f} s; 20 pairs {few:.1f} s", f"{many / few:.1f}x"

    days = WINDOWS * WINDOW_DAYS
    pool(WINDOW_DAYS, WINDOW_DAYS)
    periods = (WINDOW_DAYS, WINDOW_DAYS), (days, days), (days, WINDOW_DAYS)
    (first, _), (one, whole), (seconds, weights) = side_by_side(
        *(partial(pool, *each) for each in periods), seconds=60
    )
    assert np.mean(np.sign(weights) == np.sign(whole)) > 0.95, "They trade otherwise."
    measured = f"{seconds:.1f} s; the first alone {first:.1f} s; one as long as all {one:.1f} s"
    yield (
        f"{WINDOWS} overlapping windows against 1",
        measured,
        f"{seconds / first:.1f}x; {seconds / one:.1f}x",
    )
