"""DirectRL's book in tensors, against the compiled one."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

from reinforge.envs.tensor.book import roll_out
from reinforge.portfolio.simulator import Problems, Rollout
from reinforge.training.fit import fit
from reinforge.training.planning import choose_simulation
from tests.portfolio.test_simulator import LIMITS, drawn
from tests.support import book_agents
from tests.support.mock_gpu import MockGpu, needs_cuda


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize(("factors", "lowest"), [(2, -9.0), (0, -9.0), (1, 0.0)])
@pytest.mark.parametrize("limits", [*LIMITS.values(), (np.inf, np.inf, np.inf)], ids=str)
def test_its_weights_and_gradients_are_the_compiled_ones(limits, factors, lowest, device):
    problems, returns, first = drawn(limits, factors, lowest)
    problems.impact[:, 0] = problems.upper[5:9, 1] = problems.lower[5:9, 1] = 0  # and a halt
    pulls = np.random.default_rng(1).normal(size=(2, *returns.shape))
    compiled = Rollout(problems._replace(limits=problems.limits.clip(max=1e6)), returns, first)

    def tensor(values):
        return torch.tensor(values, device=device, requires_grad=True)

    given, common = Problems(*map(tensor, problems)), tensor(np.zeros(len(returns)))
    scaled = given._replace(loadings=given.loadings * (common / 2).exp()[:, None, None])
    found = torch.stack(roll_out(scaled, tensor(returns), tensor(first)))
    (found * tensor(pulls)).sum().backward()

    np.testing.assert_allclose(found.detach().cpu(), [compiled.weights, compiled.trades], atol=1e-9)
    for name, expected in compiled.gradients(*pulls)._asdict().items():
        leaf = common if name == "loadings" else getattr(given, name)
        np.testing.assert_allclose(leaf.grad.cpu(), expected, atol=1e-6, err_msg=name)


@pytest.fixture(scope="module")
def trained():
    """Return what trains DirectRL briefly, with short episodes, on one plan."""
    book, plan = book_agents.drawn("leader"), None

    def train(episode_candles, device="cpu", **rl):
        nonlocal plan
        parameters = {"n_updates": 40, "learning_rate": 0.08, "device": device}
        job = book_agents.unplanned(
            book, "DirectRL", parameters, episode_candles=episode_candles, **rl
        )
        plan = plan or book_agents.with_plan(job).plan
        return fit(replace(job, plan=plan)).agent.weights

    return train


def assert_alike(weights, expected, tolerance):
    assert np.abs(expected["trading/bias"][:3]).max() > 0.02  # which start at 0
    for name, values in expected.items():
        np.testing.assert_allclose(weights[name], values, atol=tolerance, err_msg=name)


def test_a_training_on_tensors_ends_with_the_compiled_ones_weights(trained, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "reinforge.learners.direct.simulation.roll_out",
        lambda *given: calls.append(len(given[2])) or roll_out(*given),
    )

    assert_alike(trained(16, vec_env="tensor"), trained(16), 1e-3)
    assert len(calls) == 16 < min(calls)  # each update of the trading network, with its episodes


def test_cuda_simulates_it_on_the_device_and_leaves_nothing_there(trained, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    expected = trained(2)

    with MockGpu(monkeypatch) as gpu:
        weights = trained(2, "cuda")

    assert_alike(weights, expected, 1e-3)
    assert "simulating in tensors on cuda" in caplog.text and gpu.peak > 0 == gpu.allocated


def test_the_other_agents_of_a_book_say_why_they_stay_on_the_cpu(monkeypatch):
    MockGpu(monkeypatch)
    job = book_agents.unplanned(book_agents.drawn("leader"), "PPO", {"device": "cuda"})

    assert choose_simulation(job.settings, 7).notice.endswith("cannot run PPO on a portfolio")


@needs_cuda
def test_a_real_gpu_trains_it_as_the_cpu_does(trained):
    assert_alike(trained(16, "cuda"), trained(16), 0.05)
