"""All that freqtrade's RL base class and FreqAI's config offer either works or is named."""

import inspect
import json
import pickle
import re

import freqtrade
import pytest
from freqtrade.config_schema import CONF_SCHEMA
from freqtrade.freqai.freqai_interface import IFreqaiModel
from freqtrade.freqai.RL.BaseReinforcementLearningModel import BaseReinforcementLearningModel
from freqtrade.optimize.backtesting import Backtesting

from reinforge import Reinforge
from reinforge.cli.main import main
from reinforge.errors import SettingsError
from reinforge.freqai.internals import check_freqtrade
from reinforge.freqai.subclass.overrides import NEVER_CALLED, replaces
from tests.support import models

DAY = "20240106-20240107"
METHODS = sorted(
    {
        name
        for base in (IFreqaiModel, BaseReinforcementLearningModel)
        for name, member in vars(base).items()
        if inspect.isfunction(member) and not name.startswith("_")
    }
)
IGNORED_KEYS = {
    "keras": True,
    "model_save_type": "joblib",
    "multitarget_parallel_training": True,
    "wait_for_training_iteration_on_reload": True,
    "feature_parameters": {
        "weight_factor": 0.9,
        "plot_feature_importances": 5,
        "DI_threshold": 1,
        "use_SVM_to_remove_outliers": True,
        "use_DBSCAN_to_remove_outliers": True,
        "svm_params": {"nu": 0.2},
        "outlier_protection_percentage": 10,
        "indicator_max_period_candles": 20,
    },
    "data_split_parameters": {"shuffle": True, "random_state": 1, "stratify": "x"},
}
IN_VAIN = """
import reinforge


class Mine(reinforge.Reinforge):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.net_arch, self.MODELCLASS, self.CONV_WIDTH = [8], dict, 5
        self.rl_config["train_cycles"] = 1

    def fit(self, data_dictionary, dk, **kwargs):
        self.eval_callback = None
        return super().fit(data_dictionary, dk)

    def get_state_info(self, *args): ...
    def set_train_and_eval_environments(self, *args): ...
"""
# Notes each call of a method of the base classes, and what its environment is given.
SPY = """
import pickle
from pathlib import Path

import reinforge
from freqtrade.freqai.RL.Base5ActionRLEnv import Base5ActionRLEnv


class Mine(reinforge.Reinforge):
    def __getattribute__(self, name):
        if name in METHODS:
            print("CALLED", name)
        return super().__getattribute__(name)

    def train(self, *arguments):
        return super().train(*arguments)

    def pack_env_dict(self, pair):
        whole = {"config": self.config} if pair == "ETH/USDT" else {}
        return super().pack_env_dict(pair) | whole

    def predict(self, frame, dk, **kwargs):
        dk.data["extra_returns_per_train"]["mine"] = 7
        return super().predict(frame, dk, **kwargs)

    class MyRLEnv(Base5ActionRLEnv):
        def __init__(self, **arguments):
            Path(FOLDER, arguments["pair"][:3] + ".sent").write_bytes(pickle.dumps(arguments))
            super().__init__(**arguments)

        def calculate_reward(self, action):
            return self.config["my_bonus"] * (action in (1, 2))
"""


def keys_of(section):
    for key, value in section.items():
        yield key
        yield from keys_of(value) if isinstance(value, dict) and key != "svm_params" else ()


def schema_keys(schema):
    for key, rule in schema.get("properties", {}).items():
        yield key
        yield from schema_keys(rule) if key != "svm_params" else ()


def warnings_of(user, capsys, *extra):
    assert main(user.reinforge("check", *extra)) == 0
    return "\n".join(re.findall("Warning: .*", capsys.readouterr().out))


def test_the_moving_over_page_lists_every_method_and_key(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "moving-over.md").read_text(encoding="utf-8")
    names = [*METHODS, *schema_keys(CONF_SCHEMA["definitions"]["freqai"]), *keys_of(IGNORED_KEYS)]

    assert [name for name in names if f"`{name}`" not in page] == []


def test_each_key_without_effect_is_named(user_dir, capsys):
    user = user_dir(datadir="unused").configure(freqai=json.loads(json.dumps(IGNORED_KEYS)))

    named = re.findall(r"(\w+) has no effect", warnings_of(user, capsys))

    sections = {"feature_parameters", "data_split_parameters"}
    assert sorted(named) == sorted(set(keys_of(IGNORED_KEYS)) - sections)


