"""A portfolio's backtest and bot through the real commands: their money, and why it differs."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks import reconciliation as planted
from benchmarks.reconciliation import FIRST, HOUR, PAIRS, causes_in, timerange
from tests.support.freqtrade_run import UserDir
from tests.support.launcher import run_forked
from tests.support.live import faults, promote_and_freeze

WALLET, NAMES = 100_000, {"strategy": "Planted", "model": "Reinforge"}
REJECTED, BY_HAND = FIRST + 28 * HOUR, FIRST + 31 * HOUR


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The bot runs across a midnight, when its model is updated, and then meets two causes."""
    user = UserDir(tmp_path_factory.mktemp("book"), PAIRS, "1h", cold=False)
    for pair, frame in zip(PAIRS, planted.candles(seed=0, funding=2e-4), strict=True):
        user.store(pair, frame)
    user.write("strategies/Planted.py", planted.STRATEGY)
    user.config["freqai"]["rl_config"] = planted.KINDS["portfolio"].copy()
    periods = {"train_period_days": 60, "backtest_period_days": 1, "activate_tensorboard": False}
    user.configure(fee=0.0002, dry_run_wallet=WALLET, freqai=periods)
    trades = user.backtest(timerange(FIRST, FIRST + 20 * HOUR), **NAMES).succeeded().trades
    backtest = reinforge.load_run(user.models.name, user.path)
    promote_and_freeze(user)
    user.configure(by_hand=f"{BY_HAND + HOUR / 2:%F %R}")
    reject = {"kind": "reject", "start": f"{REJECTED}", "end": f"{REJECTED + HOUR}"}
    script = faults(user, reject, markets=dict.fromkeys(PAIRS, planted.FINE))
    period = timerange(FIRST + 21 * HOUR, FIRST + 34.1 * HOUR)
    user.replay(period, *script, "--loops", 2, **NAMES).succeeded()
    bot = reinforge.load_run("live", user.path / "replay")
    return SimpleNamespace(user=user, trades=trades, backtest=backtest, bot=bot)


def test_a_backtests_attribution_and_fills_are_freqtrades_to_the_cent(book):
    money, trades = WALLET * book.backtest.attribution.sum(), book.trades
    orders = pd.DataFrame([order for own in trades["orders"] for order in own])

    assert money.sum() == pytest.approx(trades["profit_abs"].sum(), abs=0.005)
    assert money["funding"] == pytest.approx(trades["funding_fees"].sum(), abs=0.005)
    assert money["fees"] == pytest.approx(
        -0.0002 * orders["amount"] @ orders["safe_price"], abs=0.005
    )
    signed = orders["amount"].where(orders["ft_order_side"] == "buy", -orders["amount"])
    assert sorted(book.backtest.fills["amount"]) == pytest.approx(sorted(signed))
    assert money["funding"] and money["slippage"] == pytest.approx(0, abs=0.005)


def test_a_backtest_and_a_bot_say_why(book):
    for run in book.backtest, book.bot:
        found = run.explain(PAIRS[0], run.weights[PAIRS[0]].abs().idxmax())

        assert found.by_feature.abs().idxmax() == "%-volume" and len(found.fills)
        assert found.by_feature.sum() == pytest.approx(found.forecast, rel=1e-4)
        assert np.isfinite([found.risk, found.cost]).all()


def test_the_bot_equals_its_backtest_until_each_planted_cause(book):
    places = "--datadir", book.user.datadir, "--replay", book.user.path / "replay"
    command = ["reinforge", *book.user.reinforge("reconcile", *places)]

    status, said = run_forked(command, book.user.environment(), timeout=900)

    assert status == 0, said
    found, said = causes_in(said), " ".join(said.split())
    for cause, first in ("refused or unfilled orders", REJECTED), ("your own orders", BY_HAND):
        assert f"{cause} {found.pop(cause):+,.2f} USDT {first:%F %R}" in said
    assert sum(map(abs, found.values())) < 0.05 and "no longer the bot's" not in said
    assert f"the bot made {book.bot.candles['gain'].sum():+,.2f} USDT" in said
    assert "your own orders" in (book.user.live_models / "reconciliation.html").read_text("utf-8")
