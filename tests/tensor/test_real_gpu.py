"""Trainings on a real CUDA device. The simulators' own comparisons are beside their other tests."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.planted import MARKETS, optimal_return
from reinforge.errors import DivergedError, ReinforgeError
from reinforge.parallel.stopping import Stopped
from reinforge.policy.runners import rollout
from reinforge.training.fit import fit
from tests.support import book_agents
from tests.support.algorithms import VARIANTS
from tests.support.markets import START, job_of, planted
from tests.support.mock_gpu import needs_cuda
from tests.support.searches import search_job, searched
from tests.tensor.test_cuda import BRIEF, CUDA
from tests.tensor.test_learners import tensor_job
from tests.training.test_checkpoints import EndAt, assert_resumes_exactly, job_for

pytestmark = needs_cuda


@pytest.mark.parametrize("name", ["mlp", "conv1d", "lstm target", "ES"])
def test_trainings_repeat_and_leave_the_memory_level(name, caplog):
    job, held, weights = tensor_job(name, BRIEF, CUDA), [], []
    for _ in range(3):
        weights.append(fit(job).agent.weights)
        held.append(torch.cuda.memory_allocated())

    assert held[1] == held[2] and "one by one" not in caplog.text
    np.testing.assert_equal(dict(weights[2]), dict(weights[0]))


@pytest.mark.parametrize(("rl", "least"), [({}, 0.9), ({"model_type": "ES"}, 0.8)])
def test_it_finds_a_planted_edge(rl, least):
    law = MARKETS["fast"]
    agent = fit(job_of(rl | {"train_cycles": 25}, CUDA, planted(3000, law))).agent

    earned = rollout(agent, planted(2000, law, seed=7)).steps["wallet_gain"].sum()
    assert earned > least * optimal_return(law, law.candles(START, 2000, 7)[8:])


@pytest.mark.parametrize("name", VARIANTS)
def test_every_algorithm_resumes_exactly(name, tmp_path):
    job = job_for(name, tmp_path, CUDA)
    with pytest.raises(Stopped):
        fit(job, [EndAt(4500)])

    assert_resumes_exactly(job)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("name", ["PPO", "RecurrentPPO", "SAC target", "ES"])
def test_either_device_goes_on_from_the_others_checkpoint_and_agent(name, first, second, tmp_path):
    before, after = (job_for(name, tmp_path, {"device": device}) for device in (first, second))
    with pytest.raises(Stopped):
        fit(before, [EndAt(4500)])

    agent = fit(after, [resumed := EndAt(np.inf)]).agent
    later = fit(replace(before, checkpoint_folder=None, start_from=agent)).agent

    assert resumed.first >= 2000 and later.policy.spec == agent.policy.spec


@pytest.mark.parametrize("model_type", ["PPO", "SAC", "TD3"])
def test_the_agents_of_a_book_train_there(model_type):
    run = book_agents.walk(book_agents.drawn("relative"), model_type, CUDA, train_cycles=1)

    assert run.weights.abs().sum(axis=1).mean() > 0.05


def test_a_divergence_is_reported():
    with pytest.raises(DivergedError, match="learning_rate"):
        fit(tensor_job("mlp", {"train_cycles": 6}, CUDA | {"learning_rate": 1e30}))


def test_running_out_of_memory_fails_that_training_and_no_other():
    small = tensor_job("mlp", BRIEF, CUDA)
    fit(small)
    held = torch.cuda.memory_allocated()
    total = torch.cuda.get_device_properties(0).total_memory
    # The estimate knows nothing of this cap, as it knows nothing of other programs.
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 5e7) / total)
    try:
        with pytest.raises(ReinforgeError, match=r"memory on cuda\. Lower .*n_envs"):
            fit(tensor_job("mlp", BRIEF | {"n_envs": 2**16}, CUDA | {"n_steps": 32}))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert torch.cuda.memory_allocated() == held and fit(small).agent


def test_gpu_memory_fraction_caps_the_process():
    try:
        fit(tensor_job("mlp", BRIEF, CUDA | {"gpu_memory_fraction": 0.25}))
        assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(0.25)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_trials_leave_nothing_on_the_device(tmp_path):
    search = {"n_trials": 3, "search_space": {"n_epochs": 1}}
    job = search_job(search, BRIEF | {"train_cycles": 1, "n_envs": 128}, CUDA)
    searched(tmp_path / "first", job)
    held = torch.cuda.memory_allocated()

    trials = searched(tmp_path / "second", job).trials

    assert {trial.state.name for trial in trials} == {"COMPLETE"}
    assert torch.cuda.memory_allocated() == held
