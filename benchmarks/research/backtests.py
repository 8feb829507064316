"""The CPU time of a whole first backtest, over FreqAI's with a model that learns nothing."""

import inspect
import tempfile
from functools import partial

import pandas as pd

from benchmarks.research.turns import side_by_side
from benchmarks.speed.backtests import STRATEGY
from benchmarks.speed.workload import FEE, features
from benchmarks.user_dir import UserDir
from benchmarks.whole_backtest import (
    IDLE,
    PAIRS,
    PERIODS,
    PLAIN_STRATEGY,
    SAME_TRADES,
    TIMERANGE,
    cpu_seconds,
)
from reinforge.data.generated import PlantedMarket
from reinforge.data.generated_portfolio import CorrelatedMarket

START, ROWS = pd.Timestamp("2020-12-01", tz="UTC"), 1500 * 24
COINS = "ADA ATOM AVAX BCH BTC DOGE DOT ETC ETH FIL LINK LTC NEAR NEO SOL TRX UNI XLM XRP XTZ"
FUTURES = [f"{coin}/USDT:USDT" for coin in COINS.split()]
POOL = {"model_type": "Planner", "pool_pairs": True}
BOOK = {"model_type": "Planner", "portfolio": True}

# It learns, decides and trades as Reinforge does, and does nothing else.
STRIPPED = """
from unittest import mock

from reinforge import Reinforge
from reinforge.data.pair import PairData
from reinforge.freqai.backtest import backtest
from reinforge.freqai.features.kept import KeptFeatures

for name in "check_features", "save_chart_columns", "save_backtest":
    mock.patch.object(backtest, name, lambda *_: None).start()
mock.patch.object(KeptFeatures, "_known_key", lambda *_: None).start()
mock.patch.object(PairData, "paged_out", lambda data: data).start()


class Stripped(Reinforge):
    pass
"""


def backtest(
    pairs, frames, rl, datadir=None, timerange=TIMERANGE, name="Wide", trades=None, stripped=False
):
    """Return the seconds and trades. Without `rl` it is the floor, which can repeat `trades`."""
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(folder, pairs, "1h", datadir).configure(fee=FEE, freqai=PERIODS)
        user.config["freqai"] |= {"rl_config": rl, "model_training_parameters": {}}
        user.config["freqai"]["enabled"] = name != "WithoutFreqai"
        if pairs == FUTURES:
            user.configure(stake_amount="unlimited", dry_run_wallet=100_000)
        source, model = (STRATEGY, "Reinforge") if rl else (PLAIN_STRATEGY + SAME_TRADES, "Idle")
        user.write("strategies/Wide.py", source.format(count=64) + inspect.getsource(features))
        user.write("freqaimodels/Idle.py", IDLE)
        if stripped:  # freqtrade runs each model's file that it searches
            model = "Stripped"
            user.write("freqaimodels/Stripped.py", STRIPPED)
        if trades is not None:
            trades[["pair", "open_date", "close_date"]].to_feather(user.path / "trades.feather")
        for pair, frame in zip(pairs, frames, strict=False):
            user.store(pair, frame)
        before = cpu_seconds()
        made = user.backtest(timerange, strategy=name, model=model).succeeded().trades
        return cpu_seconds() - before, made


def planted(strength):
    market = PlantedMarket(strength=strength)
    return [market.candles(START, ROWS, seed, minutes=60) for seed in range(len(PAIRS))]


def count_orders(trades):
    return f"{sum(map(len, trades['orders'])):,} orders"


def compared(work, pairs, frames, rl, datadir=None):
    """Also time it without all that it could do without, which shows how low a ratio can go."""
    run = partial(backtest, pairs, frames, datadir=datadir)
    (ours, trades), (floor, _), (least, same) = side_by_side(
        partial(run, rl), partial(run, {}), partial(run, rl, stripped=True)
    )
    measured = f"{ours:.1f} s with {count_orders(trades)}; FreqAI's floor {floor:.1f} s"
    yield work, measured, f"{ours / floor:.2f}x"
    work = "the same without the check for look-ahead, kept features and the run's record"
    yield work, f"{least:.1f} s with {count_orders(same)}", f"{least / floor:.2f}x"


def with_an_edge(work):
    """Also time what the same trades cost freqtrade alone, which shows how low a ratio can go."""
    run = partial(backtest, PAIRS, planted(4e-4))
    _, trades = run(POOL)
    repeating = (partial(run, {}, name=x, trades=trades) for x in ("Repeating", "WithoutFreqai"))
    (ours, _), (floor, _), (same, repeated), (bare, _) = side_by_side(
        partial(run, POOL), partial(run, {}), *repeating
    )
    measured = f"{ours:.1f} s with {count_orders(trades)}; FreqAI's floor {floor:.1f} s"
    yield f"{work}, with an edge", measured, f"{ours / floor:.2f}x"
    measured = f"{same:.1f} s with {count_orders(repeated)}"
    yield "that floor if it makes the same trades, over the floor", measured, f"{same / floor:.2f}x"
    yield "those trades without FreqAI, over our backtest", f"{bare:.1f} s", f"{bare / ours:.2f}x"


def rows(options):
    book = CorrelatedMarket(len(FUTURES)).planted(START, ROWS, seed=0)
    for pairs, frames, rl in (PAIRS[:2], planted(4e-4), POOL), (FUTURES, book, BOOK):
        short = [frame[: 400 * 24] for frame in frames]
        backtest(pairs, short, rl, timerange="20220101-20220103")  # it compiles the kernels
    work = "a whole pooled Planner backtest, 8 pairs"
    if options.datadir:
        yield from compared(f"{work}, real candles", PAIRS, [], POOL, options.datadir)
    else:
        yield from compared(f"{work}, without an edge", PAIRS, planted(0.0), POOL)
    yield from with_an_edge(work)
    yield from compared("a portfolio of 20 futures pairs, with an edge", FUTURES, book, BOOK)
