import pandas as pd
import psutil

from tests.support import models
from tests.support.cluster import wait_for
from tests.support.markets import EASY, START
from tests.support.processes import alive

DAYS = "20240106-20240108"


def test_two_jobs_lose_no_finished_window_to_a_kill_and_make_one_jobs_trades(
    user_dir, forked_workers
):
    user = user_dir(["BTC/USDT", "ETH/USDT", "NEW/USDT"])
    user.store("NEW/USDT", EASY.candles(START + pd.Timedelta(days=5), 3 * 288, 2))
    rl = {"my_bonus": 1, "train_cycles": 2, "add_state_info": False}
    eager = {"batch_size": 64, "n_epochs": 8}
    user.configure(freqai={"rl_config": rl, "model_training_parameters": eager})
    user.configure(freqai={"data_split_parameters": {"test_size": 0}})
    user.write("freqaimodels/Mine.py", models.REWARD_ONLY_ENV)
    names = {"strategy": "Ordinary", "model": "Mine"}
    one = user.backtest(DAYS, **names).succeeded()
    user.configure(freqai={"identifier": "two", "rl_config": {"n_jobs": 2}})

    def finished():
        return list(user.models.glob("**/sub-train*/*_metadata.json"))

    with user.started("backtesting", "--timerange", DAYS, **names) as process:
        wait_for(finished)
        children = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
    wait_for(lambda: not alive(children))
    n_kept = len(finished())
    two = user.backtest(DAYS, **names).succeeded()

    pd.testing.assert_frame_equal(two.trades, one.trades)
    assert len(children) >= 2 and len(one.trades) > 20
    assert 0 < len(two.trained) == len(one.trained) - n_kept
    assert two.log.count("features are read") == 3 and "features are read" not in one.log
    assert two.log.count("Skipped") == one.log.count("Skipped") == 1
