"""A backtest is one run. Reports and promotion read one, and charts only read."""

import json
import re
import socket
import zipfile

import numpy as np
import pandas as pd
import pytest
import requests
from freqtrade.data.btanalysis import load_backtest_data

import reinforge
from reinforge.cli.main import main
from reinforge.offline.datadir import resample, store_candles
from reinforge.trading.inference import INSIGHTS
from tests.support.charts import chart_traces
from tests.support.cluster import wait_for
from tests.support.freqtrade_run import files_in
from tests.support.launcher import forked_freqtrade
from tests.support.markets import EASY, START
from tests.support.strategies import informative, ordinary

EARLY, LATE = "20240106-20240108", "20240113-20240115"
PAIRS = ["BTC/USDT", "ETH/USDT"]

KILLED = """
import os, signal
from reinforge import Reinforge


class Killed(Reinforge):
    def train(self, frame, pair, dk, **kwargs):
        if pair == "ETH/USDT":
            os.kill(os.getpid(), signal.SIGKILL)
        return super().train(frame, pair, dk, **kwargs)
"""
NOTES_ITS_DATAFRAME = """
    def bot_loop_start(self, current_time, **kwargs):
        if f"{current_time:%d %R}" == "08 00:00":
            frame, _ = self.dp.get_analyzed_dataframe(self.dp.current_whitelist()[0], "5m")
            frame.to_pickle(self.config["user_data_dir"] / "analysed.pkl")
"""


def assert_is_the_backtest(run, trades):
    columns = ["pair", "open_date", "close_date"]
    assert len(trades) > 10
    assert sorted(map(tuple, run.trades[columns].to_numpy())) == sorted(
        map(tuple, trades[columns].to_numpy())
    )
    assert run.trades["profit_abs"].sum() == pytest.approx(trades["profit_abs"].sum())


def test_backtests_of_one_identifier_never_blend(user_dir, capsys):
    user = user_dir(PAIRS)
    user.store("BTC/USDT", EASY.candles(START, 15 * 288, 0))
    user.store("ETH/USDT", EASY.candles(START, 15 * 288, 1).query("date >= '2024-01-08T01Z'"))
    user.store("SOL/USDT", EASY.candles(START, 12 * 288, 2))

    def load(run=None):
        return reinforge.load_run(user.models.name, user.path, run)

    def shown(*arguments):
        return main(user.reinforge(*arguments)), "".join(capsys.readouterr())

    late = user.backtest(LATE).succeeded().trades
    late_id = load().id
    assert set(late["pair"]) == set(PAIRS)

    # ETH/USDT is not yet listed.
    early = user.backtest(EARLY).succeeded().trades
    assert_is_the_backtest(load(), early)
    assert set(load().candles["pair"]) == {"BTC/USDT"}
    assert f"in {len(early)} trades over 2 days" in " ".join(shown("report")[1].split())
    status, text = shown("promote", "mixed")
    assert status == 2 and "has no model for ETH/USDT" in text

    user.write("freqaimodels/Killed.py", KILLED)
    assert user.backtest(LATE, model="Killed").status == -9
    for command in (["report"], ["promote", "mixed"]):
        status, text = shown(*command)
        assert status == 2 and "is incomplete" in text and late_id in text
    assert not (user.path / "models" / "mixed").exists()

    # The killed run has replaced BTC/USDT's models of these very windows.
    assert_is_the_backtest(load(late_id), late)
    assert shown("promote", "live", "--run", late_id)[0] == 0
    promoted = list((user.path / "models" / "live").glob("sub-train*"))
    assert len(promoted) == 2
    for folder in promoted:
        assert files_in(folder) == files_in(user.models / "runs" / late_id / folder.name)
        (ours,), (latest,) = (
            [json.loads(path.read_text())["fingerprint"] for path in each.glob("*metadata.json")]
            for each in (folder, user.models / folder.name)
        )
        assert (ours != latest) == ("BTC" in folder.name)

    fewer = user.trade_only("SOL/USDT").backtest(EARLY).succeeded().trades
    assert_is_the_backtest(load(), fewer)


def test_each_of_a_strategy_list_is_kept_reported_and_promoted(user_dir, capsys):
    user = user_dir().configure(freqai={"backtest_period_days": 2})
    other = ordinary().replace("class Ordinary", "class Other").replace("%-minute", "%-other")
    user.write("strategies/Other.py", other.replace("stoploss = -0.5", "stoploss = -0.002"))

    user.run("backtesting", "--timerange", EARLY, "--strategy-list", "Ordinary", "Other")

    runs = reinforge.list_runs(user.models.name, user.path).set_index("strategy")["id"]
    for strategy, feature in {"Ordinary": "%-minute", "Other": "%-other"}.items():
        trades = load_backtest_data(user.path / "backtest_results", strategy)
        assert_is_the_backtest(
            reinforge.load_run(user.models.name, user.path, runs[strategy]), trades
        )
        assert main(user.reinforge("report", "--strategy", strategy)) == 0
        assert f"in {len(trades)} trades" in " ".join(capsys.readouterr().out.split())
        assert main(user.reinforge("promote", strategy, "--strategy", strategy)) == 0
        (metadata,) = (user.path / "models" / strategy).glob("sub*/*metadata.json")
        assert feature in json.loads(metadata.read_text())["training_features_list"]


