"""A learner that owes nothing to SB3's algorithms, added to the registry as any other would be."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sb3_contrib.common.maskable.utils import get_action_masks

import reinforge
from reinforge.learners.budget import make_budget
from reinforge.learners.protocol import Learner, log_range
from reinforge.learners.registry import LEARNERS
from reinforge.policy.actor import NetworkSpec
from reinforge.policy.agent import Agent
from reinforge.policy.network import NetworkPolicy
from reinforge.policy.runners import rollout
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Positive
from reinforge.training.callbacks import TrainingCallback
from reinforge.training.fit import fit
from tests.support.markets import frames, job_of, planted, returns_of
from tests.support.searches import stored_trials


class BanditSettings(AlgorithmSettings):
    ridge: Positive = 1.0


class Bandit(Learner):
    """It acts at random, and regresses each action's reward on the observation."""

    capabilities = Capabilities({"discrete": BanditSettings}, networks=("mlp",))

    @classmethod
    def budget(cls, settings, n_rows, batched):
        return make_budget(settings, n_rows, n_envs=16, n_steps=32, batch_size=512)

    @classmethod
    def search_space(cls, settings):
        return {"ridge": log_range(0.1, 100)}

    def __init__(self, setup):
        self.setup, self.rollouts, self.calls = setup, 0, []
        size = setup.job.layout.size + 1
        self.moments = np.zeros((5, size, size + 1))  # for each action, X'X beside X'y

    @property
    def steps(self):
        return 512 * self.rollouts

    @property
    def n_updates(self):
        return self.rollouts

    def update(self):
        env, seed = self.setup.env, self.setup.job.seed + 16 * self.rollouts
        env.seed(seed)
        observations, rng = env.reset(), np.random.default_rng(seed)
        for _ in range(32):
            inputs = np.c_[observations.reshape(16, -1), np.ones(16)]
            actions = (rng.random((16, 5)) * get_action_masks(env)).argmax(axis=1)
            observations, rewards, _, _ = env.step(actions)
            np.add.at(self.moments, actions, inputs[..., None] * np.c_[inputs, rewards][:, None])
        self.rollouts += 1
        return True

    def agent(self):
        job, squares, products = self.setup.job, self.moments[..., :-1], self.moments[..., -1:]
        penalty = job.settings.algo.ridge * np.eye(squares.shape[-1])
        solved = np.linalg.solve(squares + penalty, products)[..., 0].astype(np.float32)
        weights = {"values.weight": solved[:, :-1], "values.bias": solved[:, -1]}
        written = job.settings.model_dump(mode="json", exclude_unset=True)
        policy = NetworkPolicy(NetworkSpec(("values",), 5), "relu", weights)
        return Agent("Bandit", job.layout, policy, written)

    def state_dict(self):
        return {"moments": torch.tensor(self.moments), "rollouts": self.rollouts}

    def load_state_dict(self, state):
        self.moments, self.rollouts = state["moments"].numpy(), state["rollouts"]

    def finish(self):
        self.calls.append("finish")

    def close(self):
        self.calls.append("close")


class Watch(TrainingCallback):
    def __init__(self, fail_at=np.inf):
        self.fail_at, self.steps = fail_at, []

    def before_update(self, training):
        self.learner = training.learner
        self.steps.append(training.learner.steps)
        if training.learner.steps >= self.fail_at:
            raise KeyboardInterrupt
        return True


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(LEARNERS, "Bandit", Bandit)


RL = {"model_type": "Bandit", "train_cycles": 5, "n_eval_steps": 1024, "checkpoint_steps": 1024}


def test_the_loop_evaluates_it_and_keeps_its_best_agent():
    job = job_of(RL)

    result = fit(job, callbacks=[watch := Watch()])

    evaluations = result.history.evaluations
    assert [each.steps for each in evaluations] == [1024, 2048, 3072, 4096, 4608]
    kept = returns_of(rollout(result.agent, job.validation[0])).net_return
    assert kept == max(each.score.net_return for each in evaluations)
    assert returns_of(rollout(result.agent, planted(seed=5))).net_return > 1
    assert watch.learner.calls == ["finish", "close"]


def test_the_loop_resumes_it_from_a_checkpoint(tmp_path):
    job = job_of(RL, checkpoint_folder=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit(job, callbacks=[broken := Watch(fail_at=3584)])

    resumed = fit(job, callbacks=[after := Watch()])

    whole = fit(replace(job, checkpoint_folder=None))
    assert broken.learner.calls == ["close"] and after.steps == [3072, 3584, 4096]
    assert resumed.history.evaluations == whole.history.evaluations
    np.testing.assert_equal(dict(resumed.agent.weights), dict(whole.agent.weights))


def test_it_is_searched_walked_forward_and_stored_like_any_other(tmp_path):
    data = reinforge.Dataset.from_frames(frames(days=6), fee=0.0005)
    search = {"enabled": True, "n_trials": 3, "pruner": "none"}
    config = {"train_period_days": 4, "backtest_period_days": 2, "rl_config_optuna": search}
    config |= {"rl_config": RL, "save_backtest_models": True}

    run = reinforge.walk_forward(data, config, folder=tmp_path)

    assert run.total_return > 0.1
    (trials,) = stored_trials(tmp_path / "search" / "BTC_USDT", search).values()
    assert len({trial.params["ridge"] for trial in trials}) == 3
    assert reinforge.Model.load(tmp_path).predict(data).equals(run.model.predict(data))
