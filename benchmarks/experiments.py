"""Walk forwards on the planted markets through the API, and reading what they stored."""

import json

import optuna
import pandas as pd

import reinforge
from benchmarks import planted
from reinforge.learners.registry import algorithms

PAIR = "BTC/USDT"
START = pd.Timestamp("2024-01-01", tz="UTC")
DAYS = 30
# Each algorithm with each of its action spaces, as `rl_config` has them.
VARIANTS = {
    name if space == "discrete" else f"{name} target": {"model_type": name, "action_space": space}
    for name, capabilities in algorithms().items()
    for space in capabilities.parameters
    if name != "MaskablePPO" and space in ("discrete", "target")
}


def planted_data(market, seed, days=2 * DAYS):
    """A dataset of one pair on `planted.MARKETS[market]`."""
    candles = planted.MARKETS[market].candles(START, days * 288 + 1, seed)
    frames = {PAIR: candles.join(planted.features(candles))}
    return reinforge.Dataset.from_frames(frames, planted.FEE)


def walk(data, freqai, folder=None):
    """Train on 30 days and trade the next 30. The reward is `pnl` unless another is named."""
    periods = {"train_period_days": DAYS, "backtest_period_days": DAYS}
    rl = {"progress_bar": False, "reward": "pnl", **freqai.get("rl_config", {})}
    return reinforge.walk_forward(data, periods | freqai | {"rl_config": rl}, folder=folder)


def earnings(run, market, data):
    """The run's return after fees, and the best policy's on the same candles."""
    traded = data.frames[PAIR][DAYS * 288 :]
    optimal = planted.optimal_return(planted.MARKETS[market], traded)
    return run.total_return, optimal


def trained_steps(folder):
    """The steps of all trainings that are on record in an identifier's folder."""
    records = [json.loads(path.read_text()) for path in folder.glob("records/*/[0-9]*.json")]
    return sum(course["steps"] for record in records for course in record["courses"])


def stored_trials(folder):
    """The trials of each study in an identifier's folder, by the study's name."""
    return {
        name: optuna.load_study(study_name=name, storage=f"sqlite:///{path}").trials
        for path in folder.glob("search/*/studies.sqlite")
        for name in optuna.get_all_study_names(f"sqlite:///{path}")
    }
