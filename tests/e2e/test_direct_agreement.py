"""DirectRL, where it has left the Planner, trades alike in the API, a backtest and a bot."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.agent_markets import FAILING
from reinforge.policy.storage import load_agent
from tests.support.live import LIKE_A_BACKTEST, TWO_LOOPS, promote_and_freeze
from tests.support.portfolios import (
    FIRST,
    HOUR,
    PAIRS,
    START,
    backtested,
    book_user,
    orders_of,
    replayed,
    through_the_api,
)

DAYS, MINUTE = "20240201-20240203", pd.Timedelta(minutes=1)
LAW = replace(FAILING["leader"], pairs=5, features=3, train_days=31, trade_days=4, lead=2.0)
SIZE = """
    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-size"] = np.log(dataframe["volume"])
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)
"""


def led_market():
    """The others follow the pair with the most volume."""
    frames = {}
    for pair, frame in zip(PAIRS, LAW.generate(0).frames.values(), strict=True):
        dates = pd.date_range(START, periods=len(frame), freq="h")
        candles = frame.assign(date=dates, volume=1e6 * np.exp(frame["%-feature_1"]))
        frames[pair] = candles.filter(regex="^[^%]").round(dict.fromkeys(frame.columns[1:], 4))
    return frames


def test_it_places_the_same_orders_everywhere_and_through_a_restart(tmp_path):
    user = book_user(tmp_path, led_market(), "DirectRL", SIZE, max_weight=0.5)
    user.configure(
        freqai={"train_period_days": 28, "model_training_parameters": {"n_updates": 100}}
    )
    _, backtest = backtested(user, DAYS)
    api = through_the_api(user, DAYS)
    promote_and_freeze(user)
    pause, last = FIRST + 9 * HOUR + 20 * MINUTE, FIRST + 27 * HOUR

    bot, result = replayed(user, [FIRST + HOUR, pause, last + MINUTE], LIKE_A_BACKTEST, TWO_LOOPS)

    weights = load_agent(next(user.models.rglob("*model.zip"))).weights
    assert weights["trading/trust"] > 0 and weights["forecast/trust"][:2].any()
    np.testing.assert_allclose(api.weights, backtest.weights, atol=1e-4)
    expected = orders_of(backtest).loc[: last - HOUR]
    pd.testing.assert_frame_equal(orders_of(bot), expected, rtol=2e-3, atol=0.01)
    assert len(expected) > 15 and " - ERROR - " not in result.log
