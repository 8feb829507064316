import gc
import weakref
from collections import Counter

import psutil
import pytest
from optuna.trial import TrialState

from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.parallel.stopping import Stop
from tests.support.processes import workers
from tests.support.searches import QUICK, search_job, searched


class Gauge(Stop):
    """Every trial asks a stop for its callback, so this sees the process between trials."""

    def __init__(self):
        super().__init__()
        self.memory, self.models, self.most_alive = [], weakref.WeakSet(), 0

    def callback(self):
        self.memory.append(psutil.Process().memory_info().rss)
        self.most_alive = max(self.most_alive, len(self.models))
        models = self.models

        class Note(RolloutCallback):
            def _on_training_start(self):
                models.add(self.model)

        return Note()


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
def test_fifty_trials_release_everything(tmp_path, kind):
    def reward(step):
        return 100 * step.log_return / step.divisor

    space = QUICK | {"divisor": [0, 1, 2, 3]}
    rl = {"vec_env": kind, "train_cycles": 16, "model_reward_parameters": {"divisor": 1}}
    if kind == "dummy":
        rl |= {"train_cycles": 1, "n_eval_steps": 256}
    search = {"n_trials": 51, "n_startup_trials": 51, "search_space": space}
    job = search_job(search, rl, user_reward=reward)
    searched(tmp_path / "warm-up", search_job({"n_trials": 1}))
    before, gauge = (workers(), psutil.Process().num_fds()), Gauge()

    gc.disable()  # a model must go when its trial ends, and not at some later collection
    try:
        trials = searched(tmp_path, job, stop=gauge).trials
    finally:
        gc.enable()

    states = Counter(trial.state for trial in trials)
    assert states[TrialState.FAIL] > 3 and (states[TrialState.PRUNED] > 3 or kind == "dummy")
    assert (workers(), psutil.Process().num_fds()) == before
    assert gauge.most_alive == 0
    assert gauge.memory[50] < 1.05 * gauge.memory[10]
