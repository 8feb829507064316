"""`reinforge.load_dataset` and `reinforge rewards`, which start a strategy with no exchange."""

import json
import logging
import os

import reinforge
from reinforge.cli.main import main
from tests.support.freqtrade_run import files_in

DAYS = "20240106-20240108"


def test_a_dataset_gives_the_backtests_trades_and_leaves_all_else_alone(user_dir, monkeypatch):
    user = user_dir(["BTC/USDT", "ETH/USDT"])
    trades = user.backtest(DAYS).succeeded().trades
    exchange = {"name": "okx", "pair_whitelist": [".*/USDT"], "pair_blacklist": ["ETH/USDT"]}
    user.write("mine.json", json.dumps(user.config | {"exchange": exchange}))
    monkeypatch.setenv("FREQTRADE__FEE", "0.0005")
    monkeypatch.delenv("PYTEST_VERSION")  # with it, freqtrade would not set up its logging

    def state():
        return files_in(user.path), logging.root.handlers[:], logging.root.level, dict(os.environ)

    before = state()
    data = reinforge.load_dataset(
        user.path / "mine.json", DAYS, user_dir=user.path, datadir=user.datadir
    )

    after = state()
    assert after[1:] == before[1:]
    assert {path for path in after[0] if "__pycache__" not in path.parts} <= before[0].keys()
    run = reinforge.walk_forward(data, user.config["freqai"])
    expected = trades.loc[trades["pair"] == "BTC/USDT", "open_date"]
    assert len(expected) > 10 and run.trades["open_date"].tolist() == expected.tolist()


def test_rewards_changes_nothing_of_the_model_or_its_folder(user_dir, capsys):
    user, methods = user_dir(), dict(vars(reinforge.Reinforge))

    assert main(user.reinforge("rewards", "--datadir", user.datadir)) == 0

    assert "perfect hindsight" in capsys.readouterr().out
    assert dict(vars(reinforge.Reinforge)) == methods and not (user.path / "models").exists()
