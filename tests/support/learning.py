"""A pooled Planner that keeps learning, walked through a market whose edge turns round on day
70, is gone from day 92, and is back as it first was on day 108."""

from dataclasses import replace

import pandas as pd

from reinforge.trading.inference import BELIEF, EXPECTED, LABEL, STANDS_ASIDE, PredictionRequest
from reinforge.walkforward.walk import WalkForward
from reinforge.walkforward.windows import plan_windows
from tests.support.core import DAY, FIRST, Core
from tests.support.turning import turning_frames

PAIRS = ["BTC/USDT", "ETH/USDT", "NEW/USDT"]
LISTED = 75  # the day on which the last of them is listed
RL = {"model_type": "Planner", "pool_pairs": True, "edge_alarm": "off"}
FREQAI = {"train_period_days": 60, "backtest_period_days": 30, "rl_config": RL}
COLUMNS = [LABEL, EXPECTED, BELIEF, STANDS_ASIDE]


def day(number):
    return FIRST + number * DAY


def learning_frames(days=120):
    frames = turning_frames(PAIRS, days)
    for frame in frames.values():
        gone = slice(24 * 92, 24 * 108 - 1)
        frame.loc[gone, "%-volume"] = frame.loc[gone, "%-volume"].to_numpy()[::-1]
    return frames | {PAIRS[2]: frames[PAIRS[2]].iloc[24 * LISTED + 7 :].reset_index(drop=True)}


def core_of(root, frames=None, rl_config=(), **freqai):
    written = FREQAI | {"rl_config": RL | dict(rl_config), "save_backtest_models": True} | freqai
    return Core(root, frames or learning_frames(), **written)


def walked(core, start=60, stop=120):
    """Return the walk, and its windows' models."""
    windows = plan_windows(core.settings, day(start), day(stop))
    walk = WalkForward(core.settings, core.root, core.recipe, windows, core.train)
    return walk, list(walk.models("pooled", core.pairs))


def flat_predictions(core, models):
    """Return what the models say from a flat position, by pair and close."""
    tables = []
    for window, model, _ in models:
        for data in core.pairs:
            rows = data.rows_between(window.train_end, window.trade_end)
            if rows.start == rows.stop:  # it is not yet listed
                continue
            request = PredictionRequest(model, replace(data, first_traded_row=0), rows)
            tables.append(core.predict(request).assign(pair=data.pair, close=data.closes[rows]))
    return pd.concat(tables).set_index(["pair", "close"])[COLUMNS]