def test_what_a_subclass_sets_or_overrides_in_vain_is_named(user_dir, capsys):
    user = user_dir(datadir="unused")
    user.write("freqaimodels/Mine.py", IN_VAIN)

    shown = warnings_of(user, capsys, "--freqaimodel", "Mine")

    assert "your self.MODELCLASS, self.net_arch, self.rl_config, self.CONV_WIDTH." in shown
    assert "never calls your set_train_and_eval_environments or get_state_info" in shown
    assert "does not use your self.eval_callback" in shown
    user.write("freqaimodels/Mine.py", models.REWARD_ONLY_ENV)
    user.configure(freqai={"rl_config": {"my_bonus": 1}})
    shown = warnings_of(user, capsys, "--freqaimodel", "Mine", "--strategy", "Ordinary")
    assert not re.search("ignores|never calls|does not use", shown)


def test_super_is_found_behind_a_helper_or_a_decorator():
    def logged(method):
        return lambda *arguments: method(*arguments)

    class Mine(Reinforge):
        def timed(self, name, *arguments):
            return getattr(super(), name)(*arguments)

        def train(self, *arguments):
            return self.timed("train", *arguments)

        @logged
        def predict(self, *arguments):
            return Reinforge.predict(self, *arguments)

        def fit(self, *arguments):
            return self.MODELCLASS("MlpPolicy", self.train_env)

    assert [replaces(Mine, name) for name in ("train", "predict", "fit")] == [False, False, True]


def test_a_backtest_calls_what_is_not_named_and_sends_no_secret(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"])
    source = SPY.replace("METHODS", repr(METHODS)).replace("FOLDER", repr(str(user.path)))
    user.write("freqaimodels/Mine.py", source)
    server = {"enabled": False, "listen_ip_address": "127.0.0.1", "listen_port": 8080}
    server |= {"username": "SECRET", "password": "SECRET", "ws_token": "SECRET"}
    user.configure(
        api_server=server | {"jwt_secret_key": "SECRET" * 6},
        telegram={"enabled": False, "token": "SECRET", "chat_id": "SECRET"},
        webhook={"enabled": False, "url": "http://127.0.0.1/SECRET"},
        db_url="sqlite:///SECRET",
        my_token="SECRET",
        my_bonus=1,
        freqai={
            "rl_config": {"train_cycles": 1},
            "fit_live_predictions_candles": 280,
            "extra_returns_per_train": {"mine": 0},
        },
    )
    del user.config["freqai"]["data_split_parameters"]["test_size"]
    user.configure(freqai={"data_split_parameters": {"train_size": 0.5}})

    log = user.backtest(DAY, strategy="Ordinary", model="Mine").succeeded().log

    called = set(re.findall(r"CALLED (\w+)", log))
    assert called & set(NEVER_CALLED) == {"set_full_path"}  # whose result is replaced
    assert {"train", "fit", "predict", "define_data_pipeline", "fit_live_predictions"} <= called
    assert (user.predictions("BTC/USDT")["mine"] == 7).all()
    record = json.loads(next(user.models.glob("records/BTC*/*.json")).read_text())
    assert record["rows"]["training"]["count"] == record["rows"]["validation"]["count"] == 576
    for coin in ("BTC", "ETH"):
        sent = (user.path / f"{coin}.sent").read_bytes()
        assert b"SECRET" not in sent and pickle.loads(sent)["config"]["my_bonus"] == 1


def test_an_untested_freqtrade_warns_and_one_that_lacks_a_name_is_refused(monkeypatch, caplog):
    monkeypatch.setattr(freqtrade, "__version__", "2026.9")
    check_freqtrade()
    assert not caplog.text

    monkeypatch.setattr(freqtrade, "__version__", "2027.1")
    check_freqtrade()
    assert "and this is 2027.1" in caplog.text

    monkeypatch.delattr(Backtesting, "_set_strategy")
    monkeypatch.delattr(Backtesting, "backtest_one_strategy")  # whose code names it
    with pytest.raises(SettingsError, match=r"2027\.1 lacks Backtesting\._set_strategy"):
        check_freqtrade()
