import shutil

import pandas as pd

from tests.support.markets import EASY, START
from tests.support.searches import QUICK, stored_trials

TIMERANGE, LATER = "20240106-20240108", "20240107-20240109"
PAIRS = ["BTC/USDT", "ETH/USDT"]


def summary(result):
    columns = ["pair", "open_date", "close_date", "profit_ratio"]
    trades = result.succeeded().trades[columns]
    assert len(trades) > 20
    return trades.sort_values(columns, ignore_index=True)


def test_trials_and_trades_depend_on_the_seed_and_not_on_identifier_or_pair_order(user_dir):
    search = {"enabled": True, "n_trials": 3, "n_startup_trials": 2, "search_space": QUICK}
    search["retune_every"] = 1
    noise = {"noise_standard_deviation": 0.05}
    user = user_dir(PAIRS, cold=True)
    user.configure(freqai={"rl_config_optuna": search, "feature_parameters": noise})
    user.configure(freqai={"backtest_period_days": 0.5})

    def run():
        trades = summary(user.backtest("20240106-20240107", strategy="Ordinary"))
        studies = stored_trials(user.models / "search" / "BTC_USDT", search).values()
        return [(t.params, t.value, t.state) for ts in studies for t in ts], trades.to_dict()

    trials, trades = run()
    user.cold = False  # the launcher has another hash seed
    user.pairs.reverse()
    user.configure(freqai={"identifier": "another"})
    assert run() == (trials, trades) and len(trials) == 6

    # Under the same identifier: the cache must notice the change.
    user.configure(freqai={"model_training_parameters": {"seed": 7}})
    assert run()[1] != trades


def test_later_candles_change_no_earlier_action(user_dir):
    user = user_dir().configure(freqai={"conv_width": 2, "rl_config": {"frame_stacking": 2}})
    user.backtest(LATER).succeeded()
    before = user.predictions("BTC/USDT")

    cut = pd.Timestamp("2024-01-08 13:00", tz="UTC")
    old, new = EASY.candles(START, 12 * 288, 0), EASY.candles(START, 12 * 288, 99)
    user.store("BTC/USDT", pd.concat([old[old["date"] < cut], new[new["date"] >= cut]]))
    shutil.rmtree(user.models)
    user.backtest(LATER).succeeded()
    after = user.predictions("BTC/USDT")

    earlier = before["date"] < cut
    assert before.loc[earlier, "&-action"].nunique() == 3
    pd.testing.assert_frame_equal(after[earlier], before[earlier])
    assert not after[~earlier].equals(before[~earlier])


def test_a_run_that_finds_some_windows_cached_equals_a_fresh_one(user_dir):
    user = user_dir(PAIRS).configure(freqai={"rl_config": {"frame_stacking": 3, "train_cycles": 1}})
    user.configure(freqai={"backtest_period_days": 0.5})
    fresh = summary(user.backtest(TIMERANGE, model="Restless"))

    predictions = sorted((user.models / "backtesting_predictions").iterdir())
    predictions[1].unlink()
    predictions[6].write_bytes(predictions[6].read_bytes()[:200])
    agent = sorted(user.models.glob("sub-train-ETH_USDT_*/*_model.zip"))[2]
    agent.write_bytes(agent.read_bytes()[:200])
    again = user.backtest(TIMERANGE, model="Restless")

    pd.testing.assert_frame_equal(summary(again), fresh)
    assert again.log.count("Reusing the predictions") == 6
    assert again.trained == ["ETH_USDT"]
    assert len(list(user.models.rglob("*.damaged"))) == 2
