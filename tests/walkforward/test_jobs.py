"""`rl_config.n_jobs` changes how fast a walk forward is, and nothing else."""

import logging
import threading

import pandas as pd
import psutil
import pytest

import reinforge
from tests.support.cluster import dask_cluster, wait_for
from tests.support.markets import frames
from tests.support.searches import QUICK

pytestmark = pytest.mark.slow

FREQAI = {"train_period_days": 3, "backtest_period_days": 1}


@pytest.fixture(scope="module")
def data():
    return reinforge.Dataset.from_frames(frames(["BTC/USDT", "ETH/USDT"], days=5), fee=0.0005)


def trades(data, n_jobs, folder=None, rl_config=None, **freqai):
    freqai = FREQAI | freqai | {"rl_config": {"n_jobs": n_jobs, **(rl_config or {})}}
    return reinforge.walk_forward(data, freqai, folder=folder).trades


def workers():
    return [child for child in psutil.Process().children() if _is_worker(child)]


def _is_worker(child):
    return "spawn_main" in str(child.cmdline()) or child.cmdline() == psutil.Process().cmdline()


@pytest.mark.parametrize(
    "freqai",
    [
        {
            "continual_learning": True,
            "rl_config_optuna": {"enabled": True, "n_trials": 2, "storage": "file"},
        },
        {"continual_learning": True, "rl_config": {"pool_pairs": True, "ensemble": 3}},
    ],
    ids=["two chains of searches", "one chain of ensembles"],
)
def test_chains_keep_their_order_and_no_worker_is_left(data, freqai, caplog, forked_workers):
    freqai.get("rl_config_optuna", {})["search_space"] = QUICK
    caplog.set_level(logging.INFO, "reinforge")
    expected, before = trades(data, 1, **freqai), psutil.Process().cpu_times().children_user
    n_trained = caplog.text.count("Trained ")
    caplog.clear()

    pd.testing.assert_frame_equal(trades(data, 2, **freqai), expected)

    assert psutil.Process().cpu_times().children_user > before and not workers()
    assert caplog.text.count("Trained ") == n_trained and "main process" not in caplog.text


def test_a_cluster_that_loses_a_worker_gives_the_same_trades(data, tmp_path, caplog):
    rl = {"train_cycles": 60}
    with dask_cluster(tmp_path, 2) as (address, processes):

        def lose_one():
            wait_for(lambda: any(tmp_path.glob("run/cache/sub-train*")))
            processes[0].kill()

        (killer := threading.Thread(target=lose_one)).start()
        search = {"dask_scheduler": address}
        with caplog.at_level(logging.INFO, "reinforge"):
            spread = trades(data, 2, tmp_path / "run", rl, rl_config_optuna=search)
        killer.join()

    assert caplog.text.count("Trained ") == 4 and "main process" not in caplog.text
    pd.testing.assert_frame_equal(spread, trades(data, 1, rl_config=rl))


def test_more_jobs_than_the_memory_holds_are_refused(data):
    with pytest.raises(reinforge.ReinforgeError, match="n_jobs"):
        trades(data, 256, rl_config={"net_arch": [4096, 4096]})
