import json
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from optuna.trial import TrialState
from stable_baselines3.common.callbacks import BaseCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reinforge.errors import SettingsError
from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.learners.sb3.masks import VecAppendMask
from reinforge.policy.runners import rollout
from reinforge.policy.storage import save_agent
from reinforge.rewards.base import Reward
from reinforge.sim.simulator import Simulator
from reinforge.training.fit import fit
from tests.support.algorithms import VARIANTS
from tests.support.markets import EASY, job_of, planted, returns_of, settings_of
from tests.support.searches import search_job, searched

pytestmark = pytest.mark.slow

every_variant = pytest.mark.parametrize("rl", VARIANTS.values(), ids=VARIANTS)
WINDOWED = {
    f"{name} {network}": VARIANTS[name] | {"network": network, "frame_stacking": 2}
    for name, network in [
        ("PPO", "conv1d"),
        ("RecurrentPPO", "lstm"),
        ("QRDQN", "conv1d"),
        ("TD3 target", "lstm"),
    ]
}

PLAY = """
import json, sys
from pathlib import Path
from reinforge.policy.runners import rollout
from reinforge.policy.storage import load_agent
from tests.support.markets import planted

for path in sorted(Path(sys.argv[1]).iterdir()):
    agent = load_agent(path)
    market = planted(200, seed=9, can_short=True, sized="target" in path.name)
    print(json.dumps(rollout(agent, market).actions.tolist()))
"""


def market_for(rl, count=1200, **options):
    return planted(count, **{"can_short": True, **options}, sized=rl["action_space"] == "target")


def brief(rl, count=1200, **fields):
    freqai = {"conv_width": 3 if "network" in rl else 1, **fields.pop("freqai", {})}
    rl = {"train_cycles": 3, "n_eval_steps": 10**6, "lr_schedule": True, **rl}
    return job_of(rl, market=market_for(rl, count), freqai=freqai, **fields)


class Keep(RolloutCallback):
    """Keeps the model."""


@every_variant
def test_it_learns_two_pairs_within_its_masks_and_leaves_nothing_open(rl, tmp_path, monkeypatch):
    pay, units = Reward.__call__, set()

    def checked(scorer, steps):
        assert steps["valid"].all()
        units.update(np.unique(steps["volatility"]))
        return pay(scorer, steps)

    monkeypatch.setattr(Reward, "__call__", checked)
    cycles = 150 if rl["model_type"] in ("ES", "ARS") else 20
    given = rl | {"train_cycles": cycles, "n_eval_steps": 300 * cycles, "plot_new_best": True}
    # The same edge, in returns and fees that are four times as large on the second pair.
    pairs = [{}, {"law": replace(EASY, noise=4 * EASY.noise, strength=4 * EASY.strength)}]
    pairs[1]["fee"] = 0.002
    calm, wild = (
        job_of(given, market=market_for(rl, 600, seed=seed, **own), tensorboard_folder=tmp_path)
        for seed, own in enumerate(pairs)
    )
    job = replace(calm, train=calm.train + wild.train, validation=calm.validation + wild.validation)
    before = psutil.Process().num_fds(), threading.active_count()

    agent = fit(job).agent

    assert (psutil.Process().num_fds(), threading.active_count()) <= before
    assert max(units) / min(units) == pytest.approx(4, rel=0.2)
    for own, least in zip(pairs, (1, 4), strict=True):  # the best policy makes five times that
        assert returns_of(rollout(agent, market_for(rl, seed=5, **own))).net_return > least
    tags = EventAccumulator(str(tmp_path)).Reload().Tags()
    wanted = "gradient/rms gradient/max gradient/variance time/fps rollout/ep_rew_mean"
    wanted += " rollout/ep_len_mean actions/enter_long reward/log_return eval/net_return"
    assert set(wanted.split()) <= set(tags["scalars"]) and tags["images"] == ["eval/new_best"]
    assert any("loss" in tag or "return_std" in tag for tag in tags["scalars"])


