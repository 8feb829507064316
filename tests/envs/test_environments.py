from dataclasses import replace

import gymnasium.utils.env_checker
import numpy as np
import pytest
import stable_baselines3.common.env_checker
from sb3_contrib.common.maskable.utils import get_action_masks

from reinforge.envs.factory import open_environments
from reinforge.envs.single import TradingEnv
from reinforge.sim.observations import ObservationSpec
from tests.support.markets import job_of, planted, priced
from tests.support.processes import workers


def transitions(kind, seed=3, **rl):
    rl = {"vec_env": kind, "frame_stacking": 2, "episode_candles": 20, **rl}
    market = planted(200, can_short=True, stoploss=-0.01)
    job = job_of({"max_training_drawdown_pct": 0.015, **rl}, market=market)
    with open_environments(job.train_spec(), None, 2, seed) as envs:
        seen = [envs.train.reset().tolist()]
        for actions in np.random.default_rng(0).integers(5, size=(300, 2)):
            observations, rewards, dones, infos = envs.train.step(actions)
            ends = [
                (
                    info["terminal_observation"].tolist(),
                    info["TimeLimit.truncated"],
                    info["episode"]["r"],
                    info["episode"]["l"],
                )
                for info in np.array(infos)[dones]
            ]
            masks = get_action_masks(envs.train)
            seen.append((observations.tolist(), rewards.tolist(), masks.tolist(), ends))
    return seen


@pytest.mark.parametrize(
    ("kind", "at_random"), [("dummy", True), ("dummy", False), ("subproc", True)]
)
@pytest.mark.slow
def test_every_vec_env_gives_the_same_transitions(kind, at_random):
    batched = transitions("auto", randomize_starting_position=at_random)

    assert transitions(kind, randomize_starting_position=at_random) == batched
    assert {end[1] for step in batched[1:] for end in step[3]} == {True, False}


def test_another_seed_gives_other_episodes():
    assert transitions("auto", seed=4) != transitions("auto")


@pytest.mark.filterwarnings("ignore:.*unconventional shape")
def test_the_single_environment_passes_both_checkers():
    spec = job_of({"frame_stacking": 2}, freqai={"conv_width": 3}).train_spec()

    gymnasium.utils.env_checker.check_env(TradingEnv(spec), skip_render_check=True)
    stable_baselines3.common.env_checker.check_env(TradingEnv(spec))


@pytest.mark.parametrize("at_random", [True, False])
def test_episodes_cover_all_rows_evenly_and_end_in_truncation(at_random):
    rl = {"episode_candles": 30, "randomize_starting_position": at_random}
    job = job_of(rl, market=priced([100] * 200, first_row=4))
    visits = np.zeros(150)
    with open_environments(job.train_spec(), None, 64, seed=0) as envs:
        observations = envs.train.reset()
        for _ in range(1500):
            np.add.at(visits, observations[:, 0, 0].astype(int), 1)
            observations, _, dones, infos = envs.train.step(np.zeros(64))
            assert all(info["TimeLimit.truncated"] for info in np.array(infos)[dones])

    assert not visits[:4].any() and not visits[149]  # lookback, and the row with no next candle
    np.testing.assert_allclose(visits[4:149], visits[4:149].mean(), rtol=0.15)


def test_the_reward_is_the_log_return_in_units_of_volatility():
    market = priced([100, 100, 102, 99, 99, 99, 99, 99], fee=0.001)
    rl = {"reward_scale": 3, "randomize_starting_position": False}
    env = TradingEnv(job_of(rl, market=market).train_spec())
    env.reset(seed=0)

    rewards = [env.step(action)[1] for action in (1, 0, 2, 0)]

    volatility = np.diff(np.log([100, 100, 102, 99, 99, 99])).std()
    expected = np.log([0.999 / 1.001, 1.02, 99 / 102, 1]) * 3 / volatility
    np.testing.assert_allclose(rewards, expected, rtol=1e-6)


@pytest.mark.slow
def test_workers_are_closed_when_the_second_environment_cannot_be_built(forked_workers):
    job = job_of({"vec_env": "subproc"})
    broken = replace(job_of().validation_spec(), layout=ObservationSpec(n_features=99))
    before = workers()

    with (
        pytest.raises(ValueError, match="does not fit"),
        open_environments(job.train_spec(), broken, 1, seed=0),
    ):
        pass

    assert workers() == before
