"""A portfolio makes the same trades through the API, `freqtrade backtesting` and a replayed bot."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.support.live import LIKE_A_BACKTEST, TWO_LOOPS, promote_and_freeze
from tests.support.portfolios import (
    FIRST,
    HOUR,
    PAIRS,
    WALLET,
    backtested,
    book_user,
    market,
    orders_of,
    replayed,
    through_the_api,
)

DAYS, LAST_WINDOW = "20240201-20240211", FIRST + 5 * 24 * HOUR
MINUTE = pd.Timedelta(minutes=1)
TRADE = ["pair", "open_date", "close_date", "is_short"]


def trades_of(table):
    dates = {name: table[name].dt.floor("h") for name in ("open_date", "close_date")}
    return sorted(table.assign(**dates)[TRADE].to_numpy().tolist())


def test_a_dry_run_goes_on_without_a_delisted_pair_as_a_backtest_does(tmp_path):
    frames, end = market(PAIRS[:3]), FIRST + 3 * HOUR
    frames[PAIRS[0]] = frames[PAIRS[0]].query("date < @end")
    user = book_user(tmp_path, frames, max_net=0.0)
    _, backtest = backtested(user, "20240201-20240202")
    promote_and_freeze(user)

    bot, _ = replayed(user, [FIRST + HOUR, end + 3 * HOUR + MINUTE], LIKE_A_BACKTEST, TWO_LOOPS)

    orders, expected = (orders_of(run).loc[end + HOUR :, PAIRS[1:3]] for run in (bot, backtest))
    assert abs(backtest.weights.loc[end - HOUR, PAIRS[0]]) > 0.2 and len(orders) > 1
    np.testing.assert_allclose(orders, expected.loc[orders.index], atol=2)  # of about 270 held


def test_a_policy_of_two_pairs_makes_the_same_trades_everywhere(tmp_path):
    user, day = book_user(tmp_path, market(PAIRS[:2]), "LongTheStronger"), "20240201-20240203"
    trades, backtest = backtested(user, day)
    api = through_the_api(user, day)
    promote_and_freeze(user)
    last = FIRST + 30 * HOUR
    bot, result = replayed(user, [FIRST + HOUR, last + MINUTE], LIKE_A_BACKTEST, TWO_LOOPS)

    assert trades_of(api.trades) == trades_of(trades)
    assert api.trades["profit_abs"].sum() == pytest.approx(trades["profit_abs"].sum(), rel=1e-5)
    closed = trades_of(trades[trades["close_date"] <= last])
    assert trades_of(result.trades.dropna(subset="close_date")) == closed and len(closed) >= 6
    expected = orders_of(backtest)
    pd.testing.assert_frame_equal(orders_of(api), expected, rtol=1e-6)
    pd.testing.assert_frame_equal(orders_of(bot), expected.loc[: last - HOUR], rtol=1e-4)


@pytest.fixture(scope="module")
def levered(tmp_path_factory):
    """Five pairs at a leverage of 2. One is squeezed, and one is delisted."""
    frames = market(PAIRS, seed=1)
    squeezed = frames[PAIRS[0]]
    rise = 1.04 ** ((squeezed["date"] - FIRST) // HOUR - 40).clip(0, 12)
    squeezed["close"] *= rise
    squeezed["open"] = squeezed["close"].shift(fill_value=100.0)
    squeezed["high"], squeezed["low"] = (
        1.002 * squeezed[["open", "close"]].max(axis=1),
        0.998 * squeezed[["open", "close"]].min(axis=1),
    )
    frames[PAIRS[0]] = squeezed.round(dict.fromkeys(["open", "high", "low", "close"], 4))
    frames[PAIRS[1]] = frames[PAIRS[1]].query("date < '2024-02-04 07:00Z'")
    limits = {"max_gross": 2, "max_net": 0.1, "max_weight": 0.7}
    user = book_user(tmp_path_factory.mktemp("levered"), frames, "Contrarian", **limits)
    trades, run = backtested(user, DAYS)
    return SimpleNamespace(
        user=user, frames=frames, trades=trades, run=run, api=through_the_api(user, DAYS)
    )


def test_the_api_places_the_backtests_orders(levered):
    ours, real = levered.api, levered.run

    assert trades_of(ours.trades) == trades_of(levered.trades)
    assert levered.trades["orders"].map(len).max() > 6 and set(levered.trades["leverage"]) == {2}
    # Where the cash binds, freqtrade cannot yet stake the funding that an open trade has received.
    np.testing.assert_allclose(ours.weights, real.weights, atol=5e-4)
    assert np.median(abs(ours.weights - real.weights)) < 1e-6
    assert real.total_return == pytest.approx(levered.trades["profit_abs"].sum() / WALLET)
    assert ours.total_return == pytest.approx(real.total_return, abs=1e-4)
    reasons = [run.fills["reason"].value_counts() for run in (ours, real)]
    assert reasons[0].sub(reasons[1], fill_value=0).abs().sum() < 0.01 * len(real.fills)


def test_freqtrade_fills_every_weight_that_was_decided(levered):
    """So the cash was there for each addition, and each reversal took one candle."""
    run, last = levered.run, levered.run.weights.index[-1]
    decided = run.candles.pivot(index="date", columns="pair", values="action").dropna(axis=1)
    weights = run.weights.loc[: last - HOUR]

    np.testing.assert_allclose(weights[decided.columns], decided.loc[weights.index], atol=3e-3)
    assert 1.9 < weights.abs().sum(axis=1).max() <= 2
    assert ((weights * weights.shift()) < 0).sum().sum() > 20
    assert (weights.loc["2024-02-04 07:00Z":, PAIRS[1]] == 0).all()


def test_a_squeezed_short_is_closed_well_before_its_liquidation(levered):
    trades = levered.trades
    closed = trades[trades["exit_reason"] == "liquidation distance"]

    assert set(closed["pair"]) == {PAIRS[0]} and closed["is_short"].all()
    assert (closed["close_rate"] / closed["open_rate"]).between(1.2, 1.27).all()
    assert not trades["exit_reason"].isin(["liquidation", "stop_loss", "trailing_stop_loss"]).any()


def test_each_funding_payment_counts_once(levered):
    """By the amount held up to it, as on the exchange, although most have an order at once."""
    held = orders_of(levered.run).asfreq("h", fill_value=0.0).cumsum().shift(fill_value=0.0)
    frames = {pair: frame.set_index("date") for pair, frame in levered.frames.items()}
    owed = pd.DataFrame({pair: own["open"] * own["funding_rate"] for pair, own in frames.items()})
    expected = -(held * owed).sum()

    paid = levered.trades.groupby("pair")["funding_fees"].sum()
    np.testing.assert_allclose(paid, expected[paid.index], rtol=1e-6)
    assert paid.abs().sum() > 0.002 * WALLET


def test_a_bot_that_restarts_within_a_candle_places_the_backtests_orders(levered):
    user, first = levered.user, LAST_WINDOW
    user.pairs.remove(PAIRS[1])
    _, backtest = backtested(user, "20240206-20240208")
    promote_and_freeze(user)
    pause, last = first + 9 * HOUR + 20 * MINUTE, first + 27 * HOUR

    bot, result = replayed(user, [first + HOUR, pause, last + MINUTE], LIKE_A_BACKTEST, TWO_LOOPS)

    expected = orders_of(backtest).loc[: last - HOUR]
    pd.testing.assert_frame_equal(orders_of(bot), expected, rtol=2e-3)
    assert (expected.loc[pause.floor("h")] != 0).any() and len(expected) > 15
    np.testing.assert_allclose(bot.weights, backtest.weights.loc[bot.weights.index], atol=2e-3)
    assert " - ERROR - " not in result.log