def test_each_repeats_with_its_seed_and_acts_alike_in_a_fresh_process(tmp_path, pytestconfig):
    expected = []
    for name, rl in sorted((VARIANTS | WINDOWED).items(), key=lambda item: f"{item[0]}.zip"):
        agent, again = (fit(brief(rl | {"train_cycles": 2}, 600)).agent for _ in range(2))
        np.testing.assert_equal(dict(again.weights), dict(agent.weights), err_msg=name)
        agent = lively(agent)
        save_agent(agent, tmp_path / f"{name}.zip")
        expected.append(rollout(agent, market_for(rl, 200, seed=9)).actions)

    printed = subprocess.check_output(
        [sys.executable, "-c", PLAY, tmp_path], cwd=pytestconfig.rootpath
    )

    np.testing.assert_equal(list(map(json.loads, printed.splitlines())), expected)
    assert all(len(set(actions)) > 1 for actions in expected)


def lively(agent):
    """With random weights, so that it trades however briefly it was trained."""
    rng = np.random.default_rng(0)
    weights = {
        name: (
            rng.standard_normal(old.shape) * (2 / old[0].size ** 0.5 if old.ndim > 1 else 0.05)
        ).astype("float32")
        for name, old in agent.weights.items()
    }
    weights |= {
        name.replace("pi_", ""): weights[name] for name in weights if name.startswith("pi_")
    }
    weights |= {
        name.replace("pi_", "vf_"): weights[name] for name in weights if name.startswith("pi_")
    }
    return agent.with_weights(weights)


@pytest.mark.parametrize("rl", (VARIANTS | WINDOWED).values(), ids=VARIANTS | WINDOWED)
def test_an_agent_does_what_sb3s_own_policy_predicts(rl):
    masks = rl["model_type"] not in ("ES", "ARS")  # their SB3 policy has none
    agent = lively(fit(brief(rl | {"train_cycles": 1}, count=200), [keep := Keep()]).agent)
    keep.model.policy.load_state_dict({name: torch.tensor(w) for name, w in agent.weights.items()})
    market = market_for(rl, 63)  # a recurrent agent has forgotten nothing by then

    actions = rollout(agent, market, masks).actions

    simulator, state = Simulator(market, agent.layout), None
    for action in actions[:-1]:
        seen, options = simulator.observe(), {}
        if isinstance(keep.model.env, VecAppendMask):
            seen = np.hstack([seen.reshape(1, -1), ~simulator.masks()])
        elif rl == VARIANTS["PPO"] or rl == WINDOWED["PPO conv1d"]:
            options = {"action_masks": simulator.masks()}
        chosen, state = keep.model.policy.predict(seen, state, deterministic=True, **options)
        assert action == pytest.approx(simulator.signal(chosen.item()), abs=1e-4)
        simulator.step(action)
    assert len(set(actions)) > 1
    spot = market_for(rl, 200, can_short=False)
    assert rollout(agent, spot).steps["exposure"].min() == 0


@every_variant
def test_its_search_space_gives_trials_that_run(rl, tmp_path):
    search = {"n_trials": 3, "search_space": {"net_arch": [8]}, "pruner": "none"}
    market = market_for(rl, 1200 if rl["model_type"] in ("ES", "ARS") else 500)
    job = search_job(search, rl | {"train_cycles": 3, "n_eval_steps": 10**6}, market=market)

    trials = searched(tmp_path, job).trials

    assert [trial.state for trial in trials] == [TrialState.COMPLETE] * 3
    assert len(trials[1].params) >= 4


@pytest.mark.parametrize("name", ["DQN", "QRDQN"])
def test_a_target_never_takes_the_value_of_a_forbidden_action(name):
    fit(brief(VARIANTS[name] | {"episode_candles": 5}), [keep := Keep()])
    policy = keep.model.policy
    batch = keep.model.replay_buffer.sample(2000).next_observations

    best = getattr(policy, "q_net_target" if name == "DQN" else "quantile_net_target")._predict(
        batch
    )

    forbidden, side = batch[:, -5:], batch[:, -7]
    assert not forbidden[range(2000), best].any()
    assert (forbidden[:, 2] == (side != 1)).all()  # at an episode's last observation too


