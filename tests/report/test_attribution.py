"""Fills, weights and attribution, against a plain wallet and against planted sources of gain."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.given_weights import WALLET, run_of
from reinforge.data.generated_portfolio import CorrelatedMarket, autoregressions
from reinforge.records.fills import Fill
from reinforge.records.ledger import UNDECIDED, Ledger
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import TradeRecord
from reinforge.report.attribution import Attribution
from reinforge.report.comparison import Comparison
from reinforge.report.risk import Risk
from reinforge.report.verdict import EDGE, NO_EVIDENCE, Verdict
from tests.support.wallet import Wallet

START, HOUR = datetime(2024, 1, 1, tzinfo=UTC), 3600


def wild_pair(rng, count, fee, slippage):
    """Candles with gaps, and fills at any price and moment. Return them with the wallet."""
    closes = 100 * np.cumprod(1 + rng.normal(0, 0.05, count))
    opens = np.r_[100, closes[:-1]] * (1 + rng.normal(0, 0.01, count))
    first = pd.Timestamp(START) + pd.Timedelta(hours=int(rng.integers(20)))
    dates, rates = pd.date_range(first, periods=count, freq="h"), rng.normal(0, 1e-3, count)
    frame = pd.DataFrame({"date": dates, "open": opens, "close": closes, "funding_rate": rates})
    wallet, trades, fills, began = Wallet(fee, slippage), [], [], (0.0, 0.0)
    for row in range(1, count):
        wallet.pay_funding(rates[row], opens[row])
        for moment in np.sort(rng.choice([0, 60, 1800, 3000], rng.integers(4), replace=False)):
            time, price = dates[row].timestamp() + moment, opens[row] * rng.uniform(0.98, 1.02)
            side, closes_it = np.sign(wallet.amount) or rng.choice([-1, 1]), rng.random() < 0.3
            amount = rng.uniform(0.1, 2) - abs(wallet.amount)
            amount = -abs(wallet.amount) if fills and closes_it else amount
            wallet.fill(side * amount, price)
            fills.append(Fill(time, price, amount))
            if not wallet.amount:
                profit, funding = np.subtract((wallet.cash, wallet.funding), began)
                ending = time, profit, 0.0, "stop_loss", moment > 0, funding, slippage
                trades.append(TradeRecord(side, 1.0, fee, fills, *ending))
                fills, began = [], (wallet.cash, wallet.funding)
    if fills:
        trades.append(TradeRecord(np.sign(wallet.amount), 1.0, fee, fills, slippage=slippage))
    return frame, trades, wallet


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 3), st.integers(2, 60), st.sampled_from([0.0, 0.002]))
def test_attribution_and_fills_add_up_to_a_wallet(seed, n_pairs, count, slippage):
    rng = np.random.default_rng(seed)
    pairs = {f"P{n}/USDT": wild_pair(rng, count, 0.001, slippage) for n in range(n_pairs)}
    ledgers = {
        pair: Ledger.of(pair, frame.assign(**UNDECIDED), trades, HOUR)
        for pair, (frame, trades, _) in pairs.items()
    }

    run = Run.of("test", RunInfo.starting(wallet=1000), ledgers, [])

    attribution, wallets = Attribution.of(run), [wallet for *_, wallet in pairs.values()]
    money = 1000 * attribution.days.sum()
    worth = sum(wallet.worth(frame["close"].iloc[-1]) for frame, _, wallet in pairs.values())
    assert money.sum() == pytest.approx(worth, abs=1e-6)
    assert 1000 * attribution.sides.sum(axis=None) == pytest.approx(worth, abs=1e-6)
    assert money["funding"] == pytest.approx(sum(each.funding for each in wallets), abs=1e-6)
    for fees in -money["fees"], run.fills["fee"].sum(), run.trades["fees"].sum():
        assert fees == pytest.approx(sum(each.fees for each in wallets), abs=1e-6)
    held = run.fills.groupby("pair")["amount"].sum().reindex(list(pairs), fill_value=0.0)
    assert held.tolist() == pytest.approx([each.amount for each in wallets], abs=1e-9)
    assert n_pairs > 1 or money["selection"] == pytest.approx(0, abs=1e-6)


def test_a_trade_has_its_averages_and_a_fill_its_reason_and_the_price_that_decided_it():
    dates = pd.date_range(START, periods=4, freq="h")
    frame = pd.DataFrame({"date": dates, "open": [9, 10, 12, 14], "close": [9.5, 11, 13, 15]})
    one, two, three = (date.timestamp() for date in dates[1:])
    fills = [
        Fill(one + 2, 10.1, 2.0),
        Fill(three, 13.0, 1.0, fee=0.5, reason="more", order_time=two),  # it rested
        Fill(three + 5, 14.0, -1.0),
        Fill(three + 2000, 12.0, -2.0),
    ]
    trade = TradeRecord(1, 3.0, 0.01, fills, three + 2000, exit_reason="stop_loss", stopped=True)

    candles, trades, table = Ledger.of("A/B", frame.assign(**UNDECIDED), [trade], HOUR)

    assert table["reason"].tolist() == ["entry", "more", "reduction", "stop_loss"]
    assert table["decided_price"].tolist() == [9.5, 11, 13, 12]
    assert table["fee"].tolist() == pytest.approx([0.202, 0.5, 0.14, 0.24])
    assert candles["slipped"].tolist() == pytest.approx([0.2, 0, 0])
    shown = trades.loc[0, ["amount", "average_open_rate", "average_close_rate", "fees"]]
    assert shown.tolist() == pytest.approx([3, 33.2 / 3, 38 / 3, 1.082])


def test_weights_are_shares_of_the_equity_after_the_orders_at_the_open():
    frames = CorrelatedMarket(3, noise=0.05).planted(START, 200, seed=0, funding=0.01)
    frames = [frame.assign(open=frame["open"] * 1.01) for frame in frames]  # gaps
    weights = np.random.default_rng(0).uniform(-0.5, 0.5, (200, 3))  # with many reversals

    run = run_of(frames, weights, fee=0.0)

    np.testing.assert_allclose(run.weights, weights[1:], atol=1e-9)
    assert (
        abs(run.gains.sum()) > 0.1 and run.trades["open_date"].isin(run.trades["close_date"]).any()
    )


def planted(kind, seed=0, count=24 * 200):
    """Return a run with one source of gain, the same run without it, and the column that it is."""
    law = CorrelatedMarket(8, noise=0.005)
    noise, signals = law.draw_noise(count, seed), autoregressions(count, 8, 0.99, (seed, 9))
    relative, nothing = signals - signals.mean(axis=1, keepdims=True), np.zeros((count, 8))
    drift, rates, weights = {
        "selection": (1e-4 * relative, nothing, 0.1 * relative),
        "funding": (nothing, 5e-4 * signals, -0.1 * signals),
        "market": (nothing + 1e-4 * noise.betas, nothing, nothing + np.linspace(0, 0.25, 8)),
    }[kind]
    weights = np.r_[weights[:1], weights[:-1]]
    return [
        run_of(law.frames(START, noise.returns + on * drift, signals, on * rates), weights, fee=0)
        for on in (1, 0)
    ]


@pytest.mark.parametrize("kind", ["market", "selection", "funding"])
def test_a_planted_gain_lands_in_its_column(kind):
    # On each day's equity, and less the same run without the gain, so that luck cancels.
    with_it, without = (
        Attribution.of(run).days.div(run.capital.resample("D").first(), axis=0).sum()
        for run in planted(kind)
    )

    gain = with_it - without

    assert gain.sum() > 0.2 and gain[kind] / gain.sum() == pytest.approx(1, abs=0.05)


def test_a_portfolio_is_judged_and_compared_on_its_compounding_equity():
    run, flat = planted("selection")
    equity = WALLET * (1 + run.gains.cumsum())
    days = equity.iloc[23::24].pct_change().fillna(equity.iloc[23] / WALLET - 1)

    verdict = Verdict.of(run)

    assert (verdict.headline, Verdict.of(flat).headline) == (EDGE, NO_EVIDENCE)
    assert verdict.net_return.value == pytest.approx(run.gains.sum())
    assert verdict.sharpe.value == pytest.approx(days.mean() / days.std() * 365**0.5, rel=0.02)
    assert "very strong (t = " in verdict.evidence
    volatility = Risk.of(run, Attribution.of(run)).volatility
    assert volatility == pytest.approx(equity.pct_change().std() * 8760**0.5, rel=0.01)

    # One that began later made the same from there on, though on less money.
    later = {pair: rows.iloc[2400:] for pair, rows in run.candles.items()}
    info = run.info.model_copy(update={"wallet": equity.iloc[2399]})
    assert Comparison.of(run, Run("later", info, later, run.trades, [])).headline == "No difference"
    assert Comparison.of(flat, run).lead.value == pytest.approx(run.gains.sum() - flat.gains.sum())


def test_riding_a_rising_market_with_a_growing_wallet_is_no_edge():
    assert Verdict.of(planted("market")[0]).headline == NO_EVIDENCE


def test_a_reversal_within_a_candle_holds_the_new_side_and_not_their_net():
    dates = pd.date_range(START, periods=4, freq="h")
    frame = pd.DataFrame({"date": dates, "open": 10.0, "close": 10.0})
    one, late = dates[1].timestamp(), dates[2].timestamp() + HOUR / 2
    short = TradeRecord(-1, 1.0, 0.0, [Fill(one, 10.0, 1.0), Fill(late, 10.0, -1.0)], late)
    long = TradeRecord(1, 1.0, 0.0, [Fill(late + 5, 10.0, 2.0)])

    candles = Ledger.of("A/B", frame.assign(**UNDECIDED), [short, long], HOUR).candles

    assert candles["held"].tolist() == [-10, 20, 20]
