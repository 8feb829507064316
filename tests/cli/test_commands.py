import os
import subprocess
import sys

import pytest
from freqtrade.data.btanalysis import load_backtest_data

from reinforge.cli.main import main
from reinforge.offline.datadir import store_candles
from tests.support.freqtrade_run import REINFORGE, files_in
from tests.support.launcher import forked_freqtrade
from tests.support.markets import EASY, START


def test_init_overwrites_nothing(tmp_path, capsys):
    strategy = tmp_path / "strategies" / "ReinforgeStrategy.py"
    strategy.parent.mkdir()
    strategy.write_text("mine")

    assert main(["init", str(tmp_path)]) == 0

    assert strategy.read_text() == "mine"
    assert f"Kept {strategy}" in capsys.readouterr().out
    assert "class Reinforge(" in (tmp_path / "freqaimodels" / "Reinforge.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--pairs BTC/USDT", "give --datadir, --pairs and --timerange"),
        ("--datadir nowhere --pairs BTC/USDT --timerange 2-3", "nowhere is not a folder"),
        ("--datadir . --pairs BTC/USDT --timerange 2-3", "download-data"),
        ("--datadir . --pairs A/B C/D:D --timerange 2-3", "either spot pairs"),
    ],
)
def test_demo_explains_a_mistake(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert main(["demo", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_demo_goes_long_and_short_on_futures(tmp_path, monkeypatch):
    monkeypatch.setattr("reinforge.cli.demo.run_freqtrade", forked_freqtrade)
    store_candles(tmp_path, "ETH/USDT:USDT", "1h", EASY.candles(START, 50 * 24, 0, minutes=60))
    arguments = ["--datadir", tmp_path, "--pairs", "ETH/USDT:USDT", "--keep", tmp_path / "kept"]

    assert main(["demo", *map(str, arguments), "--timerange", "20240208-20240218"]) == 0

    trades = load_backtest_data(tmp_path / "kept" / "backtest_results")
    assert set(trades["is_short"]) == {False, True}


def test_the_demo_finds_its_planted_edge(tmp_path):
    # The variable would stop the run, were it let through to freqtrade.
    environment = os.environ | {"FREQTRADE__STAKE_AMOUNT": "-1"}

    shown = subprocess.check_output([REINFORGE, "demo", "--keep", tmp_path], env=environment)

    assert b"SYNTHETIC" in shown
    assert load_backtest_data(tmp_path / "backtest_results")["profit_ratio"].sum() > 0.2


def test_a_wheel_has_every_file_and_the_command(tmp_path, pytestconfig):
    site, source = tmp_path / "site", pytestconfig.rootpath / "src"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    install += ["--no-build-isolation", "--target", site, pytestconfig.rootpath]
    subprocess.run(install, check=True)

    def shipped(root):
        files = files_in(root / "reinforge")
        return {path: files[path] for path in files if "__pycache__" not in path.parts}

    assert shipped(site) == shipped(source)
    command = [site / "bin" / "reinforge", "init", tmp_path / "user"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(site)})
    assert shown.count(b"Wrote") == 7
