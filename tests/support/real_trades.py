"""Checking a stored run against the trades that freqtrade exported."""

import numpy as np
import pandas as pd
import pytest
from freqtrade.data.btanalysis import load_backtest_data, load_backtest_stats

import reinforge
from reinforge import Position
from reinforge.config import load_settings
from reinforge.data.dataset import pair_data
from reinforge.models.store import ModelFiles
from reinforge.trading.inference import PredictionRequest, predict

CANDLE = pd.Timedelta(minutes=5)


def exported(user, strategy):
    results = user.path / "backtest_results"
    return load_backtest_data(results, strategy), load_backtest_stats(results)["strategy"][strategy]


def stored_run(user, strategy):
    runs = reinforge.list_runs(user.models.name, user.path).query("strategy == @strategy")
    return reinforge.load_run(user.models.name, user.path, runs["id"].iloc[-1])


def features_of(candles):
    """Those of the strategy `Ordinary`."""
    features = {
        "%-volume": np.log(candles["volume"].where(candles["volume"] > 0)),
        "%-change": candles["close"].pct_change(),
        "%-minute": candles["date"].dt.minute,
    }
    return candles.assign(**features)


def positions_of(trades, frame):
    """The position at each candle's close, by freqtrade's formula for the profit."""
    positions, closes = [Position()] * len(frame), frame["date"] + CANDLE
    for trade in trades.itertuples():
        side, fee = -1 if trade.is_short else 1, trade.fee_open
        for row in np.flatnonzero((trade.open_date < closes) & (closes <= trade.close_date)):
            ratio = frame["close"][row] * (1 - side * fee) / (trade.open_rate * (1 + side * fee))
            age = -((trade.open_date - closes[row]) // CANDLE)
            positions[row] = Position(side, 1.0, age, side * (ratio - 1))
    return positions


def assert_follows_freqtrade(user, strategy, candles):
    """The run has freqtrade's trades, and each action is the model's for freqtrade's position."""
    (real, stats), run = exported(user, strategy), stored_run(user, strategy)
    columns = ["pair", "open_date", "close_date", "is_short", "exit_reason"]
    real = real.sort_values(["open_date", "pair"], ignore_index=True)
    assert run.trades[columns].to_numpy().tolist() == real[columns].to_numpy().tolist()
    np.testing.assert_allclose(run.trades["profit_abs"], real["profit_abs"], atol=1e-6)
    assert run.total_return == pytest.approx(stats["profit_total"], rel=1e-6)

    for pair, lived in run.candles.groupby("pair"):
        frame = features_of(candles[pair])
        positions = positions_of(real[real["pair"] == pair], frame)
        rows = frame["date"].searchsorted(lived["date"]) - 1
        assert lived["side"].tolist() == [positions[row].side for row in rows]
        for window, own in lived.assign(row=rows).query("window > 0").groupby("window"):
            model = ModelFiles(user.models, pair, window).load()
            data = pair_data(pair, frame, model.rules[pair])
            span = slice(own["row"].iloc[0], own["row"].iloc[-1] + 1)
            request = PredictionRequest(model, data, span, positions.__getitem__)
            expected = predict(request, load_settings(model.agent.settings))["&-action"]
            assert own["action"].tolist() == expected.tolist()
    return run
