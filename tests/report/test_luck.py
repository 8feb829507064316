"""The verdict credits timing, selection and funding, and nothing for riding the market."""

import numpy as np
import pandas as pd
import pytest

from reinforge.records.run import Run, RunInfo
from reinforge.report.names import with_colons
from reinforge.report.verdict import EDGE, NO_EVIDENCE, Verdict

DATES = pd.date_range("2024-01-01", periods=120 * 24, freq="h", tz="UTC")
SHAPE = (len(DATES), 2)


def verdict(held, returns, funding_rate=0.0, bonus=0.0, **info):
    """Arrays are (candles, pairs). A `bonus` is what fills gain over the closes' prices."""
    held, rates = np.broadcast_to(held, returns.shape), np.broadcast_to(funding_rate, returns.shape)
    columns = {
        "market_return": returns,
        "held": held,
        "funding_rate": rates,
        "funding": -held * rates,
        "gain": held * (returns - rates) + bonus,
        "traded": np.abs(np.diff(held, axis=0, prepend=0)),
    }
    candles = {
        f"P{pair}/USDT": pd.DataFrame(
            {"date": DATES, "fees": 0.0, **{name: own[:, pair] for name, own in columns.items()}}
        )
        for pair in range(returns.shape[1])
    }
    trades = pd.DataFrame({"open_date": DATES[:40]})
    return Verdict.of(Run("test", RunInfo.starting().model_copy(update=info), candles, trades, []))


def market(seed, drift=0.0, betas=(1, 1), own=0.002):
    rng = np.random.default_rng(seed)
    common = rng.normal(drift, 0.01, (len(DATES), 1))
    return common * betas + rng.normal(0, own, (len(DATES), len(betas)))


def at_random(seed):
    return np.repeat(np.random.default_rng([seed, 1]).random((len(DATES) // 24, 2)) < 0.6, 24, 0)


def test_a_steady_long_of_the_better_pair_and_short_of_the_worse_is_an_edge():
    better = 7 * 0.002 * 2**0.5 / 8760**0.5  # a Sharpe ratio of 7

    assert verdict([1.0, -1.0], market(0) + np.array([better, 0])).headline == EDGE


def held_once(returns):
    return np.r_[np.ones_like(returns[:1]), np.cumprod(1 + returns, axis=0)[:-1]]


@pytest.mark.parametrize(
    ("drift", "betas", "choose"),
    [
        (0.001, (1, 1), lambda returns, seed: 1.0 * at_random(seed)),
        (0.001, (1, 1), lambda returns, seed: [1.0, 0.0]),
        (0.001, (1.6, 0.4), lambda returns, seed: [1.0, 0.0]),
        (0.001, (1.6, 0.4), lambda returns, seed: [1.0, -1.0]),
        (0.001, (1, 1), lambda returns, seed: held_once(returns)),
        (-0.001, (1, 1), lambda returns, seed: -held_once(returns)),
    ],
    ids=["at random", "one pair", "the wilder", "the wilder against the calmer", "hold", "short"],
)
def test_riding_the_market_is_rarely_an_edge(drift, betas, choose):
    markets = [market(seed, drift, betas) for seed in range(12)]

    found = [verdict(choose(returns, seed), returns) for seed, returns in enumerate(markets)]

    assert sum(each.net_return.low > 0 for each in found) >= 10
    assert sum(each.headline == EDGE for each in found) <= 2


def test_taking_the_side_that_funding_pays_is_an_edge_and_paying_it_by_chance_is_none():
    rates = 3e-4 * np.sign(np.sin(np.arange(len(DATES)) / 100))[:, None] * [1, -1]

    earning = verdict(-np.sign(rates), market(0), rates)
    steady = verdict(-1.0 * at_random(0), market(0), funding_rate=2e-3)

    assert earning.headline == EDGE and earning.funding == pytest.approx(np.abs(rates).sum())
    assert steady.net_return.low > 0 and steady.headline == NO_EVIDENCE


def test_fills_within_a_candle_count_at_their_prices():
    returns = market(0, betas=(1,))
    dips = returns < -0.01  # a limit order fills at the bottom, and the price then comes back a bit

    found = verdict(1.0 * dips, returns, bonus=dips * (0.002 - returns))

    assert found.headline == EDGE


def test_a_backtest_is_judged_after_slippage_and_a_bot_has_paid_it():
    returns = market(0)
    held = 1.0 * (returns + np.random.default_rng(1).normal(0, 0.05, SHAPE) > 0)
    settings = {"rl_config": {"slippage": 0.002}}

    free, dear = verdict(held, returns), verdict(held, returns, settings=settings)

    cost = 0.002 * np.abs(np.diff(held, axis=0, prepend=0)).sum()
    assert dear.net_return == free.net_return and dear.slippage == pytest.approx(cost)
    assert dear.after_costs.value == pytest.approx(free.net_return.value - cost)
    assert (free.headline, dear.headline) == (EDGE, NO_EVIDENCE)
    assert f"or {dear.after_costs.value:+.2%} after slippage" in dear.reason
    assert verdict(held, returns, settings=settings, kind="live").headline == EDGE


def test_a_futures_pair_in_a_feature_has_its_name():
    assert with_colons("%-rsi_14_BTC/USDTUSDT_1h") == "%-rsi_14_BTC/USDT:USDT_1h"
    assert with_colons("%-rsi_14_BTC/USDT_1h") == "%-rsi_14_BTC/USDT_1h"