@pytest.mark.parametrize("pair", ["BTC/USDT", "BTC/USDT:USDT"])
def test_charts_show_the_backtests_columns_and_signals_and_write_nothing(user_dir, pair):
    user = user_dir([pair])
    strategy = ordinary(can_short=":" in pair).replace("count = 20", "count = 200")
    # Its entries need confidence, and training does not know that, so the real actions differ.
    strategy = strategy.replace(
        '== 1), "enter_long', '== 1) & (df["rl_confidence"] > 0.8), "enter_long'
    )
    user.write("strategies/Ordinary.py", strategy + NOTES_ITS_DATAFRAME)
    trades = user.backtest(EARLY, strategy="Ordinary").succeeded().trades
    real = pd.read_pickle(user.path / "analysed.pkl").set_index("date").loc["2024-01-06":]
    signals = real.index[real["enter_long"] == 1]
    before = files_in(user.path / "models")
    assert real["&-action"].nunique() >= 3 and 10 < len(signals) < (real["&-action"] == 1).sum()
    assert set(trades.query("not is_short")["open_date"]) <= set(signals + pd.Timedelta("5min"))

    if ":" not in pair:
        columns = ["&-action", "do_predict", *INSIGHTS]
        shown = _in_frequi(user, pair).loc[real.index, columns].astype(float)
        np.testing.assert_allclose(shown, real[columns])
    options = ["--timerange", EARLY, "--indicators2", "&-action"]
    result = user.run("plot-dataframe", *options, strategy="Ordinary")

    assert result.status == 0 and not result.trained, result.log[-3000:]
    entries = chart_traces(user)["enter_long"]["x"]
    assert pd.to_datetime(entries, utc=True).tolist() == signals.tolist()
    assert files_in(user.path / "models") == before


def _in_frequi(user, pair):
    """Return the columns that the chart of `freqtrade webserver` gets."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = {"enabled": True, "listen_ip_address": "127.0.0.1", "listen_port": port}
    secrets = {"username": "me", "password": "pass", "jwt_secret_key": "k" * 32}
    user.configure(api_server=server | secrets)
    query = {"pair": pair, "timeframe": "5m", "timerange": EARLY, "strategy": "Ordinary"}

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with user.started("webserver", strategy=None, model=None), requests.Session() as session:
        wait_for(is_listening)
        session.trust_env, session.auth = False, ("me", "pass")
        url = f"http://127.0.0.1:{port}/api/v1/pair_history"
        answer = session.get(url, params=query | {"freqaimodel": "Reinforge"}).json()
    del user.config["api_server"]
    assert "data" in answer, answer
    frame = pd.DataFrame(answer["data"], columns=answer["columns"])
    return frame.set_index(pd.to_datetime(frame["date"]))


def test_whatever_is_damaged_in_a_cached_window_is_made_again(user_dir, capsys):
    user, days = user_dir(), "20240106-20240110"
    trades = user.backtest(days).succeeded().trades
    damaged = [
        sorted(user.models.glob(pattern))[window]
        for window, pattern in enumerate(
            ["records/*/*.json", "sub*/*model.zip", "sub*/*scaler.npz", "backtesting_pred*/*"]
        )
    ]
    for path in [*damaged, *user.models.glob("runs/*/trades.feather")]:
        path.write_bytes(path.read_bytes()[:200])

    assert main(user.reinforge("report")) == 2 and "Run it again" in capsys.readouterr().err
    again = user.backtest(days).succeeded()

    assert len(again.trained) == 3 and again.log.count("cannot be read") == 4
    assert all(path.stat().st_size > 200 for path in damaged)
    assert all(zipfile.is_zipfile(path) for path in damaged[1:3])
    assert_is_the_backtest(reinforge.load_run(user.models.name, user.path), trades)
    assert len(list(user.models.glob("runs/*/records/*/*.json"))) == 2 * 4
    assert not list(user.models.rglob("*.pkl"))


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("a/b", "live", "is a path. Move its folder"),
        ("", "live", "cannot name a folder"),
        ("a", "a/b", "cannot name a folder"),
        ("a", "a\\b", "cannot name a folder"),
        ("a", "", "cannot name a folder"),
        ("a", " ", "cannot name a folder"),
        ("a", "..", "cannot name a folder"),
    ],
)
def test_promote_refuses_an_identifier_that_is_no_plain_name(
    user_dir, capsys, source, target, cause
):
    user = user_dir(datadir="unused").configure(freqai={"identifier": source})

    assert main(user.reinforge("promote", target)) == 2
    assert cause in capsys.readouterr().err and not (user.path / "models").exists()


def test_seeds_shows_each_backtest_and_their_spread(user_dir, capsys, monkeypatch):
    monkeypatch.setattr("reinforge.cli.seeds.run_freqtrade", forked_freqtrade)
    user = user_dir().configure(freqai={"backtest_period_days": 2})
    # The timeframe is only in the strategy, which has an informative one too.
    del user.config["timeframe"]
    user.write("strategies/Ordinary.py", informative())
    store_candles(user.datadir, "BTC/USDT", "1h", resample(EASY.candles(START, 3456, 0), "1h"))
    options = ["--datadir", user.datadir, "--timerange", EARLY, "--strategy", "Ordinary"]
    options += ["-n", 2, "--", "--fee", 0.001]

    assert main(user.reinforge("seeds", *options)) == 0

    shown, name = capsys.readouterr().out, user.models.name
    runs = [reinforge.load_run(f"{name}-seed-{seed}", user.path) for seed in (42, 43)]
    user.configure(fee=0.001, freqai={"model_training_parameters": {"seed": 43}})
    assert_is_the_backtest(runs[1], user.backtest(EARLY, strategy="Ordinary").succeeded().trades)
    assert not runs[0].trades.equals(runs[1].trades)
    for seed, run in zip((42, 43), runs, strict=True):
        assert re.search(rf"{seed} +\{run.total_return:+.2%} +[\d.]+ +{len(run.trades)} ", shown)
    assert f"mean return is {(runs[0].total_return + runs[1].total_return) / 2:+.2%}" in shown
