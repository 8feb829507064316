import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge import Dataset, ReinforgeError
from reinforge.walkforward.pair_walk import walk_pair
from reinforge.walkforward.walk import WalkForward
from reinforge.walkforward.windows import plan_windows
from tests.support.core import DAY, FIRST, Core
from tests.support.markets import EASY, START, frames

PAIRS = ["BTC/USDT", "ETH/USDT", "XRP/USDT"]


def brief(root, given=None, rl_config=(), **freqai):
    """These tests do not depend on what an agent learns."""
    return Core(root, given, rl_config={"train_cycles": 2, **dict(rl_config)}, **freqai)


def walk(core, train=None):
    windows = plan_windows(core.settings, FIRST + 3 * DAY, FIRST + 6 * DAY)
    walker = WalkForward(core.settings, core.root, core.recipe, windows, train or core.train)
    (data,) = core.pairs
    return walker, walk_pair(walker, data, walker.models(data.pair, [data]), core.predict)


def actions(result):
    return pd.concat([window.predictions for window in result.windows], ignore_index=True)


def test_each_window_trains_on_the_days_before_the_ones_that_it_trades(tmp_path):
    core = brief(tmp_path)

    _, result = walk(core)

    periods = [request.pairs[0].frame["date"].iloc[[0, -1]] for request in core.trained]
    assert [[f"{date:%d %R}" for date in period] for period in periods] == [
        ["01 00:00", "03 23:55"],
        ["02 00:00", "04 23:55"],
        ["03 00:00", "05 23:55"],
    ]
    assert actions(result)["date"].tolist() == core.pairs[0].frame["date"][3 * 288 :].tolist()


def test_a_rerun_trains_only_the_windows_whose_candles_or_settings_changed(tmp_path):
    first, again = brief(tmp_path), brief(tmp_path)
    pd.testing.assert_frame_equal(actions(walk(first)[1]), actions(walk(again)[1]))
    assert (len(first.trained), len(again.trained)) == (3, 0)

    edited = frames(days=6)
    edited["BTC/USDT"].loc[3 * 288 + 5, "%-volume"] += 1
    walk(changed := brief(tmp_path, edited))
    assert [(each.train_end - FIRST) // DAY for each in changed.trained] == [4, 5]

    walk(reseeded := brief(tmp_path, edited, model_training_parameters={"seed": 9}))
    assert len(reseeded.trained) == 3


def test_a_failed_window_stops_the_walk_unless_it_may_be_skipped(tmp_path):
    core = brief(tmp_path)

    def train(request):
        assert request.train_end != FIRST + 4 * DAY, "my own bug"
        return core.train(request)

    with pytest.raises(ReinforgeError, match=r"from 2024-01-05 .* my own bug"):
        walk(core, train)
    walker, result = walk(brief(tmp_path, rl_config={"skip_failed_windows": True}), train)

    assert set(actions(result)["date"].dt.day) == {4, 6} and len(walker.skipped) == 1


def test_continual_learning_hands_each_model_to_the_next_training(tmp_path):
    core = brief(tmp_path, continual_learning=True)

    walk(core)

    earlier = [each.previous and each.previous.train_end for each in core.trained]
    assert earlier == [None, FIRST + 3 * DAY, FIRST + 4 * DAY]


def pooled_actions(given, **rl):
    freqai = {"train_period_days": 3, "backtest_period_days": 1, "conv_width": 2}
    freqai["rl_config"] = {"pool_pairs": True, **rl}
    data = Dataset.from_frames(given, fee=0.0005, can_short=True, stoploss=-0.01)
    # A row holds the action that was taken when its candle opened.
    return reinforge.walk_forward(data, freqai).candles.set_index(["pair", "date"])["action"]


@pytest.mark.parametrize(
    "rl",
    [{}, {"model_type": "Planner", "require_edge": True}, {"reward": "forecast"}],
    ids=["PPO", "Planner", "forecast"],
)
@pytest.mark.slow
def test_later_candles_of_one_pair_change_no_earlier_action_of_any(rl):
    given, cut = frames(PAIRS, days=6), START + pd.Timedelta(days=4, hours=7)
    other = EASY.candles(START, 6 * 288, seed=99)
    other = other.assign(**{"%-volume": -np.log(other["volume"]), "%-change": 5.0, "%-minute": 0})
    spoilt = pd.concat([given["ETH/USDT"].query("date < @cut"), other.query("date >= @cut")])

    before, after = pooled_actions(given, **rl), pooled_actions(given | {"ETH/USDT": spoilt}, **rl)

    is_earlier = before.index.get_level_values("date") <= cut
    pd.testing.assert_series_equal(before[is_earlier], after[is_earlier])
    assert all(before[is_earlier][pair].nunique() == 5 for pair in PAIRS)
    assert (before["BTC/USDT"] != after["BTC/USDT"]).any()  # the next model learned from them


@pytest.mark.slow
def test_a_list_names_the_pairs_to_train_on_and_the_others_are_traded_too():
    given = frames(PAIRS, days=5)

    listed = pooled_actions(given, pool_pairs=["ETH/USDT", "BTC/USDT"])
    alone = pooled_actions({pair: given[pair] for pair in PAIRS[:2]})

    pd.testing.assert_series_equal(listed[PAIRS[:2]], alone)
    assert listed["XRP/USDT"].nunique() == 5
