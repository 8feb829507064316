"""The search, through the real freqtrade."""

import json
import signal
import sys
import time
import urllib.request
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import Client
from optuna.trial import TrialState

from tests.support import models
from tests.support.cluster import PASSWORD, dask_cluster, free_port, postgresql, running, wait_for
from tests.support.processes import alive
from tests.support.searches import QUICK, stored_trials

ONE_WINDOW = "20240106-20240107"
COUNTED = (TrialState.COMPLETE, TrialState.PRUNED)


def searching(user, rl=None, **search):
    search = {"enabled": True, "n_trials": 4, "search_space": QUICK, **search}
    return user.configure(freqai={"rl_config_optuna": search, "rl_config": rl or {}})


def studies(user):
    search = user.config["freqai"]["rl_config_optuna"]
    return stored_trials(user.models / "search" / "BTC_USDT", search)


def test_a_pool_trains_a_users_environment_beside_a_dashboard_and_all_of_it_ends(
    user_dir, tmp_path
):
    rl = {"my_bonus": 1, "train_cycles": 1, "add_state_info": False, "n_eval_steps": 10**6}
    user = searching(user_dir(), rl | {"vec_env": "subproc", "n_envs": 1}, n_trials=8, n_jobs=2)
    user.configure(freqai={"train_period_days": 1})
    user.write("freqaimodels/Mine.py", models.REWARD_ONLY_ENV)
    family, names = set(), {"strategy": "Ordinary", "model": "Mine"}
    database, port = user.models / "search" / "BTC_USDT" / "studies.sqlite", free_port()
    dashboard = [Path(sys.executable).with_name("optuna-dashboard"), f"sqlite:///{database}"]

    def shown():
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/studies/1") as answer:
                return json.load(answer)["trials"]
        except OSError:  # not up yet
            return []

    with (
        (tmp_path / "log").open("w") as log,
        user.started("backtesting", "--timerange", ONE_WINDOW, stderr=log, **names) as process,
    ):
        wait_for(database.exists)
        with running([*dashboard, "--host=127.0.0.1", f"--port={port}", "--quiet"]):
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    family.update(psutil.Process(process.pid).children(recursive=True))
                shown()
                time.sleep(0.2)
            wait_for(lambda: [trial["state"] for trial in shown()] == ["Complete"] * 8, seconds=60)

    assert process.returncode == 0
    assert "8 of 8 trials done, 0 pruned, 0 failed" in (tmp_path / "log").read_text()
    assert len(family) >= 5  # two workers, a process for each one's environment, and a tracker
    wait_for(lambda: not alive(family), seconds=5)


def test_an_interrupted_search_runs_only_the_trials_still_owed(user_dir):
    user = searching(user_dir(), {"train_cycles": 100}, n_trials=9, storage="file")
    journal = user.models / "search" / "BTC_USDT" / "studies.journal"

    def interrupt(how, started_trials):
        with user.started("backtesting", "--timerange", ONE_WINDOW) as process:
            wait_for(
                lambda: journal.exists() and journal.read_text().count('"origin"') >= started_trials
            )
            process.send_signal(how)
            process.communicate()
        assert not list(user.models.glob("backtesting_predictions/*"))

    interrupt(signal.SIGKILL, 3)
    (early,) = studies(user).values()
    with journal.open("a") as file:
        file.write('{"op_code": 4, "worker_')
    interrupt(signal.SIGINT, 6)
    log = user.backtest(ONE_WINDOW).succeeded().log

    (trials,) = studies(user).values()
    assert trials[:2] == early[:2] and "9 of 9 trials done" in log
    states = Counter(trial.state for trial in trials)
    assert states[TrialState.COMPLETE] + states[TrialState.PRUNED] == 9
    assert 1 <= states[TrialState.FAIL] == len(trials) - 9 <= 2
    assert len({trial.params["learning_rate"] for trial in trials}) == len(trials)


def test_a_cluster_finishes_every_trial_though_a_worker_is_killed(user_dir, tmp_path, monkeypatch):
    with postgresql() as url, dask_cluster(tmp_path, 2) as (address, workers):
        monkeypatch.setenv("REINFORGE_STORAGE_URL", url)  # after the workers have started
        options = {"storage": "database", "dask_scheduler": address, "n_trials": 4}
        options["pruner"] = "none"  # so that both workers are mostly in mid-trial
        user = searching(user_dir(), {"train_cycles": 200, "n_eval_steps": 10_000}, **options)

        def training(reported=True):
            trials = [trial for trials in studies(user).values() for trial in trials]
            running = [trial for trial in trials if trial.state == TrialState.RUNNING]
            return sum(bool(trial.intermediate_values) == reported for trial in running)

        with Client(address) as client:
            client.wait_for_workers(2)
        assert not training()
        with user.started("backtesting", "--timerange", ONE_WINDOW) as process:
            wait_for(lambda: training() == 2 or process.poll() is not None)
            assert process.poll() is None, process.communicate()[0]
            workers[0].kill()
            log, _ = process.communicate()
        (trials,) = studies(user).values()

        user.configure(freqai={"rl_config": {"train_cycles": 10**6, "n_eval_steps": 10**4}})
        with user.started("backtesting", "--timerange", ONE_WINDOW) as stopped:
            wait_for(lambda: training(reported=False))  # in its warm-up
            time.sleep(2)
            stopped.send_signal(signal.SIGINT)
            stopped.communicate()
        with Client(address) as client:  # the one worker that is left becomes free
            assert client.submit(abs, -1).result(timeout=60) == 1

    assert process.returncode == 0, log
    assert sum(trial.state in COUNTED for trial in trials) == 4
    assert user.predictions("BTC/USDT")["&-action"].nunique() == 3
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert PASSWORD not in log and not any(PASSWORD.encode() in f.read_bytes() for f in files)


def test_an_edited_reward_starts_a_new_study_and_keeps_the_old(user_dir):
    user = searching(user_dir(), n_trials=2, warm_start=True)

    def run(gain):
        user.write("freqaimodels/Mine.py", REWARDING.replace("GAIN", gain))
        user.backtest(ONE_WINDOW, model="Mine").succeeded()
        return list(studies(user).values())

    first, second = run("100"), run("200")

    assert second[:1] == first and len(second) == 2


REWARDING = """
from reinforge import Reinforge


class Mine(Reinforge):
    @staticmethod
    def reward(step):
        return GAIN * step.log_return
"""
