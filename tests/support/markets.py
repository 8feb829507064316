"""Small markets and jobs for tests that do not need freqtrade."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reinforge.config import load_settings
from reinforge.data.generated import PlantedMarket
from reinforge.learners.job import Job
from reinforge.learners.metrics import Returns
from reinforge.learners.registry import learner_for
from reinforge.sim.market import CANDLE, Market, make_rules, volatility_of

START = pd.Timestamp("2024-01-01", tz="UTC")
EASY = PlantedMarket(persistence=0.0, strength=0.003)


def candles_of(frame, tick=0.0, volatility=1.0):
    candles = np.zeros(len(frame), dtype=CANDLE)
    for name in ("open", "high", "low", "close"):
        candles[name] = frame[name]
    candles["tick"], candles["usable"], candles["volatility"] = tick, True, volatility
    return candles


def priced(rows, first_row=0, tick=0.0, volatility=1.0, **rules):
    """A market of prices or (open, high, low, close) rows. Its one feature is the row number."""
    rows = [row if isinstance(row, tuple) else (row,) * 4 for row in rows]
    frame = pd.DataFrame(rows, columns=["open", "high", "low", "close"])
    features = np.arange(len(rows), dtype=np.float32)[:, None]
    return Market(
        candles_of(frame, tick, volatility), features, make_rules(**{"fee": 0, **rules}), first_row
    )


def planted(count=1200, law=EASY, seed=0, first_row=8, **rules):
    """Its features are the signal and three of noise."""
    frame = law.candles(START, count, seed)
    features = np.random.default_rng([seed, 1]).standard_normal((count, 4)).astype(np.float32)
    features[:, 0] = 2 * np.log(frame["volume"] / 1000)
    return Market(
        candles_of(frame, volatility=volatility_of(frame["close"].to_numpy())),
        features,
        make_rules(**{"fee": 0.0005, **rules}),
        first_row,
    )


def settings_of(rl=None, ppo=None, **freqai):
    """The default reward is `pnl`, so that the learner is shown the features."""
    written = {"rl_config": rl or {}, "model_training_parameters": ppo or {}, **freqai}
    return load_settings(written, user_learner=True)


def job_of(rl=None, ppo=None, market=None, seed=1, freqai=None, **fields):
    market = market or planted()
    stop = len(market.candles)
    split = stop * 3 // 4
    market = in_own_volatility(market, split)
    parts = {
        "train": (market.between(market.first_row, split),),
        "validation": (market.between(split, stop),),
    }
    return Job(settings_of(rl, ppo, **(freqai or {})), seed=seed, **(parts | fields))


def rough_candles(seed, decimals, jump=0.01):
    """With jumps between candles, coarse price steps, and rows whose features are missing."""
    rng = np.random.default_rng(seed)
    frame = PlantedMarket().candles(START, 12 * 288, seed)
    jumps = np.exp((rng.normal(0, jump, len(frame)) * (rng.random(len(frame)) < 0.04)).cumsum())
    prices = ["open", "high", "low", "close"]
    frame[prices] = frame[prices].mul(jumps, axis=0).round(decimals)
    frame.loc[rng.random(len(frame)) < 0.01, "volume"] = 0
    return frame


def in_own_volatility(market, stop=None):
    """With the unit that training gives it: the volatility of its rows up to `stop`."""
    candles = market.candles.copy()
    candles["volatility"] = volatility_of(candles["close"][market.first_row : stop])
    return replace(market, candles=candles)


def returns_of(trajectory):
    steps = trajectory.steps
    return Returns(steps["wallet_gain"], np.count_nonzero(steps["entered"]))


def budget_for(settings, n_rows, batched):
    return learner_for(settings).budget(settings, n_rows, batched)


def frames(pairs=("BTC/USDT",), days=12, law=EASY):
    """By pair, as the API takes them. The first feature is the signal."""
    made = {}
    for seed, pair in enumerate(pairs):
        frame = law.candles(START, days * 288, seed)
        features = {
            "%-volume": np.log(frame["volume"]),
            "%-change": frame["close"].pct_change(),
            "%-minute": frame["date"].dt.minute,
        }
        made[pair] = frame.assign(**features)
    return made
