"""Every figure of money, against a plain wallet of cash and amounts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.ladder_markets import LadderMarket
from reinforge.config import load_settings
from reinforge.data.candles import DAY
from reinforge.learners.metrics import Returns
from reinforge.records.fills import Fill
from reinforge.records.ledger import Ledger
from reinforge.records.trades import TradeRecord
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from reinforge.trading.accounts import SimulatedAccount
from reinforge.trading.alarm import add_paper_days, alarm_periods
from reinforge.walkforward.pair_walk import PairResult
from reinforge.walkforward.simulated_run import _trades
from tests.support.markets import START, priced
from tests.support.wallet import Wallet, follow_exposures

FEE, SLIPPAGE = 0.0005, 0.0004
MARKET = LadderMarket(strength=0.2, noise=0.03, pairs=2, useless_features=1)


def steps_of(market, orders):
    return Simulator(market, ObservationSpec(1)).follow(orders)


@pytest.mark.parametrize(
    ("rl", "funding"),
    [({}, 1e-4), ({"action_space": "target", "leverage": 2}, 0.0)],
    ids=["longs and shorts", "sized"],
)
def test_a_walk_forward_counts_what_a_wallet_does(rl, funding):
    frames = {}
    for number, pair in enumerate(MARKET.generate(24 * 80, seed=0)):
        frame = pair.candles
        frames[f"P{number}/USDT"] = frame.assign(funding_rate=funding * np.sin(frame.index / 50))
    data = reinforge.Dataset.from_frames(frames, FEE, can_short=True, stoploss=-100)
    rl = {"model_type": "Planner", "pool_pairs": True, "slippage": SLIPPAGE, **rl}
    freqai = {"train_period_days": 50, "backtest_period_days": 30, "rl_config": rl}

    run = reinforge.walk_forward(data, freqai)

    wallets = []
    for pair, lived in run.candles.groupby("pair"):
        frame, wanted = frames[pair].tail(len(lived)), lived["action"]
        if "action_space" not in rl:
            wanted = wanted.map({1: 1.0, 2: 0.0, 3: -1.0, 4: 0.0}).ffill().fillna(0.0)
        wanted = wanted.to_numpy(copy=True)
        wanted[-1] *= wanted[-2] != 0  # nothing is opened on the last candle
        wallet, worths, values = follow_exposures(
            frame, wanted, FEE, SLIPPAGE, rl.get("leverage", 1)
        )
        wallets.append(wallet)
        # A trade's first payment of funding is booked at its exit.
        np.testing.assert_allclose(lived["gain"].cumsum(), worths, atol=1e-9 + funding)
        np.testing.assert_allclose(lived["held"], values, atol=1e-9)
        totals = lived[["gain", "fees", "slippage", "funding"]].sum()
        expected = [wallet.cash, wallet.fees, wallet.slipped, wallet.funding]
        np.testing.assert_allclose(totals, expected, atol=1e-9)
        assert wanted.min() < 0 < wanted.max()
    assert run.total_return == pytest.approx(np.mean([each.cash for each in wallets]))
    assert run.trades["profit_abs"].sum() / 2 == pytest.approx(run.return_after_slippage)
    assert f"{run.total_return:+.2%} after fees and slippage" in run.verdict


@pytest.mark.parametrize("side", [1, -1])
def test_an_evaluation_counts_what_a_wallet_does(side):
    rng = np.random.default_rng(0)
    prices = 100 * np.cumprod(1 + rng.normal(0, 0.03, 201))
    wanted = side * np.r_[rng.choice([0, 0.3, 0.6, 1], 199), 0]
    rules = {"fee": FEE, "slippage": SLIPPAGE, "leverage": 2, "stoploss": -100}
    market = priced(prices, sized=True, can_short=True, **rules)

    returns = Returns.of([steps_of(market, wanted)], [market])

    frame = pd.DataFrame({"open": prices[1:], "close": prices[1:]})
    wallet, *_ = follow_exposures(frame, wanted, FEE, SLIPPAGE, leverage=2)
    assert returns.net_return == pytest.approx(wallet.cash)


def hedged_year(seed):
    """A long and a short, renewed each day, on wild pairs whose gap earns a Sharpe ratio of 2."""
    common, own = np.random.default_rng(seed).standard_normal((2, 365))
    gap = 0.01 * (own + 2 / 365**0.5)
    markets, steps = [], []
    for entry, returns in ((1, 0.06 * common + gap), (3, 0.06 * common)):
        closes = 100 * np.cumprod(np.r_[1, 1 + returns])
        markets.append(priced(np.repeat(closes, 2)[:-1], can_short=True))
        steps.append(steps_of(markets[-1], np.tile([entry, entry + 1], 365)))
    return gap, markets, steps


def test_a_hedged_book_has_its_wallets_return_and_sharpe_ratio():
    gap, markets, steps = hedged_year(0)

    returns = Returns.of(steps, markets)

    assert returns.net_return == pytest.approx(gap.sum() / 2)
    sharpe = returns.value("sharpe", candle_minutes=720)
    assert sharpe == pytest.approx(gap.mean() / gap.std() * 365**0.5, rel=0.01)


def test_a_hedged_book_that_earns_seldom_sounds_the_alarm():
    def sounds(seed):
        pairs = {"long": {}, "short": {}}
        for days, own in zip(pairs.values(), hedged_year(seed)[2], strict=True):
            add_paper_days(days, "", DAY / 2 * np.arange(1, 731), own["wallet_gain"], None)
        return bool(alarm_periods(pairs))

    assert sum(map(sounds, range(30))) <= 3


def test_fills_count_at_their_own_prices_and_a_position_at_its_present_value():
    closes = np.array([100.0, 100, 150, 200, 210, 220, 220])
    dates = pd.date_range(START, periods=len(closes), freq="h")
    market = pd.DataFrame({"date": dates, "close": closes, "open": np.r_[100, closes[:-1]]})
    decided = {"window": 1, "side": 0, "wanted": 0, "obstacle": ""}
    hour = [date.timestamp() for date in dates]
    # A limit order that fills in two parts, an addition, a partial exit and the exit.
    fills = [(1, 98, 1), (1, 96, 1), (3, 160, 2), (4, 205, -3), (6, 225, -1)]
    wallet, worths = Wallet(FEE), []
    for row, close in enumerate(closes):
        for _, price, amount in (fill for fill in fills if fill[0] == row):
            wallet.fill(amount, price)
        worths.append(wallet.worth(close))
    made = [Fill(hour[row] + 60, price, amount) for row, price, amount in fills]
    trade = TradeRecord(1, 1.0, FEE, made, closed=hour[6] + 60, profit=wallet.cash)

    lived, trades, _ = Ledger.of("A/B", market.assign(**decided), [trade], 3600)

    np.testing.assert_allclose(lived["gain"].cumsum(), worths[1:])
    assert lived["held"].tolist() == [200, 200, 600, 200, 210, 0]
    assert trades["open_rate"].item() == (98 + 96 + 2 * 160) / 4


@pytest.mark.parametrize("entry", [1, 3])
def test_no_reward_of_realised_returns_pays_for_a_fair_bet(entry):
    market = priced([100, 100, 100, 100], can_short=True)

    def paid(price):
        candles = priced([100, 100, price, price]).candles
        return steps_of(replace(market, candles=candles), [entry, 0, entry + 1])["log_return"].sum()

    assert (paid(140) + paid(60)) / 2 < 0 and 0.1 * paid(190) + 0.9 * paid(90) < 0


@pytest.mark.parametrize(("last", "charged"), [(0.5, 0.0), (0.2, 0.5), (0.8, 0.8)])
def test_an_order_on_the_last_candle_pays_its_funding_again_as_in_freqtrade(last, charged):
    dates, rate = pd.date_range(START, periods=4, freq="h"), 0.001
    frame = pd.DataFrame({"date": dates, "%-row": range(4), "funding_rate": [0, 0, 0, rate]})
    frame[["open", "high", "low", "close"]] = 100.0
    dataset = reinforge.Dataset.from_frames({"A/USDT": frame}, 0.0, can_short=True)
    (data,) = dataset._pairs_under(load_settings({"rl_config": {"action_space": "target"}}))
    account = SimulatedAccount(data, 0)
    account.orders[:3] = 0.5, 0.5, last
    account.advance_to(3)

    (trade,) = _trades(PairResult(data, [], account))

    assert trade.funding == pytest.approx(-rate * (0.5 + charged))
