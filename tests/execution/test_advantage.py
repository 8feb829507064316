"""What the agent learns about orders, beside dynamic programming, and what the report says."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.execution_markets import PAIR, STAKE, OrderMarket, share_of_optimum
from reinforge import Dataset, ReinforgeError

pytestmark = pytest.mark.slow


def test_it_earns_most_of_what_dynamic_programming_finds(tmp_path):
    market = OrderMarket()

    reinforge.train(market.dataset(market.frame(60, seed=0)), market.freqai()).save(tmp_path)

    model = reinforge.Model.load(tmp_path)
    costs = market.mean_costs(model, market.frame(30, seed=100), expected=True)
    assert 0.8 <= share_of_optimum(costs) <= 1.02


def test_without_a_signal_twap_trades():
    market = OrderMarket(strength=0.0)

    model = reinforge.train(market.dataset(market.frame(5, seed=0)), market.freqai())

    costs = market.mean_costs(model, market.frame(10, seed=100), expected=True)
    assert costs["agent"] == pytest.approx(costs["best"]) and costs["best"] < costs["at once"] / 3


def test_a_pooled_search_walks_forward_and_is_reported(tmp_path, caplog):
    market = OrderMarket(strength=0.002, volume_swing=0.5, n_candles=4)
    frames = {pair: market.frame(8, seed) for seed, pair in enumerate((PAIR, "ALSO/USDT"))}
    freqai = market.freqai(pool_pairs=True, train_cycles=5, require_edge=True, frame_stacking=2)
    freqai |= {"train_period_days": 4, "backtest_period_days": 2, "activate_tensorboard": False}
    freqai["rl_config_optuna"] = {"enabled": True, "n_trials": 2}

    def walk(given):
        data = Dataset.from_frames(given, fee=0.001, stake_amount=STAKE)
        return reinforge.walk_forward(data, freqai, folder=tmp_path)

    run = walk(frames)

    orders, frame = run.orders.query("pair == @PAIR"), frames[PAIR].set_index("date")
    sigma = np.log(frame["close"]).diff().rolling(256).std()
    held = run.candles.query("pair == @PAIR").set_index("date")["held"]
    amounts = (held / frame["open"]).diff().abs()
    order = orders.iloc[-3]
    rows = frame.loc[order["date"] :].head(4)
    earlier = [frame.loc[rows.index - pd.Timedelta(days=days)] for days in (1, 2, 3)]
    usual = sum((each["volume"] * each["open"]).to_numpy() for each in earlier)
    # An entry is for a stake, and an exit for an amount.
    fills = amounts[rows.index] * (rows["open"] if order["is_buy"] else rows["open"].iloc[0])
    schedules = {
        "worked": fills.to_numpy() / fills.sum(),
        "at_once": np.array([1, 0, 0, 0]),
        "twap": np.full(4, 0.25),
        "vwap": usual / usual.sum(),
    }
    for name, shares in schedules.items():
        moved = (rows["open"] / rows["open"].iloc[0] - 1) * (1 if order["is_buy"] else -1)
        values = shares * fills.sum() * STAKE
        impact = sigma[rows.index] * np.sqrt(values / rows["open"] / rows["volume"])
        assert order[name] == pytest.approx(1e4 * shares @ (moved + impact))
    lead = np.average(run.orders["twap"] - run.orders["worked"], weights=run.orders["value"])
    assert lead > 3 and f"gained {lead:+.2f} basis points over TWAP (90% interval" in run.verdict
    page = run.report(tmp_path / "report.html").read_text()
    assert 'id="execution"' in page and "the agent</td>" in page

    # Other signals reuse the models, and not the predictions.
    caplog.set_level("INFO", "reinforge")
    caplog.clear()
    silent = {pair: frame.assign(exit_long=False) for pair, frame in frames.items()}
    assert len(walk(silent).orders) == 2 and "Trained" not in caplog.text
    pd.testing.assert_frame_equal(walk(frames).orders, run.orders)


def test_a_walk_forward_needs_signals_before_it_trains(caplog):
    market = OrderMarket()
    data = market.dataset(market.frame(3, 0).drop(columns=["enter_long", "exit_long"]))
    caplog.set_level("INFO", "reinforge")

    with pytest.raises(ReinforgeError, match="Give its frame the columns enter_long"):
        reinforge.walk_forward(data, market.freqai() | {"train_period_days": 1})

    assert "Trained" not in caplog.text
