"""`reinforge.walk_forward` against `freqtrade backtesting`, on the same candles and seed."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from tests.support.agreement import assert_equal_trades, dataset_of
from tests.support.markets import EASY, START
from tests.support.real_trades import features_of
from tests.support.searches import QUICK

DAYS = "20240106-20240107"
RISK = {"stoploss": -0.003, "minimal_roi": {"0": 0.01}}
SEARCH = {"enabled": True, "n_trials": 2, "storage": "file", "search_space": QUICK}


@pytest.mark.parametrize(
    ("pairs", "freqai"),
    [
        (["BTC/USDT", "ETH/USDT"], {"conv_width": 2}),
        (
            ["BTC/USDT:USDT", "ETH/USDT:USDT"],
            {"rl_config": {"pool_pairs": True}, "rl_config_optuna": SEARCH},
        ),
    ],
    ids=["each pair", "a pooled search"],
)
def test_from_frames_it_makes_the_backtests_trades(user_dir, pairs, freqai):
    user = user_dir(pairs).configure(**RISK, freqai=freqai)
    user.configure(freqai={"backtest_period_days": 0.5})
    frames = {
        pair: features_of(EASY.candles(START, 12 * 288, seed)) for seed, pair in enumerate(pairs)
    }
    data = reinforge.Dataset.from_frames(frames, 0.0005, can_short=":" in pairs[0], **RISK)

    ours = reinforge.walk_forward(data, user.config["freqai"], timerange=DAYS)

    real = user.backtest(DAYS, strategy="Ordinary").succeeded().trades
    assert_equal_trades(ours.trades, real)
    assert len(real) > 50 and set(real["exit_reason"]) >= {"exit_signal", "stop_loss", "roi"}
    # The identifier's model, loaded in a notebook, is the one that the API trained.
    loaded = reinforge.load_model(user.models.name, user.path)
    pd.testing.assert_frame_equal(loaded.predict(data), ours.model.predict(data))


def test_from_a_config_it_makes_the_backtests_trades_on_real_candles(user_dir, real_candles):
    user = user_dir(["BTC/USDT", "XRP/USDT"], datadir=real_candles).configure(**RISK, fee=0)
    user.configure(freqai={"train_period_days": 6, "backtest_period_days": 3})
    real = user.backtest("20240301-20240307").succeeded().trades
    before = set(user.path.rglob("*"))

    data = dataset_of(user, "20240301-20240307", "ReinforgeStrategy")
    ours = reinforge.walk_forward(data, user.config["freqai"])

    assert_equal_trades(ours.trades, real)
    assert len(real) > 20 and np.isfinite(ours.total_return)
    assert {path for path in set(user.path.rglob("*")) - before if "pyc" not in path.name} == set()
