"""Playing through users' environments that do not simply obey."""

import zipfile

import numpy as np
import pytest
from freqtrade.freqai.RL import Base3ActionRLEnv as three
from freqtrade.freqai.RL import Base5ActionRLEnv as five

from reinforge.envs.user_env import UserEnv, UserEnvClass
from reinforge.errors import DataError
from reinforge.policy.storage import load_agent, save_agent
from reinforge.training.evaluation import evaluate
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, priced


class Impatient(five.Base5ActionRLEnv):
    def calculate_reward(self, action):
        return 0.0

    def step(self, action):
        return super().step(
            five.Actions.Long_exit.value if self.get_trade_duration() >= 2 else action
        )


class Turning(three.Base3ActionRLEnv):
    def calculate_reward(self, action):
        return 0.0


class Observing(Turning):
    def _get_observation(self):
        return super()._get_observation()


def job_for(env_class, actions, market, rl=None, conv_width=1):
    config = {"stake_amount": 1, "freqai": {"rl_config": {}}}
    arguments = {
        "window_size": conv_width,
        "config": config,
        "live": False,
        "fee": 0,
        "can_short": True,
    }
    rl = {"train_cycles": 1, "add_state_info": False, **(rl or {})}
    user_env = UserEnvClass(env_class, actions, {market.pair: arguments})
    return job_of(rl, market=market, freqai={"conv_width": conv_width}, user_env=user_env)


def always_buying(job):
    agent = fit(job).agent
    weights = {name: np.zeros_like(values) for name, values in agent.weights.items()}
    weights["action_net.bias"][1] = 1
    return agent.with_weights(weights)


def test_an_exit_that_the_environment_makes_itself_is_signalled():
    market = priced([100] * 60, first_row=2)
    job = job_for(Impatient, five.Actions, market)

    (play,) = evaluate(always_buying(job), job, [market])

    assert play.actions[:10].tolist() == [1, 0, 0, 0, 2] * 2


def test_three_actions_can_enter_again_after_a_stoploss():
    market = priced([100] * 6 + [90] * 54, first_row=2, can_short=True, stoploss=-0.05)
    job = job_for(Turning, three.Actions, market)

    (play,) = evaluate(always_buying(job), job, [market])

    assert np.flatnonzero(play.actions).tolist() == [0, 4]


@pytest.mark.parametrize(
    ("env_class", "is_released", "ages"),
    [
        (Turning, False, [127 / 255, 0.5]),
        (Turning, True, [127, 128]),
        (Observing, False, [127, 128]),
    ],
)
def test_a_trades_age_is_scaled_only_where_it_was_in_training(
    env_class, is_released, ages, tmp_path
):
    market = priced([100] * 200, first_row=2)
    job = job_for(env_class, three.Actions, market, {"add_state_info": True, "frame_stacking": 2})
    save_agent(fit(job).agent, path := tmp_path / "agent.zip")
    if is_released:
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content.replace(b'"scales_age": true,', b""))
    env = UserEnv(job.user_env, market, job.settings, True, load_agent(path).layout)

    observation = [env.step(action)[0] for action in [1] + [0] * 128][-1]

    assert observation.reshape(2, -1)[:, -1].tolist() == pytest.approx(ages)


def test_a_window_too_wide_for_random_starts():
    market = planted(400, first_row=100)

    assert fit(job_for(Impatient, five.Actions, market, conv_width=100)).history.steps
    with pytest.raises(DataError, match="cannot start at random in 300 rows"):
        fit(job_for(Impatient, five.Actions, market, {"randomize_starting_position": True}, 100))


@pytest.mark.parametrize("name", ["A2C", "DQN", "RecurrentPPO", "TRPO"])
def test_other_algorithms_train_on_a_users_environment(name):
    job = job_for(Impatient, five.Actions, planted(400), {"model_type": name, "frame_stacking": 2})

    outcome = fit(job)

    assert outcome.history.best.score.candles == job.validation[0].n_rows - 1
