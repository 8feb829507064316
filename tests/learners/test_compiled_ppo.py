"""The compiled path against sb3-contrib's own MaskablePPO."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.factory import make_env
from reinforge.learners.sb3.compiled_ppo import CompiledPPO
from reinforge.policy.actor import NetworkSpec
from reinforge.policy.agent import Agent
from reinforge.policy.encoders import ACTIVATIONS
from reinforge.policy.network import NetworkPolicy
from reinforge.policy.runners import rollout
from reinforge.sim.simulator import Simulator
from tests.support.markets import job_of, planted

OPTIMIZERS = [torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop]


def make_job(activation="relu"):
    rl = {"frame_stacking": 2, "episode_candles": 12, "max_training_drawdown_pct": 0.01}
    ppo = {"policy_kwargs": {"activation_fn": activation}}
    return job_of(rl, ppo, planted(can_short=True), freqai={"conv_width": 2})


def make(
    algorithm, activation="relu", optimizer=torch.optim.Adam, policy=None, env=None, **options
):
    env = VecMonitor(env or BatchedVecEnv(make_job().train_spec(), 4))
    policy = {
        "activation_fn": ACTIVATIONS[activation],
        "optimizer_class": optimizer,
        "optimizer_kwargs": {"eps": 1e-5, "weight_decay": 0.05},
        "net_arch": {"pi": [24, 17, 9], "vf": [21]},
        **(policy or {}),
    }
    options = {"n_steps": 50, "batch_size": 64, "n_epochs": 3, "ent_coef": 0.05} | options
    return algorithm("MlpPolicy", env, policy_kwargs=policy, seed=0, device="cpu", **options)


class Count(BaseCallback):
    def _on_step(self):
        return True


def assert_same_training(rollouts=1, **options):
    """A callback that wants every step makes both collect with SB3's code, so from one rollout."""
    reference = make(MaskablePPO, **options)
    initial = deepcopy(reference.policy.state_dict())
    reference.learn(200 * rollouts)
    ours = make(CompiledPPO, **options).learn(200 * rollouts, callback=(count := Count()))

    assert count.n_calls == 50 * rollouts
    for name, expected in reference.policy.state_dict().items():
        assert (expected - initial[name]).abs().max() > 1e-4
        torch.testing.assert_close(ours.policy.state_dict()[name], expected, atol=1e-5, rtol=1e-4)
    expected_log = dict(reference.logger.name_to_value)
    assert dict(ours.logger.name_to_value) == pytest.approx(expected_log, rel=1e-3, abs=1e-5)
    return ours


@pytest.mark.parametrize("use_masking", [True, False])
def test_the_lean_policy_draws_what_sb3s_draws_to_the_bit(use_masking):
    model = make(CompiledPPO, policy={"ortho_init": False})
    rng = np.random.default_rng(0)
    observations = torch.tensor(10 * rng.standard_normal((500, 2, 14), dtype=np.float32))
    masks = rng.random((500, 5)) < [1, 0.5, 0.5, 0.5, 0.5] if use_masking else None

    def draws(forward):
        torch.manual_seed(0)
        return [forward(model.policy, observations, action_masks=masks) for _ in range(2)]

    ours, theirs = draws(type(model.policy).forward), draws(MaskableActorCriticPolicy.forward)

    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert type(model.policy) is not MaskableActorCriticPolicy and len(ours[0][0].unique()) == 5


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_update_equals_sb3s(activation, optimizer):
    ours = assert_same_training(activation=activation, optimizer=optimizer, learning_rate=1e-3)

    assert ours.why_uncompiled is None


@pytest.mark.parametrize(
    "options",
    [
        {"clip_range": 0.01, "clip_range_vf": 0.05},
        {"normalize_advantage": False, "max_grad_norm": 100},
        {"policy": {"net_arch": []}},
        {
            "rollouts": 3,
            "learning_rate": LinearSchedule(3e-3, 0, 1),
            "clip_range": LinearSchedule(0.1, 0.01, 1),
        },
    ],
    ids=["clipped", "raw", "linear", "scheduled"],
)
def test_options_have_sb3s_effect(options):
    assert_same_training(**{"learning_rate": 3e-3} | options)


