import gc
import weakref
from collections import Counter

import psutil
import pytest
from optuna.trial import TrialState

from reinforge.learners.registry import LEARNERS, learner_for
from tests.support.processes import workers
from tests.support.searches import QUICK, search_job, searched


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


def test_trials_release_their_worker_processes(tmp_path):
    def reward(step):
        return step.log_return / step.divisor

    rl = {
        "vec_env": "subproc",
        "n_envs": 1,
        "train_cycles": 1,
        "model_reward_parameters": {"divisor": 1},
    }
    space = QUICK | {"divisor": [0]}
    job = search_job({"n_trials": 2, "search_space": space}, rl, user_reward=reward)
    searched(tmp_path / "warm-up", search_job({"n_trials": 1}, rl))
    before = workers(), psutil.Process().num_fds()

    trials = searched(tmp_path, job).trials

    assert {trial.state for trial in trials} == {TrialState.COMPLETE, TrialState.FAIL}
    assert (workers(), psutil.Process().num_fds()) == before


@pytest.mark.parametrize("kind", ["auto", "dummy"])
def test_fifty_trials_release_everything(tmp_path, monkeypatch, kind):
    def reward(step):
        return 100 * step.log_return / step.divisor

    space = QUICK | {"divisor": [0, 1, 2, 3]}
    rl = {"vec_env": kind, "train_cycles": 16, "model_reward_parameters": {"divisor": 1}}
    if kind == "dummy":
        rl |= {"train_cycles": 1, "n_eval_steps": 256}
    search = {"n_trials": 51, "n_startup_trials": 51, "search_space": space}
    job = search_job(search, rl, user_reward=reward)
    searched(tmp_path / "warm-up", search_job({"n_trials": 1}))
    before = workers(), psutil.Process().num_fds()
    memory, alive = gauge_trials(monkeypatch, job.settings)

    gc.disable()  # a model must go when its trial ends, and not at some later collection
    try:
        trials = searched(tmp_path, job).trials
    finally:
        gc.enable()

    states = Counter(trial.state for trial in trials)
    assert states[TrialState.FAIL] > 3 and (states[TrialState.PRUNED] > 3 or kind == "dummy")
    assert (workers(), psutil.Process().num_fds()) == before
    assert alive == [0] * 51
    assert memory[50] < 1.05 * memory[10]