def test_a_replay_buffer_is_bounded_and_kept_under_continual_learning():
    def train(earlier, **ppo):
        rl = VARIANTS["DQN"] | {"n_envs": 4}
        job = brief(rl, ppo=ppo, freqai={"continual_learning": True}, start_from=earlier)
        return fit(job).agent

    first = train(None, buffer_size=400)
    second = train(first, buffer_size=10_000)

    assert first.experience["rewards"].shape == (100, 4)
    np.testing.assert_equal(
        second.experience["observations"][:100], first.experience["observations"]
    )


def test_no_sample_of_reinforce_outlives_its_batch_of_whole_episodes():
    class Look(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_start(self):
            assert not self.model._n_updates or not self.model.rollout_buffer.observations.size

        def _on_rollout_end(self):
            self.returns = self.model.rollout_buffer.returns.ravel()

    rl = VARIANTS["REINFORCE"] | {"episode_candles": 3, "n_envs": 2}
    fit(
        brief(rl | {"train_cycles": 1}, ppo={"gamma": 0.5}, user_reward=lambda step: 1.0),
        [look := Look()],
    )

    assert look.returns.tolist() == [1.75, 1.75, 1.5, 1.5, 1, 1]


@pytest.mark.parametrize(
    ("rl", "profits"),
    [
        ({}, False),
        ({"network": "conv1d"}, True),
        ({"network": "lstm"}, True),
        ({"model_type": "RecurrentPPO"}, True),
    ],
)
def test_only_a_memory_finds_a_signal_that_shows_in_an_earlier_candle(rl, profits):
    def early(count, seed):
        market = planted(count, seed=seed)
        return replace(market, features=np.roll(market.features, -2, axis=0))

    freqai = {"conv_width": 6 if "network" in rl else 1}
    agent = fit(
        job_of(
            rl | {"n_eval_steps": 20_000, "train_cycles": 20}, market=early(2400, 0), freqai=freqai
        )
    ).agent

    gain = rollout(agent, early(2000, 7)).steps["log_return"].sum()
    assert gain > 1 if profits else gain < 0.2


@pytest.mark.parametrize(
    ("rl", "parameters", "message"),
    [
        ({"model_type": "SAC"}, {}, 'action_space is "discrete", which SAC does not take'),
        ({"model_type": "DQN", "action_space": "target"}, {}, "Set it to discrete"),
        ({"model_type": "ES", "network": "lstm"}, {}, "which ES does not take"),
        ({"model_type": "ES", "vec_env": "subproc"}, {}, "Set it to auto or dummy"),
        ({"policy_type": "MlpLstmPolicy"}, {}, "which PPO does not take"),
        ({"network": "conv1d"}, {}, "conv_width above 1"),
        ({"model_type": "dqn"}, {"clip_range": 0.1}, "belongs to PPO and .* not to this DQN"),
        ({}, {"policy_kwargs": {"n_quantiles": 5}}, "belongs to QRDQN"),
    ],
)
def test_what_does_not_combine_is_refused(rl, parameters, message):
    with pytest.raises(SettingsError, match=message):
        settings_of(rl, parameters)


def test_reforcexys_keys_for_dqn_have_their_effect():
    given = {"train_freq": 10, "subsample_steps": 4, "buffer_size": 500, "learning_starts": 700}
    fit(
        brief(
            VARIANTS["QRDQN"] | {"train_cycles": 1},
            ppo=given | {"policy_kwargs": {"n_quantiles": 7}},
        ),
        [keep := Keep()],
    )

    model = keep.model
    assert (model.n_envs, model.gradient_steps, model.n_quantiles) == (1, 3, 7)
    assert model._n_updates == 3 * (model.num_timesteps - 700) // 10