def test_target_kl_stops_where_sb3_does():
    ours = assert_same_training(learning_rate=0.01, target_kl=0.002, n_epochs=20)

    assert ours._n_updates < 20


def test_an_uncovered_optimiser_takes_sb3s_path():
    ours = assert_same_training(policy={"optimizer_kwargs": {"amsgrad": True}})

    assert "optimiser" in ours.why_uncompiled


def test_a_compiled_rollout_equals_sb3s_given_its_actions(monkeypatch):
    ours = make(CompiledPPO, learning_rate=0, gamma=0.9).learn(200)
    samples = ours._samples
    reference = make(MaskablePPO, learning_rate=0, gamma=0.9)
    script = iter(torch.tensor(samples.actions).reshape(50, 4))
    monkeypatch.setattr(reference.policy.action_dist, "sample", lambda: next(script))
    reference.learn(200)

    for name in ("values", "log_probs", "advantages", "returns"):
        expected = getattr(reference.rollout_buffer, name).reshape(4, 50).T.ravel()
        np.testing.assert_allclose(getattr(samples, name), expected, atol=1e-4, err_msg=name)
    assert samples.masks[np.arange(200), samples.actions].all()
    assert len(ours.ep_info_buffer) > 10
    for key in "rl":
        episodes = [[info[key] for info in model.ep_info_buffer] for model in (ours, reference)]
        np.testing.assert_allclose(*episodes, atol=1e-4)


@pytest.mark.parametrize("use_masking", [True, False])
def test_rollouts_on_python_environments_equal_sb3s(use_masking):
    def trained(callback):
        env = DummyVecEnv([partial(make_env, make_job().train_spec())] * 4)
        return make(CompiledPPO, env=env).learn(600, callback, use_masking=use_masking)

    ours, reference = trained(None), trained(Count())  # which makes it collect with SB3's code

    for name in ("observations", "actions", "rewards", "action_masks", "log_probs", "returns"):
        arrays = (getattr(each.rollout_buffer, name) for each in (ours, reference))
        np.testing.assert_allclose(*arrays, atol=1e-4, err_msg=name)
    parameters = (each.actor_critic.parameters for each in (ours, reference))
    np.testing.assert_allclose(*parameters, atol=1e-5)
    lengths = [[info["l"] for info in model.ep_info_buffer] for model in (ours, reference)]
    assert lengths[0] == lengths[1] and min(lengths[0]) < max(lengths[0]) == 12


def test_compiled_rollouts_draw_actions_at_the_policys_probabilities():
    model = make(CompiledPPO, learning_rate=0, n_steps=5000, n_epochs=1)
    with torch.no_grad():
        model.policy.action_net.weight.zero_()
        model.policy.action_net.bias.copy_(torch.tensor([0.6, 0.3, 5, 0.1, 5]).log())
    samples = model.learn(1)._samples

    while_flat = samples.actions[samples.masks[:, 1]]
    shares = np.bincount(while_flat, minlength=5) / len(while_flat)
    np.testing.assert_allclose(shares, [0.6, 0.3, 0, 0.1, 0], atol=0.015)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_agent_plays_what_sb3_predicts(activation):
    job = make_job(activation)
    model = make(MaskablePPO, activation)
    weights = {name: tensor.numpy() for name, tensor in model.policy.state_dict().items()}
    layers = (*(f"mlp_extractor.policy_net.{index}" for index in (0, 2, 4)), "action_net")
    agent = Agent("PPO", job.layout, NetworkPolicy(NetworkSpec(layers, 5), activation, weights))

    actions = rollout(agent, job.validation[0]).actions

    simulator = Simulator(job.validation[0], job.layout)
    for action in actions[:-1]:
        expected, _ = model.predict(
            simulator.observe(), action_masks=simulator.masks(), deterministic=True
        )
        assert action == expected[0]
        simulator.step(expected)
    assert len(set(actions)) >= 3
