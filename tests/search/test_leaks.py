import gc
import weakref
from collections import Counter
from multiprocessing import resource_tracker

import numpy as np
import psutil
import pytest
from optuna.trial import TrialState

from reinforge.learners.registry import LEARNERS, learner_for
from tests.support.processes import workers
from tests.support.searches import QUICK, search_job, searched

pytestmark = pytest.mark.slow


def gauge_trials(monkeypatch, settings):
    """Note the memory, and how many earlier models are alive, as each trial's learner is made."""
    memory, alive, models = [], [], weakref.WeakSet()

    class Gauged(learner_for(settings)):
        def __init__(self, setup):
            memory.append(psutil.Process().memory_info().rss)
            alive.append(len(models))
            super().__init__(setup)
            models.add(self.model)

    monkeypatch.setitem(LEARNERS, settings.rl.model_type, Gauged)
    return memory, alive


def test_trials_share_worker_processes_until_one_fails_and_leave_none(
    tmp_path, monkeypatch, forked_workers
):
    def reward(step):
        return 100 * step.log_return / step.divisor

    def trials_on(kind):
        rl = {"vec_env": kind, "n_envs": 1, "train_cycles": 1, "n_eval_steps": 10**6}
        rl["model_reward_parameters"] = {"divisor": 1}
        search = {"n_trials": 5, "search_space": QUICK | {"divisor": {"low": -2.0, "high": -1.0}}}
        return searched(tmp_path / kind, search_job(search, rl, user_reward=reward)).trials

    class Noting(LEARNERS["PPO"]):
        def __init__(self, setup):
            hosts.append(workers())
            if len(hosts) == 4:
                setup.env.env_method("step", "no action")
            super().__init__(setup)

        def finish(self):
            weights.append(dict(self.agent().weights))

    hosts, weights = [], []
    monkeypatch.setitem(LEARNERS, "PPO", Noting)
    trials_on("dummy")
    expected, hosts, weights = weights, [], []
    resource_tracker.ensure_running()  # the first spawn would start it, with a pipe
    before = workers(), psutil.Process().num_fds()

    trials = trials_on("subproc")

    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 3 + ["FAIL", "COMPLETE"]
    assert "In a worker process" in trials[3].user_attrs["cause"]
    for ours, theirs in zip(weights, expected, strict=True):
        for name in theirs:  # in this process the compiled actor plays, which rounds otherwise
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6)
    assert hosts[:4] == [hosts[0]] * 4 and len(hosts[4] - hosts[0]) == 1
    assert (workers(), psutil.Process().num_fds()) == before


@pytest.mark.parametrize("kind", ["auto", "dummy"])
def test_thirty_trials_release_everything(tmp_path, monkeypatch, kind):
    def reward(step):
        return 100 * step.log_return / step.divisor

    space = QUICK | {"divisor": [0, 1, 2, 3]}
    rl = {"vec_env": kind, "train_cycles": 16, "model_reward_parameters": {"divisor": 1}}
    if kind == "dummy":
        rl |= {"train_cycles": 1, "n_eval_steps": 512}
    search = {"n_trials": 31, "n_startup_trials": 31, "search_space": space}
    search["storage"] = "sqlite" if kind == "auto" else "file"
    job = search_job(search, rl, user_reward=reward)
    searched(tmp_path / "warm-up", search_job({"n_trials": 1, "storage": search["storage"]}))
    gc.collect()  # or files that earlier tests have dropped would be closed meanwhile
    before = workers(), psutil.Process().num_fds()
    memory, alive = gauge_trials(monkeypatch, job.settings)

    gc.disable()  # a model must go when its trial ends, and not at some later collection
    try:
        trials = searched(tmp_path, job).trials
    finally:
        gc.enable()

    states = Counter(trial.state for trial in trials)
    assert states[TrialState.FAIL] > 2 and (states[TrialState.PRUNED] > 2 or kind == "dummy")
    assert workers() == before[0] and psutil.Process().num_fds() <= before[1]
    assert alive == [0] * 31
    assert memory[30] < 1.03 * memory[6]
