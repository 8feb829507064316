"""A bot's paper book: its daily gains, and the alarm on them."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge.bot.paper_book import PaperBook, PaperBookState
from reinforge.config import load_settings
from reinforge.data.candles import DAY
from reinforge.data.generated_portfolio import CorrelatedMarket
from reinforge.trading.trader import Period, Trader
from tests.support import two_pairs  # noqa: F401

CONFIG = {
    "train_period_days": 3,
    "backtest_period_days": 30,
    "activate_tensorboard": False,
    "rl_config": {"model_type": "LongTheStronger", "portfolio": True},
}


@pytest.fixture(scope="module")
def walked():
    start = pd.Timestamp("2024-01-01", tz="UTC")
    frames = CorrelatedMarket(3).planted(start, 24 * 9, seed=0, funding=1e-3)
    frames = {
        f"C{n}/USDT:USDT": each.assign(**{"%-x": each["volume"]}) for n, each in enumerate(frames)
    }
    data = reinforge.Dataset.from_frames(frames, 0.001, can_short=True, wallet=1e4)
    return data._pairs, reinforge.walk_forward(data, CONFIG)


def test_restarted_at_every_candle_it_has_the_walks_daily_gains(walked, tmp_path):
    pairs, run = walked
    (model,), settings = run.model._models.values(), load_settings(CONFIG)
    for stop in range(3 * 24 + 1, 8 * 24 + 1):
        seen = [data.take(slice(0, stop)) for data in pairs]
        trader = Trader([Period(0, int(seen[0].closes[-1]), model)], seen, settings)
        PaperBook(tmp_path).follow(trader, model, seen, 1e4)

    days = PaperBookState.load(tmp_path / "records" / "book_alarm.json").days
    equity = 1e4 + run.candles.groupby("date")["gain"].sum().cumsum()
    gains = (equity / equity.shift(fill_value=1e4) - 1).resample("D").sum()[:5]
    assert list(days) == [date.timestamp() + DAY for date in gains.index]
    np.testing.assert_allclose([day.gain for day in days.values()], gains, atol=4e-4)
    assert gains.abs().mean() > 3e-3

    paper = PaperBook(tmp_path)
    paper.count_days(max(days))  # the last is counted one candle later
    assert paper.alarm.n_days == 4
