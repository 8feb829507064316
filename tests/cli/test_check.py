import json
import re

from reinforge.cli.init import CONFIG, template
from reinforge.cli.main import main


def check(tmp_path, *overrides):
    arguments = ["check"]
    for number, text in enumerate([template(CONFIG), *overrides]):
        (path := tmp_path / f"config {number} é.json").write_text(text)
        arguments += ["--config", str(path)]
    return main(arguments)


def test_each_setting_is_shown_with_its_source(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FREQTRADE__FREQAI__RL_CONFIG__N_ENVS", "8")
    typed = '{"freqai": {"rl_config": {"train_cycles": 7, /* mine */ "min_evals": 2.0,},},}'

    assert check(tmp_path, typed) == 0

    shown = capsys.readouterr().out
    assert re.search(r"train_cycles +7 +.*config 1 é.json", shown)
    assert re.search(r"seed +42 +.*config 0 é.json", shown)
    assert re.search(r"n_envs +8 +environment", shown)
    assert re.search(r"add_state_info +true +default", shown)


def test_a_mistake_is_named_without_a_traceback(tmp_path, capsys):
    assert check(tmp_path, json.dumps({"freqai": {"rl_config": {"n_env": 2}}})) == 2
    assert "Did you mean n_envs?" in capsys.readouterr().err

    assert check(tmp_path, json.dumps({"freqai": {"rl_config": {"train_cycles": "8"}}})) == 2
    assert "freqai.rl_config.train_cycles: '8' is not of type" in capsys.readouterr().err

    (latin := tmp_path / "latin.json").write_bytes('{"bot_name": "é"}'.encode("latin-1"))
    assert main(["check", "--config", str(latin)]) == 2
    assert "Save it as UTF-8" in capsys.readouterr().err

    assert check(tmp_path, '{"freqai": ') == 2
    assert "freqtrade refuses this config" in capsys.readouterr().err

    assert check(tmp_path, "[{}]") == 2
    assert "must be one JSON object" in capsys.readouterr().err

    assert check(tmp_path, '{"timeframe": "5min"}') == 2
    assert "'5min' is not a timeframe" in capsys.readouterr().err
