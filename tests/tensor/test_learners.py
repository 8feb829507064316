"""PPO and ES on the tensor simulator, against SB3's code and the compiled path."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy

from benchmarks.planted import MARKETS, optimal_return
from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.tensor.vec_env import TensorVecEnv
from reinforge.errors import DivergedError
from reinforge.learners.sb3.tensor_ppo import TensorRolloutBuffer
from reinforge.parallel.stopping import Stopped
from reinforge.policy.runners import rollout
from reinforge.training.fit import fit
from tests.support.markets import START, budget_for, job_of, planted, settings_of
from tests.training.test_checkpoints import EndAt

VARIANTS = {
    "mlp": {},
    "conv1d": {"network": "conv1d", "frame_stacking": 2},
    "lstm target": {"network": "lstm", "action_space": "target"},
    "ES": {"model_type": "ES"},
    "ES target": {"model_type": "ES", "action_space": "target", "net_arch": [8]},
}


def tensor_job(name, rl=None, ppo=None, count=400, **fields):
    market = planted(count, sized="target" in name, stoploss=-0.004, can_short=True)
    rl = {"vec_env": "tensor", "train_cycles": 2, **VARIANTS[name], **(rl or {})}
    freqai = {"conv_width": 3 if "network" in rl else 1}
    return job_of(rl, {"device": "cpu", **(ppo or {})}, market, freqai=freqai, **fields)


def trained_model(job):
    fit(job, [keep := EndAt(np.inf)])
    return keep.model


def buffer_on(job, device, n_steps=12):
    env = TensorVecEnv(job.train_spec(), 16, device)
    env.seed(3)
    env.begin()
    return TensorRolloutBuffer(n_steps, env=env, gamma=0.9, gae_lambda=0.7)


@pytest.mark.parametrize("name", ["mlp", "conv1d", "lstm target"])
def test_a_rollout_is_what_sb3_makes_of_its_actions_on_the_compiled_simulator(name):
    rl = {"episode_candles": 5, "max_training_drawdown_pct": 0.004}
    job = tensor_job(name, rl, {"policy_kwargs": {"share_features_extractor": name != "conv1d"}})
    policy, buffer, sized = trained_model(job).policy, buffer_on(job, "cpu"), "target" in name
    buffer.collect(policy, use_masks=not sized, batch_size=50)

    env = BatchedVecEnv(job.train_spec(), 16)
    env.seed(3)
    observations, starts, windows, ends = env.reset(), np.ones(16), [], set()
    reference = RolloutBuffer(12, env.observation_space, env.action_space, "cpu", 0.7, 0.9, 16)
    evaluate = (ActorCriticPolicy if sized else MaskableActorCriticPolicy).evaluate_actions
    with torch.no_grad():
        for step, actions in enumerate(buffer.actions if sized else buffer.actions[..., 0].long()):
            shown, masks = torch.tensor(observations), [] if sized else [env.action_masks()]
            values, log_probs, entropy = evaluate(policy, shown, actions, *masks)
            ours = policy.evaluate_actions(shown, actions, *[buffer.masks[step]][: len(masks)])
            torch.testing.assert_close(ours[1:], (log_probs, entropy))
            windows.append(observations)
            observations, rewards, dones, infos = env.step(actions.numpy())
            for index in np.flatnonzero(dones):
                ends.add(is_cut := infos[index]["TimeLimit.truncated"])
                final = torch.tensor(infos[index]["terminal_observation"][None])
                rewards[index] += is_cut * 0.9 * policy.predict_values(final).item()
            reference.add(windows[-1], actions.numpy(), rewards, starts, values, log_probs)
            starts = dones
        reference.compute_returns_and_advantage(
            policy.predict_values(torch.tensor(observations)), dones
        )

    samples = buffer.samples(torch.arange(12 * 16))
    assert ends == {False, True} and samples.old_log_prob.min() > -20
    np.testing.assert_array_equal(samples.observations, np.concatenate(windows))
    np.testing.assert_allclose(samples.old_log_prob, reference.log_probs.ravel(), atol=1e-5)
    np.testing.assert_allclose(samples.advantages, reference.advantages.ravel(), atol=1e-5)
    np.testing.assert_allclose(samples.returns, reference.returns.ravel(), atol=1e-5)


def test_actions_are_drawn_with_the_policys_probabilities():
    policy = trained_model(tensor_job("mlp")).policy
    observations, mask = torch.ones(20_000, 1, 7), torch.tensor([True, True, False, True, False])

    actions = policy.sample(observations, mask.expand(20_000, -1))[0].flatten()

    expected = policy.get_distribution(observations[:1], mask.numpy()).distribution.probs[0]
    shares = actions.bincount(minlength=5) / len(actions)
    assert shares.tolist() == pytest.approx(expected.tolist(), abs=0.01) and not shares[2]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_rollout_runs_on_the_meta_device_which_has_no_values_to_read(name):
    job = tensor_job(name, {"episode_candles": 2, "train_cycles": 1})
    model, buffer = trained_model(job), buffer_on(job, "meta", n_steps=2)
    if "ES" in name:
        env = TensorVecEnv(job.train_spec(), 64, "meta")
        result, _ = model.play(env, torch.empty(64, model.n_params, device="meta"))
    else:
        buffer.collect(model.policy.to("meta"), name != "lstm target", 16)
        result = next(buffer.get(64)).advantages

    assert result.shape == (64 if "ES" in name else 32,)
    with pytest.raises(RuntimeError, match="meta"):
        result.sum().item()


def test_a_rollouts_size_does_not_depend_on_the_window():
    def size(conv_width):
        job = job_of({"vec_env": "tensor"}, freqai={"conv_width": conv_width})
        stored = vars(buffer_on(job, "cpu")).values()
        return sum(each.nbytes for each in stored if isinstance(each, torch.Tensor))

    assert size(1) == size(8) < 12 * 16 * 80


@pytest.mark.parametrize(
    ("name", "rl"), [("ES", {}), ("ES target", {}), ("ES", {"model_type": "ARS"})]
)
def test_a_population_learns_the_weights_that_it_does_on_the_compiled_simulator(name, rl):
    def weights(vec_env):
        job = tensor_job(name, rl | {"vec_env": vec_env, "train_cycles": 15}, {"gamma": 0.95})
        return trained_model(job).policy.parameters_to_vector()

    np.testing.assert_allclose(weights("tensor"), weights("auto"), atol=1e-4)


@pytest.mark.parametrize(("name", "least"), [("mlp", 0.9), ("ES", 0.8)])
def test_it_finds_a_planted_edge(name, least):
    law = MARKETS["fast"]
    rl = {"vec_env": "tensor", "train_cycles": 12 if name == "mlp" else 25, **VARIANTS[name]}
    agent = fit(job_of(rl | {"n_envs": 64}, market=planted(3000, law))).agent

    earned = rollout(agent, planted(2000, law, seed=7)).steps["wallet_gain"].sum()
    assert earned > least * optimal_return(law, law.candles(START, 2000, 7)[8:])


@pytest.mark.parametrize("name", ["lstm target", "ES"])
def test_a_stopped_training_ends_with_the_weights_of_an_unbroken_one(name, tmp_path):
    rl = {"checkpoint_steps": 256, "train_cycles": 20 if name == "ES" else 4}
    job = tensor_job(name, rl | {"reward": "differential_sharpe"}, checkpoint_folder=tmp_path)
    with pytest.raises(Stopped):
        fit(job, [EndAt(600)])

    fit(job, [resumed := EndAt(np.inf)])
    fit(replace(job, checkpoint_folder=None), [unbroken := EndAt(np.inf)])

    assert resumed.first >= 600
    np.testing.assert_equal(resumed.final, unbroken.final)


@pytest.mark.parametrize("kinds", [("tensor", "auto"), ("auto", "tensor")])
def test_either_simulator_goes_on_from_the_others_checkpoint_and_agent(kinds, tmp_path, caplog):
    rl = {"checkpoint_steps": 256, "train_cycles": 3}
    first, second = (tensor_job("mlp", rl | {"vec_env": kind}) for kind in kinds)
    with pytest.raises(Stopped):
        fit(replace(first, checkpoint_folder=tmp_path), [EndAt(300)])
    fit(replace(second, checkpoint_folder=tmp_path), [resumed := EndAt(np.inf)])
    assert resumed.first == 512

    earlier = fit(first).agent
    still = tensor_job("mlp", {"vec_env": kinds[1]}, {"learning_rate": 1e-12}, start_from=earlier)
    later = fit(replace(still, seed=2)).agent
    assert later.policy.spec == earlier.policy.spec and "starts cold" not in caplog.text
    for name, values in earlier.weights.items():
        np.testing.assert_allclose(later.weights[name], values, atol=1e-6)


def test_more_environments_than_the_budget_can_feed_are_warned_of(caplog):
    fit(tensor_job("mlp", {"n_envs": 1024}, {"n_steps": 1}))

    assert "1,024 environments spend the budget in 1 rollouts" in caplog.text


def test_a_divergence_is_reported():
    with pytest.raises(DivergedError, match="learning_rate"):
        fit(tensor_job("mlp", {"train_cycles": 6}, {"learning_rate": 1e30}))


def test_rollouts_grow_with_the_budget_unless_the_config_says_otherwise():
    def sizes(n_rows, rl=None, ppo=None):
        return budget_for(settings_of({"vec_env": "tensor", **(rl or {})}, ppo), n_rows, True)[:3]

    assert sizes(8640) == budget_for(settings_of(), 8640, True)[:3] == (64, 32, 512)
    assert sizes(10**6) == (2048, 32, 16384) and sizes(10**8) == (8192, 32, 65536)
    assert sizes(10**6, {"n_envs": 512}, {"batch_size": 100}) == (512, 128, 100)
