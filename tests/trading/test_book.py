"""A policy of the whole book through the API: its wallet, its limits, and what it may know."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import reinforge
from reinforge.policy.protocol import BookPolicy
from reinforge.policy.registry import POLICIES
from reinforge.portfolio.moment import Targets
from tests.support import two_pairs  # noqa: F401

FEE, HOURS = 0.0005, 24 * 9
START = pd.Timestamp("2024-01-01", tz="UTC")


@dataclass(frozen=True)
class Reckless(BookPolicy):
    """It asks for random weights, far past any limit, on one candle in three."""

    kind = "Reckless"

    @classmethod
    def fit(cls, panel, settings):
        return cls()

    def start(self, panel):
        def step(moment):
            rng = np.random.default_rng(panel.origin + moment.row)
            wild = rng.normal(0.1, 0.6, len(panel.pairs))
            return Targets(wild if rng.random() < 1 / 3 else moment.weights)

        return step


@pytest.fixture(autouse=True, scope="module")
def registered():
    POLICIES.append(Reckless)
    yield
    POLICIES.remove(Reckless)


def market(seed, n_pairs=4, funding=0.0):
    rng, frames = np.random.default_rng(seed), {}
    dates = pd.date_range(START, periods=HOURS, freq="1h")
    for number in range(n_pairs):
        closes = 100 * np.cumprod(1 + rng.normal(0, 0.01, HOURS))
        opens = np.r_[100, closes[:-1]]
        frames[f"C{number}/USDT:USDT"] = pd.DataFrame(
            {
                "date": dates,
                "open": opens,
                "high": np.maximum(opens, closes),
                "low": np.minimum(opens, closes),
                "close": closes,
                "funding_rate": funding * (dates.hour % 8 == 0),
                "%-noise": rng.normal(size=HOURS),
            }
        )
    return frames


def walk(frames, model_type, portfolio=True, rl=(), folder=None, **rules):
    data = reinforge.Dataset.from_frames(frames, FEE, **{"can_short": True, "wallet": 1e4} | rules)
    rl = {"model_type": model_type, "portfolio": portfolio, **dict(rl)}
    config = {"train_period_days": 3, "backtest_period_days": 2, "rl_config": rl}
    return reinforge.walk_forward(data, config | {"activate_tensorboard": False}, folder=folder)


def by_date(frames, column):
    return pd.DataFrame({pair: frame.set_index("date")[column] for pair, frame in frames.items()})


def test_a_policy_of_two_pairs_is_long_the_stronger_and_short_the_weaker():
    frames = market(0, n_pairs=2)

    weights = walk(frames, "LongTheStronger").weights.iloc[:-1]

    rises = by_date(frames, "close").pct_change(12).shift().loc[weights.index]
    lead = np.sign(rises.iloc[:, 0] - rises.iloc[:, 1])
    assert lead.diff().abs().sum() > 10
    np.testing.assert_array_equal(np.sign(weights), np.c_[lead, -lead])
    np.testing.assert_allclose(weights[lead.diff().abs() > 0].abs(), 0.2, rtol=2e-3)


def test_the_wallet_is_its_cash_and_its_coins_and_compounds():
    frames, slippage = market(1), 0.001

    run = walk(frames, "Reckless", {"max_weight": 0.5}, {"slippage": slippage})

    fills = run.fills
    values = fills["amount"] * fills["price"]
    paid = (values + (FEE + slippage) * values.abs()).groupby(fills["date"]).sum()
    coins = fills.pivot_table("amount", "date", "pair", "sum", fill_value=0).cumsum()
    held = coins * by_date(frames, "open").loc[coins.index]
    equity = 1e4 - paid.cumsum() + held.sum(axis=1)
    assert run.total_return == pytest.approx(equity.iloc[-1] / 1e4 - 1) and run.total_return < -0.05
    np.testing.assert_allclose(run.weights.loc[held.index], held.div(equity, axis=0), atol=1e-9)
    assert run.trades["profit_abs"].sum() == pytest.approx(1e4 * run.total_return)
    assert run.weights.iloc[-20:-1].abs().sum(axis=1).max() > 0.98  # of the present equity


@settings(max_examples=6, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    seed=st.integers(0, 1000),
    max_gross=st.sampled_from([0.4, 1.0, 2.5]),
    max_net=st.sampled_from([0.0, 0.2, 1.0]),
    max_weight=st.sampled_from([0.15, 0.6]),
)
def test_no_policy_passes_a_limit_through_listings_delistings_gaps_and_crashes(
    seed, max_gross, max_net, max_weight
):
    frames, rng = market(seed, n_pairs=6, funding=1e-4), np.random.default_rng(seed)
    late, gone, holed, crashed, blank, _ = frames
    frames[late] = frames[late].iloc[rng.integers(80, 150) :]
    frames[gone] = frames[gone].iloc[: (end := rng.integers(100, 200))]
    frames[holed] = frames[holed].drop(index=range(120, 125))
    frames[blank].loc[130:170, "%-noise"] = np.nan
    own, row = frames[crashed], rng.integers(90, 200)
    own.loc[row:, "close"] *= (jump := rng.choice([0.6, 1.3]))
    own.loc[row + 1 :, "open"] *= jump
    own["high"], own["low"] = own[["open", "close"]].max(axis=1), own[["open", "close"]].min(axis=1)
    limits = {"max_gross": max_gross, "max_net": max_net, "max_weight": max_weight}

    weights = walk(frames, "Reckless", limits).weights

    # After the gap, a price jumps between the decision and its fill.
    weights = weights.drop(START + pd.Timedelta(hours=125))
    assert weights.abs().sum(axis=1).gt(0.2 * max_weight).mean() > 0.7
    assert weights.abs().sum(axis=1).max() <= max_gross + 1e-3
    assert weights.abs().max().max() <= max_weight + 1e-3
    # No one knows that a candle is a pair's last, so its hedge is mended a candle later.
    net = weights.sum(axis=1).drop(START + pd.Timedelta(hours=int(end)), errors="ignore")
    assert net.abs().max() <= max_net + 2e-3
    assert not weights[gone].loc[START + pd.Timedelta(hours=int(end)) :].any()
    assert not weights[blank].loc[START + pd.Timedelta(hours=157) :].iloc[:14].any()


def test_on_spot_it_is_long_or_cash_and_a_stop_ends_only_its_own_leg():
    run = walk(market(2), "Reckless", can_short=False, stoploss=-0.015)

    stopped = run.trades[run.trades["exit_reason"].str.contains("stop_loss")]
    assert run.weights.min().min() == 0 and 0.9 < run.weights.sum(axis=1).max() <= 1
    assert len(stopped) > 3 and run.trades["profit_abs"].sum() == pytest.approx(
        1e4 * run.total_return
    )


def test_a_short_is_closed_before_it_can_be_liquidated():
    frames = market(3, n_pairs=2)
    for frame, growth in zip(frames.values(), (1.012, 1.01), strict=True):
        frame["close"] = frame["high"] = 100 * growth ** np.arange(1, HOURS + 1)
        frame["open"] = frame["low"] = 100 * growth ** np.arange(HOURS)

    run = walk(frames, "LongTheStronger", {"max_weight": 1})

    shorts = run.trades[run.trades["is_short"]]
    assert len(shorts) > 2 and (shorts["close_rate"] / shorts["open_rate"]).max() < 1.35
    assert "liquidation distance" in set(run.fills["reason"])


def test_it_is_stored_and_gives_the_same_again(tmp_path):
    frames = market(4)
    first = walk(frames, "LongTheStronger", folder=tmp_path / "models" / "book")

    stored = reinforge.load_run("book", tmp_path)

    again = walk(frames, "LongTheStronger", folder=tmp_path / "models" / "book")
    for run in stored, again:
        np.testing.assert_array_equal(run.weights, first.weights)
    assert stored.verdict == first.verdict and stored.model.pairs == sorted(frames)
    data = reinforge.Dataset.from_frames(frames, FEE, can_short=True)
    wanted = stored.model.predict(data).pivot(index="date", columns="pair", values="action")
    held = first.weights.iloc[:-1]
    np.testing.assert_array_equal(np.sign(wanted.shift().loc[held.index]), np.sign(held))


@pytest.mark.parametrize(
    ("model_type", "portfolio", "options", "cure"),
    [
        ("A2C", True, {}, 'model_type to "Planner"'),
        ("Reckless", False, {}, "Set freqai.rl_config.portfolio"),
        ("Reckless", {"max_gross": 2}, {"can_short": False}, "spot has no leverage"),
        ("Reckless", {"max_net": 0}, {"can_short": False}, "without shorts holds nothing"),
        ("Reckless", {"max_gross": 3}, {"rl": {"leverage": 2}}, "Remove freqai.rl_config.leverage"),
        ("Reckless", True, {"rl": {"action_space": "discrete"}}, "Remove .*action_space"),
        ("Reckless", {"max_weigth": 0.1}, {}, "Did you mean max_weight"),
    ],
)
def test_a_book_that_cannot_work_is_refused(model_type, portfolio, options, cure):
    with pytest.raises(reinforge.ReinforgeError, match=cure):
        walk(market(0), model_type, portfolio, **options)
