import json
import re

import pytest
from freqtrade.configuration import Configuration, validate_config_consistency

from reinforge.cli.init import CONFIG, template
from reinforge.config import check_startable, load_settings
from reinforge.errors import SettingsError
from reinforge.freqai.inputs.config import written_section
from reinforge.parallel.stopping import Stopped
from reinforge.training import progress
from reinforge.training.fit import fit
from tests.support.markets import job_of, settings_of
from tests.training.test_checkpoints import EndAt


def through_freqtrade(tmp_path, rl_config):
    config = json.loads(template(CONFIG)) | {"user_data_dir": str(tmp_path)}
    config["freqai"]["rl_config"] = rl_config
    (tmp_path / "config.json").write_text(json.dumps(config))
    config = Configuration.from_files([str(tmp_path / "config.json")])
    validate_config_consistency(config)
    assert config["freqai"]["rl_config"]["max_training_drawdown_pct"] == 0.02
    return load_settings(written_section(config)).rl


def test_freqtrades_injected_defaults_are_not_taken_for_the_users(tmp_path):
    rl = through_freqtrade(tmp_path, {})

    assert rl.add_state_info and rl.drop_ohlc_from_features and rl.randomize_starting_position
    assert rl.max_training_drawdown_pct is None


def test_the_same_values_are_honoured_when_the_user_wrote_them(tmp_path):
    written = {
        "add_state_info": False,
        "drop_ohlc_from_features": False,
        "max_training_drawdown_pct": 0.02,
    }

    assert through_freqtrade(tmp_path, written).model_dump(include=set(written)) == written


@pytest.mark.parametrize(
    ("section", "key", "value", "cure"),
    [
        ("rl_config", "train_cycles", -1, "greater than or equal to 1"),
        ("rl_config", "n_envs", "many", "valid integer"),
        ("rl_config", "n_envs", True, "not true or false"),
        ("rl_config", "model_type", "GPT", "MaskablePPO, Recurrent"),
        ("rl_config", "vec_env", "threads", "'subproc'"),
        ("rl_config", "reward_scale", float("nan"), "finite"),
        ("rl_config", "net_arch", "huge", "extra_large"),
        ("rl_config", "n_env", 8, "Did you mean n_envs?"),
        ("rl_config", "rewrad", "pnl", "Did you mean reward?"),
        ("rl_config", "addStateInfo", True, "Did you mean add_state_info?"),
        ("model_training_parameters", "gamma", 1.5, "less than or equal to 1"),
        ("model_training_parameters", "lerning_rate", 0.1, "Did you mean learning_rate?"),
        ("model_training_parameters", "buffer_size", 10, "nearest key of PPO's is batch_size"),
        ("feature_parameters", "shuffle_after_split", True, "Set it to false"),
        ("feature_parameters", "reverse_train_test_order", True, "Set it to false"),
        ("data_split_parameters", "test_size", 1.0, "from 0 to below 1"),
    ],
)
def test_a_mistake_is_refused_with_its_key_and_cure(section, key, value, cure):
    with pytest.raises(SettingsError) as refusal:
        load_settings({section: {key: value}})

    assert f"freqai.{section}.{key}" in str(refusal.value)
    assert cure in str(refusal.value)


def test_a_misspelt_section_is_refused():
    with pytest.raises(SettingsError, match="Did you mean rl_config"):
        load_settings({"rl_confg": {}})


def test_early_stopping_without_a_test_split_is_refused():
    with pytest.raises(SettingsError, match="needs evaluations"):
        settings_of({"max_no_improvement_evals": 2}, data_split_parameters={"test_size": 0})


@pytest.mark.parametrize(
    ("ppo", "cause"),
    [
        ({"device": "cuda:63"}, "finds no such device"),
        ({"policy_kwargs": {"optimizer_kwargs": {"nesterov": True}}}, "nesterov"),
    ],
)
def test_what_pytorch_cannot_build_is_refused(ppo, cause):
    with pytest.raises(SettingsError, match=cause):
        check_startable(settings_of(ppo=ppo))


def test_the_users_own_keys_only_warn(caplog):
    own = {"min_trade_duration_candles": 3, "gamma": 0.9, "bonus": 1}

    assert settings_of(own).algo == settings_of().algo
    assert all(f"does not read freqai.rl_config.{key}" in caplog.text for key in own)
    assert "belongs in freqai.model_training_parameters" in caplog.text


def test_values_are_read_as_people_type_them():
    typed = settings_of({"n_envs": "8", "train_cycles": 25.0, "model_type": "maskableppo"})

    assert typed == settings_of({"n_envs": 8, "train_cycles": 25, "model_type": "MaskablePPO"})


def test_a_long_training_logs_its_expected_time(monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(progress, "_TIMED_SECONDS", 0)

    with pytest.raises(Stopped):
        fit(job_of({"train_cycles": 10**6}), [EndAt(20_000)])

    assert re.search(
        r"has 892,0\d\d,\d+ steps .*should take another (\d+ days?, )?\d+:", caplog.text
    )
