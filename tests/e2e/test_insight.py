"""What the agent thinks reaches the strategy, freqtrade's messages and its REST API."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from freqtrade_client import FtRestClient

import reinforge
from tests.support.cluster import wait_for
from tests.support.live import promote_and_freeze, replay_beside_backtest
from tests.support.turning import turning_frames

PAIRS = ["BTC/USDT", "ETH/USDT"]
COLUMNS = ["rl_confidence", "rl_expected_return", "rl_model_age_hours", "rl_stands_aside"]
COLUMNS += ["rl_belief"]
BASED = """
from Ordinary import Ordinary
from reinforge import ReinforgeStrategyBase


class Based(ReinforgeStrategyBase):
    startup_candle_count = 20
    feature_engineering_standard = Ordinary.feature_engineering_standard

    def bot_loop_start(self, **kwargs):
        while (self.config["user_data_dir"].parent / "pause").exists() and self.has_traded():
            __import__("threading").Event().wait(0.05)

    def has_traded(self):
        return any(__import__("freqtrade").persistence.Trade.get_trades_proxy(is_open=False))


class Confident(Based):
    def populate_entry_trend(self, df, metadata):
        df = super().populate_entry_trend(df, metadata)
        df.loc[df["rl_confidence"] < 0.8, "enter_long"] = 0
        return df
"""


@contextmanager
def webhook():
    """Yields its config, and the texts that it has received."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "enabled": True,
            "url": f"http://127.0.0.1:{server.server_port}",
            "format": "json",
        }
        yield config | {"allow_custom_messages": True, "strategy_msg": {"text": "{msg}"}}, received
        server.shutdown()


@pytest.fixture
def turning(user_dir, tmp_path):
    user = user_dir(PAIRS, timeframe="1h", datadir=tmp_path / "candles").configure(stoploss=-0.5)
    rl = {"model_type": "Planner", "pool_pairs": True, "edge_alarm": "stand_aside"}
    user.configure(freqai={"train_period_days": 60, "backtest_period_days": 100, "rl_config": rl})
    user.write("strategies/Based.py", BASED)
    for pair, frame in turning_frames(PAIRS).items():
        user.store(pair, frame.drop(columns="%-volume"))
    return user


def test_the_alarm_stops_a_backtests_entries_and_a_bots_on_the_same_day(turning):
    # A forecast would follow the reversal within days, before the alarm could sound.
    turning.configure(freqai={"rl_config": {"model_type": "PPO", "train_cycles": 20}})
    result = turning.backtest("20240310-20240508", strategy="Based").succeeded()

    run = reinforge.load_run(turning.models.name, turning.path)
    (alarm,) = run._run.info.alarms
    start, end = (pd.Timestamp(word.strip(":"), tz="UTC") for word in alarm.split()[5:8:2])
    opened = result.trades["open_date"]
    assert not opened.between(start, end, "right").any() and (opened > end).sum() > 50
    assert alarm in run.verdict and set(result.trades["enter_tag"]) == {"agent_long"}

    promote_and_freeze(turning)
    stop = start + pd.Timedelta(hours=4)
    with webhook() as (config, received):
        turning.configure(webhook=config)
        # It is down for the days between, and trades them on paper when it is back.
        resumed = start - pd.Timedelta(hours=8)
        for period in "20240310T0100-20240310T0330", f"{resumed:%Y%m%dT%H%M}-{stop:%Y%m%dT%H%M}":
            live = (
                turning.replay(period, "--with-rpc", "--loops=1", strategy="Based")
                .succeeded()
                .trades
            )

    assert len(received) == 1 and "No trade opens until they recover" in received[0]
    assert resumed <= live["open_date"].max().floor("h") <= start
    assert f"sounded from {start:%F}" in reinforge.load_run("live", turning.path / "replay").verdict
    aside = turning.live_predictions("BTC/USDT")["rl_stands_aside"]
    assert aside[aside == 1].index[0] == start


def test_a_bot_tells_of_its_models_once_and_serves_the_columns(turning):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    account = {"username": "me", "password": "a password", "jwt_secret_key": "x" * 40}
    api = {"enabled": True, "listen_ip_address": "127.0.0.1", "listen_port": port, **account}
    turning.configure(api_server=api, freqai={"live_retrain_hours": 6, "expiration_hours": 8})
    turning.configure(freqai={"rl_config": {"require_edge": True}})
    turning.write("freqaimodels/Moody.py", MOODY)
    (pause := turning.path / "pause").touch()

    with webhook() as (config, received):
        turning.configure(webhook=config)
        names = {"strategy": "Based", "model": "Moody"}
        options = "20240305-20240306T0300", "--with-rpc", "--loops=1"
        with turning.replaying(*options, **names) as (process, log):
            client = FtRestClient(f"http://127.0.0.1:{port}", "me", "a password")
            wait_for(lambda: "'exit_reason': 'exit_signal'" in log.read_text())
            served, plots = client.pair_candles("BTC/USDT", "1h"), client._get("plot_config")
            pause.unlink()
            assert process.wait() == 0, log.read_text()[-5000:]

    last = pd.DataFrame(served["data"], columns=served["columns"])[COLUMNS].iloc[-1].tolist()
    assert 0.5 <= last[0] <= 1 and 0 < abs(last[1]) < 0.01 and 0 < last[2] < 8 and last[3] == 0
    assert 0.9 < last[4] <= 1
    assert set(COLUMNS) < {name for plot in plots["subplots"].values() for name in plot}
    events = [" ".join(text.split()[3:5]) for text in received]
    assert events == [
        "is new,",
        "failed to",
        "has expired.",
        "is new,",
        "stands aside:",
        "is new,",
        "trades again:",
        "is new,",
    ], received


MOODY = """
import numpy as np
from reinforge import Reinforge


class Moody(Reinforge):
    def train(self, frame, pair, dk, **kwargs):
        hours = (self.training_timerange.stopts - 1709596800) / 3600
        assert not 0 < hours < 12, "my own bug"
        if 12 <= hours < 18:
            frame = frame.assign(**{"%-volume": np.arange(len(frame)) % 2, "%-change": 0.0})
        return super().train(frame, pair, dk)
"""


def test_a_condition_on_the_confidence_trades_alike_in_a_backtest_and_a_bot(user_dir):
    user = user_dir().configure(stoploss=-0.5, freqai={"rl_config": {"frame_stacking": 2}})
    user.write("strategies/Based.py", BASED)

    backtest, bot = replay_beside_backtest(user, "Confident", "Restless", hours=2)

    assert bot["entered"].tolist() == backtest["entered"].tolist() and bot["entered"].sum() > 1
    assert (backtest["refused"] == "the strategy's conditions").sum() > 1
    confidence = user.live_predictions("BTC/USDT")["rl_confidence"]
    assert np.all(confidence[bot.query("entered == 1")["date"] - pd.Timedelta("5min")] >= 0.8)
