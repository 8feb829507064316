"""A real bot keeps learning as its backtest did, through a kill and three days without it."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge.models.state import load_state
from tests.support.cluster import wait_for
from tests.support.live import LIKE_A_BACKTEST, promote_and_freeze
from tests.support.turning import turning_frames

PAIRS = ["BTC/USDT", "ETH/USDT"]
FIRST_UPDATE, BACK = (
    pd.Timestamp("2024-03-10", tz="UTC"),
    pd.Timestamp("2024-03-13 21:00", tz="UTC"),
)


def test_a_replay_that_is_killed_for_three_days_has_the_backtests_forecasts(user_dir, tmp_path):
    user = user_dir(PAIRS, timeframe="1h", datadir=tmp_path / "candles")
    # Stacked frames read rows from before an update.
    rl = {"model_type": "PPO", "reward": "forecast", "pool_pairs": True, "frame_stacking": 3}
    freqai = {"train_period_days": 60, "backtest_period_days": 30, "rl_config": rl}
    user.configure(freqai=freqai | {"rl_config": rl | {"train_cycles": 5}})
    for pair, frame in turning_frames(PAIRS, days=80).items():
        user.store(pair, frame.drop(columns="%-volume"))
    user.backtest("20240309-20240318", strategy="Ordinary").succeeded()
    expected = {pair: user.predictions(pair).set_index("date") for pair in PAIRS}
    weights = reinforge.load_run(user.models.name, user.path).signal_weights
    promote_and_freeze(user)  # with the state at the backtest's end, which is the bot's future

    def has_updated():
        assert process.poll() is None, log.read_text()[-3000:]
        states = map(load_state, user.live_models.glob("sub-train*/*0_state.npz"))
        return any(state.until == FIRST_UPDATE.timestamp() for state in states)

    with user.replaying("20240309T2200-20240310T2300", LIKE_A_BACKTEST) as (process, log):
        wait_for(has_updated)
        process.kill()
    result = user.replay(f"{BACK:%Y%m%dT%H%M}-20240314T0301", LIKE_A_BACKTEST).succeeded()

    assert not result.trained
    columns, rows = (
        ["rl_expected_return", "rl_belief"],
        pd.date_range(end=BACK + pd.Timedelta(hours=5), periods=7, freq="h"),
    )
    for pair, backtest in expected.items():
        live = user.live_predictions(pair).loc[rows, columns].astype(float)
        np.testing.assert_allclose(live, backtest.loc[rows, columns], rtol=1e-5, atol=1e-12)
        assert live["rl_expected_return"].all()
    lived = reinforge.load_run("live", user.path / "replay").signal_weights
    both = lived.merge(weights, on=["model", "date", "signal"])
    assert both["date"].nunique() == 6 and both["weight_x"].nunique() >= 6
    assert both["weight_x"].tolist() == pytest.approx(both["weight_y"].tolist(), rel=1e-3)
