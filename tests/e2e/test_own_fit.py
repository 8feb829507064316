"""Subclasses with a learner or a reward of their own, as freqtrade's manual teaches them."""

import re
import shutil

import pandas as pd
from freqtrade.data.btanalysis import load_backtest_data

import reinforge
from reinforge.cli.main import main
from reinforge.data.generated import PlantedMarket
from tests.support.live import assert_replay_equals_backtest

DAY, DAYS = "20240106-20240107", "20240106-20240108"

OWN_LEARNER = """
import reinforge
from stable_baselines3 import A2C


class Mine(reinforge.Reinforge):
    def fit(self, data_dictionary, dk, **kwargs):
        steps = 2 * len(data_dictionary["train_features"])
        learner = A2C("MlpPolicy", self.train_env, learning_rate=0.003, gamma=0.5, ent_coef=0.01)
        return learner.learn(steps, callback=self.eval_callback)
"""

# Uses all that the base class sets up for a `fit`.
WITH_EVERYTHING = """
import reinforge
from freqtrade.freqai.RL.Base5ActionRLEnv import Base5ActionRLEnv
from stable_baselines3.common.torch_layers import FlattenExtractor


class Halved(FlattenExtractor):
    def forward(self, observations):
        return super().forward(observations) / 2


class Mine(reinforge.Reinforge):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.net_arch = [7]

    def fit(self, data_dictionary, dk, **kwargs):
        assert len(self.df_raw) == len(data_dictionary["train_features"])
        assert self.max_threads == self.CONV_WIDTH - 1 == self.reward_params["rr"] and not self.live
        if learner := self.get_init_model(dk.pair):
            learner.set_env(self.train_env)
        else:
            learner = self.MODELCLASS(
                self.policy_type,
                self.train_env,
                policy_kwargs={"net_arch": self.net_arch, "features_extractor_class": Halved},
                tensorboard_log=str(dk.full_path / "boards"),
                **self.model_training_parameters,
            )
        callbacks = [self.eval_callback, self.tensorboard_callback]
        steps = self.rl_config["train_cycles"] * len(data_dictionary["train_features"])
        learner.learn(steps, callback=callbacks, reset_num_timesteps=False)
        print("LEARNER", type(learner).__name__, learner.policy.net_arch, learner.num_timesteps)
        return self.MODELCLASS.load(dk.data_path / "best_model")

    class MyRLEnv(Base5ActionRLEnv):
        def calculate_reward(self, action):
            self.tensorboard_log("mine", category="habits")
            return float(action in (1, 2))
"""

PAID_TO_ENTER = """
import reinforge
from freqtrade.freqai.RL.Base5ActionRLEnv import Base5ActionRLEnv


class Mine(reinforge.Reinforge):
    class MyRLEnv(Base5ActionRLEnv):
        def calculate_reward(self, action):
            return {0: -0.1, 1: 1.0}.get(action, 0.0)
"""


def test_an_own_learner_trains_is_stored_and_trades_as_it_backtested(user_dir):
    user = user_dir().configure(freqai={"fit_live_predictions_candles": 280})
    user.write("freqaimodels/Mine.py", OWN_LEARNER)

    trades = assert_replay_equals_backtest(user, "Mine", candles=36)

    assert len(trades) >= 3 and trades["close_profit"].sum() > 0

    assert user.live_predictions("BTC/USDT")["&-action_std"].iloc[-1] > 0

    # FreqAI can backtest the actions that the bot stored.
    shutil.copytree(user.live_models, user.models, dirs_exist_ok=True)
    options = ["--freqai-backtest-live-models", "--cache=none"]
    result = user.run("backtesting", *options, strategy="Ordinary", model="Mine")
    again = load_backtest_data(user.path / "backtest_results")
    assert result.status == 0 and not result.trained, result.log[-3000:]
    assert again["open_date"].max() < pd.Timestamp("2024-01-06 12:00Z")
    assert set(trades["open_date"]) <= set(again["open_date"])


def test_a_fit_finds_all_that_the_base_class_offers(user_dir):
    user = user_dir()
    user.write("freqaimodels/Mine.py", WITH_EVERYTHING)
    rl = {"train_cycles": 2, "model_reward_parameters": {"rr": 1}, "ensemble": 3}
    ppo = {"n_steps": 256, "n_epochs": 4, "learning_rate": 0.01}
    freqai = {"continual_learning": True, "conv_width": 2, "save_backtest_models": False}
    user.configure(freqai=freqai | {"rl_config": rl, "model_training_parameters": ppo})

    result = user.backtest(DAYS, strategy="Ordinary", model="Mine").succeeded()

    first, second = map(int, re.findall(r"LEARNER MaskablePPO \[7\] (\d+)", result.log))
    assert second > first >= 2 * 864 and len(result.trades) > 250
    assert "Reinforge does not apply ensemble" in result.log and "ignores" not in result.log
    assert list(user.models.glob("boards/*/events*")) and not list(user.models.glob("sub-train*"))
    assert main(user.reinforge("report")) == 0 and main(user.reinforge("promote", "live")) == 0
    assert reinforge.load_model("live", user.path)


def test_a_setting_chooses_between_net_return_and_what_the_reward_teaches(user_dir):
    user = user_dir(law=PlantedMarket(strength=0))
    user.write("freqaimodels/Mine.py", PAID_TO_ENTER)
    user.configure(freqai={"rl_config": {"train_cycles": 6}})

    by_return = user.backtest(DAY, strategy="Ordinary", model="Mine").succeeded()
    assert "most of the training is discarded" in by_return.log and len(by_return.trades) < 30

    user.configure(freqai={"rl_config": {"best_checkpoint": "reward"}})
    by_reward = user.backtest(DAY, strategy="Ordinary", model="Mine").succeeded()
    assert "is discarded" not in by_reward.log and len(by_reward.trades) > 130
