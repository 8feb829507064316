"""What happens with `device: cuda`, on a stand-in for the device."""

import logging

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.config import check_startable
from reinforge.errors import ReinforgeError, SettingsError
from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.learners.sb3.state import capture
from reinforge.parallel.stopping import Stopped
from reinforge.policy.runners import rollout
from reinforge.policy.storage import load_agent, save_agent
from reinforge.search.space import SearchSpace
from reinforge.training.fit import fit
from reinforge.training.planning import choose_simulation, plan_training
from tests.support.markets import job_of, settings_of
from tests.support.mock_gpu import MockGpu
from tests.support.searches import search_job, searched
from tests.tensor.test_learners import tensor_job
from tests.training.test_checkpoints import EndAt

CUDA = {"device": "cuda"}
BRIEF = {"vec_env": "auto", "n_envs": 32, "episode_candles": 4}


@pytest.fixture
def gpu(monkeypatch):
    return MockGpu(monkeypatch)


class EveryStep(BaseCallback):
    def _on_step(self):
        return True


class Reads(RolloutCallback):
    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.counts = gpu, []

    def _on_rollout_start(self):
        self.counts.append(-self.gpu.reads)

    def _on_rollout_end(self):
        self.counts[-1] += self.gpu.reads


@pytest.mark.parametrize("name", ["conv1d", "lstm target", "ES"])
def test_cuda_trains_on_tensors_and_its_agent_trades_without_it(name, gpu, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    folders = {"checkpoint_folder": tmp_path, "tensorboard_folder": tmp_path / "events"}
    rl, ppo = BRIEF | {"checkpoint_steps": 256}, CUDA | {"gpu_memory_fraction": 0.5}
    job = tensor_job(name, rl, ppo, **folders)
    with gpu:
        with pytest.raises(Stopped):
            fit(job, [EndAt(256)])
        caplog.clear()
        agent = fit(job, [reads := Reads(gpu)]).agent
    save_agent(agent, tmp_path / "agent.zip")

    assert caplog.messages[0].endswith("simulating in tensors on cuda.")
    assert len(caplog.messages) == 2 and caplog.messages[1].startswith("Resuming")
    assert gpu.replays and gpu.fractions[-1] == (0.5, None)
    assert name == "ES" or reads.counts == [0, 0]  # a generation ends with a ranking on the host
    stored = load_agent(tmp_path / "agent.zip")
    assert stored.settings["rl_config"]["vec_env"] == "auto"
    assert np.isfinite(rollout(stored, job.validation[0]).steps["log_return"]).all()


@pytest.mark.parametrize(
    ("rl", "brings", "named"),
    [
        ({"reward": "shaped"}, {}, 'the reward "shaped"'),
        ({}, {"user_env": True}, "a MyRLEnv"),
        ({}, {"user_reward": True}, "your reward function"),
        ({}, {"per_step_callback": True}, "a callback that sees every step"),
    ],
)
def test_what_it_cannot_run_is_named(rl, brings, named, gpu):
    chosen = choose_simulation(settings_of(rl, CUDA), 7, **brings)
    assert chosen.settings.rl.vec_env == "auto" and chosen.notice.endswith(named)

    with pytest.raises(SettingsError, match=f'cannot run {named}. Set vec_env to "auto"'):
        choose_simulation(settings_of(rl | {"vec_env": "tensor"}), 7, **brings)


@pytest.mark.parametrize(
    ("rl", "ppo", "vec_env", "device"),
    [
        ({}, {}, "auto", "cpu"),
        ({"net_arch": [1024, 1024]}, {}, "tensor", "cuda"),
        ({"vec_env": "tensor"}, {}, "tensor", "cuda"),
        ({"vec_env": "tensor"}, {"device": "cpu"}, "tensor", "cpu"),
        ({"vec_env": "dummy"}, CUDA, "dummy", "cuda"),
        ({"model_type": "DQN"}, CUDA, "auto", "cuda"),
        ({"model_type": "Planner"}, CUDA, "auto", "cpu"),
    ],
)
def test_the_choice_of_simulator_and_device(rl, ppo, vec_env, device, gpu):
    chosen = choose_simulation(settings_of(rl, ppo), 7)

    assert (chosen.settings.rl.vec_env, chosen.device.type) == (vec_env, device)


def test_working_an_order_stays_on_the_compiled_simulator(gpu):
    rl = {"action_space": "execution", "impact": 1.0}
    chosen = choose_simulation(settings_of(rl, CUDA), 7)
    assert chosen.settings.rl.vec_env == "auto" and chosen.notice.endswith('space "execution"')

    with pytest.raises(SettingsError, match='vec_env to "auto"'):
        settings_of(rl | {"vec_env": "tensor"})


def test_anything_else_takes_the_compiled_simulator_with_one_line(gpu, caplog):
    caplog.set_level(logging.INFO)
    with gpu:
        fit(tensor_job("mlp", BRIEF | {"train_cycles": 1}, CUDA), [EveryStep()])

    (line,) = caplog.messages
    assert "simulating on the CPU" in line and not gpu.replays


def test_a_checkpoint_has_the_devices_generator_with_the_compiled_simulator_too(gpu, tmp_path):
    rl = BRIEF | {"reward": "shaped", "checkpoint_steps": 256}
    with gpu, pytest.raises(Stopped):
        fit(tensor_job("mlp", rl, CUDA, checkpoint_folder=tmp_path), [ended := EndAt(256)])

    assert {"cuda", "tensor_env"} & capture(ended.model).keys() == {"cuda"}


def test_what_cannot_run_on_tensors_is_refused_at_start_up(monkeypatch):
    tensor, search = {"vec_env": "tensor"}, {"search_space": {"reward": ["pnl", "shaped"]}}
    with pytest.raises(SettingsError, match="which RecurrentPPO does not take"):
        settings_of(tensor | {"model_type": "RecurrentPPO"})
    with pytest.raises(SettingsError, match='would try the reward "shaped"'):
        check_startable(settings_of(tensor, rl_config_optuna=search | {"enabled": True}))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with pytest.raises(SettingsError, match="no float64"):
        check_startable(settings_of(tensor, {"device": "mps"}))


def test_the_devices_memory_is_estimated_beforehand(monkeypatch):
    MockGpu(monkeypatch, total_memory=4e9)
    many = {"n_envs": 2**18}
    plan_training(job_of(many, CUDA))

    with pytest.raises(SettingsError, match=r"on cuda, and there are 3.5.*a rollout \(n_steps"):
        plan_training(job_of(many, CUDA | {"n_steps": 128}))
    with pytest.raises(SettingsError, match=r"on cuda \(gpu_memory_fraction\), and there are 0.4"):
        plan_training(job_of(many, CUDA | {"gpu_memory_fraction": 0.1}))
    with pytest.raises(SettingsError, match=r"on cuda, and there are 2.5.*times n_jobs"):
        check_startable(settings_of(many | {"n_jobs": 3}, CUDA))


@pytest.mark.parametrize("capacity", [1e4, 1e6])
def test_running_out_of_memory_fails_that_training_and_frees_the_device(capacity, gpu):
    gpu.capacity = capacity
    with gpu, pytest.raises(ReinforgeError, match=r"memory on cuda\. Lower .*n_envs") as kept:
        fit(tensor_job("mlp", BRIEF | {"n_envs": 128}, CUDA | {"batch_size": 1024}))

    assert kept.value and gpu.peak > 0 and gpu.allocated == 0


def test_trials_leave_nothing_on_the_device(gpu, tmp_path):
    search = {"n_trials": 2, "search_space": {"n_epochs": 1}}
    job = search_job(search, BRIEF | {"train_cycles": 1, "n_envs": 128}, CUDA)
    with gpu:
        trials = searched(tmp_path, job).trials

    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 2
    assert gpu.replays and gpu.allocated == 0
    assert not {"batch_size", "rollout_steps"} & SearchSpace.of(job.settings).distributions.keys()
