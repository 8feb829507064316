import json
import os
import zipfile

import pytest

from reinforge.errors import DamagedFileError, ReinforgeError
from reinforge.policy.runners import rollout
from reinforge.policy.storage import load_agent, save_agent
from reinforge.training.fit import fit
from tests.support.launcher import run_forked
from tests.support.markets import job_of, planted

PLAY = """
import sys
from pathlib import Path
from reinforge.policy.runners import rollout
from reinforge.policy.storage import load_agent
from tests.support.markets import planted

agent = load_agent(Path(sys.argv[1]))
print(rollout(agent, planted(seed=9)).actions.tolist())
"""


@pytest.fixture
def saved(tmp_path):
    rl = {"lr_schedule": True, "cr_schedule": True, "frame_stacking": 2}
    agent = fit(job_of(rl, {"policy_kwargs": {"activation_fn": "elu"}})).agent
    save_agent(agent, tmp_path / "agent.zip")
    return agent, tmp_path / "agent.zip"


@pytest.mark.slow
def test_a_fresh_process_gives_the_same_actions(saved, pytestconfig, monkeypatch):
    agent, path = saved
    expected = rollout(agent, planted(seed=9)).actions.tolist()

    monkeypatch.chdir(pytestconfig.rootpath)
    _, printed = run_forked(["-c", PLAY, path], os.environ, timeout=900)

    assert json.loads(printed) == expected
    assert set(expected) == {0, 1, 2}


def test_a_truncated_file_is_named(saved):
    _, path = saved
    path.write_bytes(path.read_bytes()[:-100])

    with pytest.raises(DamagedFileError, match=r"agent\.zip is not a whole"):
        load_agent(path)


def test_a_newer_format_is_refused_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "future.zip", "w") as archive:
        archive.writestr("reinforge-agent.json", '{"format": 99}')

    with pytest.raises(ReinforgeError, match=r"future\.zip has format version 99"):
        load_agent(tmp_path / "future.zip")
