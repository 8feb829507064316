from dataclasses import replace

import numpy as np
import pytest

from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.parallel.stopping import Stopped
from reinforge.training.fit import fit
from tests.support.algorithms import VARIANTS
from tests.support.launcher import Forked
from tests.support.markets import job_of, planted

pytestmark = pytest.mark.slow

KILLED = """
import os, signal, sys
from pathlib import Path
from tests.training.test_checkpoints import EndAt, fit, job_for

kill = EndAt(4500, lambda: os.kill(os.getpid(), signal.SIGKILL))
fit(job_for(sys.argv[1], Path(sys.argv[2])), [kill])
"""


class EndAt(RolloutCallback):
    def __init__(self, steps, end=None):
        super().__init__()
        self.steps, self.end, self.first = steps, end, None

    def _on_step(self):
        self.first = self.model.num_timesteps if self.first is None else self.first
        if self.model.num_timesteps >= self.steps:
            raise self.end() if self.end else Stopped
        return True

    def _on_training_end(self):
        self.final = {name: w.cpu().numpy() for name, w in self.model.policy.state_dict().items()}


def job_for(name, folder, parameters=None, **rl):
    rl = {
        "train_cycles": 8,
        "checkpoint_steps": 1000,
        "n_eval_steps": 1500,
        "lr_schedule": True,
        **rl,
    }
    rl |= {"reward": "differential_sharpe", **VARIANTS[name]}
    return job_of(rl, parameters, planted(sized="target" in name), checkpoint_folder=folder)


def assert_resumes_exactly(job):
    resumed = fit(job, [after := EndAt(np.inf)])
    whole = fit(replace(job, checkpoint_folder=None), [unbroken := EndAt(np.inf)])

    assert after.first >= 2000
    np.testing.assert_equal(after.final, unbroken.final)
    np.testing.assert_equal(dict(resumed.agent.weights), dict(whole.agent.weights))
    assert resumed.history.evaluations == whole.history.evaluations


@pytest.mark.parametrize("name", ["PPO", "A2C"])
def test_a_killed_training_ends_with_the_weights_of_an_unbroken_one(name, tmp_path, pytestconfig):
    with Forked(["-c", KILLED, name, tmp_path], cwd=pytestconfig.rootpath) as killed:
        killed.wait()

    assert killed.returncode == -9 and len(list(tmp_path.iterdir())) == 2
    assert_resumes_exactly(job_for(name, tmp_path))


@pytest.mark.parametrize("name", sorted(VARIANTS.keys() - {"PPO", "A2C"}))
def test_every_other_algorithm_resumes_too(name, tmp_path):
    with pytest.raises(Stopped):
        fit(job_for(name, tmp_path), [EndAt(4500)])

    assert_resumes_exactly(job_for(name, tmp_path))


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path):
    with pytest.raises(Stopped):
        fit(job_for("PPO", tmp_path), [EndAt(4500)])
    newest = max(tmp_path.iterdir())
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = bytes(range(200))
    newest.write_bytes(content)

    assert_resumes_exactly(job_for("PPO", tmp_path))
    assert len(list(tmp_path.glob("*.damaged"))) == 1


def test_checkpoints_are_written_by_the_clock_and_resume_on_single_environments(tmp_path):
    job = job_for(
        "PPO",
        tmp_path,
        vec_env="dummy",
        checkpoint_steps=None,
        checkpoint_minutes=1e-9,
        train_cycles=2,
    )
    with pytest.raises(Stopped):
        fit(job, [EndAt(1100)])

    fit(job, [after := EndAt(np.inf)])

    assert 1024 < after.first < 1100
