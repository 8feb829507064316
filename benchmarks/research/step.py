"""A portfolio's step with its risk update, against cvxportfolio's on the same problem.

Both are given the same returns, forecasts, risk aversion, costs and limits, and each estimates its
own risk. cvxportfolio's time is that of its policy alone, with the faster of two risk models.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.portfolio_markets import MARKETS
from reinforge.config import load_settings
from reinforge.data.panel import Panel
from reinforge.envs.book import Book
from reinforge.portfolio.allocator import Allocator
from reinforge.portfolio.rebalancing import Rebalancer
from reinforge.portfolio.risk import RiskModel, candle_returns
from reinforge.sim.market import CANDLE, make_rules

PEER, PEER_STEPS = "cvxportfolio==1.5.1", 200
MARKET = replace(MARKETS["relative"], strength=0.01, features=2, train_days=60, trade_days=120)
# With `max_net` at `max_gross`, only the other two limits can bind.
LIMITS = {"target_volatility": 0.15, "max_gross": 2, "max_net": 2, "max_weight": 0.25}


def panel_of(book):
    candles = np.zeros(book.drift.shape, CANDLE)
    for name in ("open", "high", "low", "close"):
        candles[name] = np.column_stack([frame[name] for frame in book.frames.values()])
    candles["usable"] = True
    rules = make_rules(fee=MARKET.fee, candle_minutes=60, can_short=True, sized=True, least_order=0)
    listed, pairs = np.ones(candles.shape, np.bool_), tuple(book.pairs)
    return Panel(pairs, (rules,) * len(pairs), 0, candles, listed, book.features, ("a", "b"))


def ours(book):
    """Return the seconds of a step, those of all daily learning for each step, and the problem."""
    panel, rl = panel_of(book), load_settings({"rl_config": {"portfolio": LIMITS}}).rl

    def forecast(start, stop, discounts):
        sums = book.drift[start:stop, :, None] / (1 - MARKET.persistence * discounts)
        return np.zeros((stop - start, len(discounts))), sums

    started = time.process_time()
    allocator = Allocator.before(panel, rl.portfolio).partial_fit(panel, forecast)
    learning = (time.process_time() - started) / panel.n_rows

    started, risk = time.process_time(), RiskModel.empty(len(panel.pairs))
    for row in range(0, panel.n_rows, 24):
        risk = risk.partial_fit(candle_returns(panel.candles[row : row + 25]), 60)
        risk.covariance()
    updating = (time.process_time() - started) / panel.n_rows

    rebalancer = Rebalancer(allocator.start(panel, forecast), panel, rl, 0.0)
    account, stepping, rows = Book(panel.rules, 1.0), 0.0, range(book.first, panel.n_rows - 1)
    for row in rows:
        holdings, started = account.holdings(len(panel.pairs)), time.perf_counter()
        orders = rebalancer.step(row, holdings)
        stepping += (time.perf_counter() - started) / len(rows)
        account.trade(orders.amounts, panel.candles[row], panel.candles[row + 1])
    assert np.abs(orders.weights).sum() > 0.1, "It held nothing."

    last = allocator.path[-1]
    problem = {
        "returns": book.returns,
        "expected": forecast(0, panel.n_rows, np.array([1 - 1 / last.holding]))[1][..., 0]
        / last.holding,
        "risk_aversion": last.risk_aversion,
        "cost": MARKET.fee / last.holding,
        "limits": [LIMITS["max_gross"], LIMITS["max_weight"]],
    }
    return stepping + updating, stepping + learning, problem


def peer_python(folder):
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True)
        done.touch()
    return python


def rows(options):
    python = peer_python(options.cache / "cvxportfolio")
    ours(replace(MARKET, train_days=10, trade_days=5).generate(0))  # it loads the kernels
    for pairs in 16, 100:
        step, whole, problem = ours(replace(MARKET, pairs=pairs).generate(0))
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "problem.npz"), steps=PEER_STEPS, **problem)
            command = [python, "-I", Path(__file__).with_name("peer.py"), path]
            theirs = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        measured = (
            f"{1e6 * step:.0f} µs, or {1e6 * whole:.0f} with the learning of size and funding; "
            f"cvxportfolio {1e3 * theirs:.1f} ms"
        )
        yield (
            f"a portfolio's step with risk update, {pairs} pairs",
            measured,
            f"{theirs / step:.0f}x",
        )
