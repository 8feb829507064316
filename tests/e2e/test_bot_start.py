"""A bot can act as the backtest did, or says so and stops."""

import pandas as pd
import pytest
from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType

import reinforge
from tests.support import models
from tests.support.cluster import wait_for
from tests.support.launcher import run_forked
from tests.support.live import DAY, faults, promote_and_freeze, replay_beside_backtest
from tests.support.markets import EASY, START
from tests.support.strategies import ordinary

HOLDS = models.SCRIPTED.replace("EXIT_BIAS", "-1")


def with_long_feature(candles, startup, can_short=False):
    source = ordinary(can_short).replace("pct_change()", f"pct_change({candles})")
    return source.replace("startup_candle_count = 20", f"startup_candle_count = {startup}")


def test_a_bot_that_has_just_started_fetches_the_history_of_its_whole_window(user_dir):
    user = user_dir(["BTC/USDT:USDT"])
    user.write("strategies/Ordinary.py", with_long_feature(480, 480, can_short=True))
    user.configure(
        freqai={"conv_width": 64, "train_period_days": 3, "rl_config": {"train_cycles": 1}}
    )

    backtest, bot = replay_beside_backtest(user, "Ordinary", "Restless", hours=1)

    assert bot["action"].tolist() == backtest["action"].tolist() and bot["action"].nunique() > 1


@pytest.mark.parametrize(
    ("source", "rl", "message"),
    [
        (ordinary(), {"leverage": 2}, "leverage needs futures"),
        (with_long_feature(1500, 20), {}, "Set startup_candle_count to more than"),
    ],
    ids=["at start-up", "on the first candle"],
)
def test_a_refusal_stops_the_bot_with_its_cause(user_dir, source, rl, message):
    user = user_dir().configure(freqai={"rl_config": rl})
    user.write("strategies/Ordinary.py", source)

    result = user.replay(DAY)

    assert result.status == 2 and message in result.log
    assert result.log.count("Unable to analyze") <= 1 and "The replay made" not in result.log


def test_a_bot_waits_for_its_history_and_keeps_its_trade_through_restarts(user_dir):
    user = user_dir().configure(freqai={"live_retrain_hours": 1, "expiration_hours": 2})
    user.configure(stoploss=-0.5, order_types={"entry": "limit"})
    user.configure(freqai={"rl_config": {"model_wait_minutes": 5, "train_cycles": 1}})
    user.config.pop("unfilledtimeout", None)
    user.write("freqaimodels/Scripted.py", HOLDS)
    empty = {"kind": "empty", "requests": ["history"], "end": "2024-01-06 00:04"}

    first = user.replay("20240106-20240106T0012", *faults(user, empty), model="Scripted")
    later = user.replay("20240106T0600-20240106T0612", model="Scripted").succeeded()

    assert "failed to train, and is tried again later: The exchange gives no 5m" in first.log
    assert first.succeeded().trades["open_date"].dt.strftime("%R").tolist() == ["00:10"]
    assert "limit orders without a timeout" in first.log and "past freqai.expiration" in later.log
    assert first.trades["is_open"].tolist() == later.trades["is_open"].tolist() == [1]
    assert user.live_predictions("BTC/USDT")["do_predict"].tail(3).tolist() == [0, 1, 1]

    # Without the open trade, a feature that is always empty would stop the start.
    user.write("strategies/Ordinary.py", with_long_feature(5000, 20))
    last = user.replay("20240106T0615-20240106T0622", model="Scripted").succeeded()

    assert last.trades["exit_reason"].tolist() == ["no_model"]


def test_a_frozen_planner_follows_the_latest_funding_as_in_its_backtest(user_dir):
    user = user_dir([pair := "BTC/USDT:USDT"])
    user.configure(stake_amount=1000, freqai={"rl_config": {"model_type": "Planner"}})
    del user.config["freqai"]["rl_config"]["reward"]
    dates = pd.date_range(START, periods=12 * 24, freq="h")
    # So vast that the turn at 01:00 outweighs the days before it, and the forecast.
    rates = pd.DataFrame({"date": dates, "funding_rate": 0.002})
    rates.loc[dates == "2024-01-06 01:00", "funding_rate"] = -20
    get_datahandler(user.datadir, "feather").ohlcv_store(pair, "1h", rates, CandleType.FUNDING_RATE)

    backtest, bot = replay_beside_backtest(user, "Ordinary", "Reinforge", hours=2)

    assert bot["action"].tolist() == backtest["action"].tolist()
    sides = bot.set_index("date")["side"]
    assert set(sides[:"2024-01-06 01:00"]) >= {-1, 1} and set(sides["2024-01-06 01:20":]) == {1}


def test_a_kept_replay_carries_on_after_a_kill_and_with_a_newly_promoted_pair(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"]).configure(stoploss=-0.5)
    user.backtest("20240106T0000-20240106T0200", strategy="Ordinary").succeeded()
    promote_and_freeze(user)
    user.pairs = ["BTC/USDT"]

    def trades():
        return user.live_table("trades", "open_date", "close_date")

    with user.replaying("20240106T0005-20240110", "--loops=1") as (process, log):
        wait_for(lambda: log.read_text().count("exit_reason") > 0 and len(trades()) > 2)
        process.kill()
        process.wait()
    user.pairs = ["BTC/USDT", "ETH/USDT"]
    resumed = trades()["open_date"].max().ceil("5min") + pd.Timedelta(minutes=30)
    period = f"{resumed:%Y%m%dT%H%M}-{resumed + pd.Timedelta(minutes=31):%Y%m%dT%H%M}"

    result = user.replay(period, "--loops=1").succeeded()

    run, closed = reinforge.load_run("live", user.path / "replay"), trades().query("is_open == 0")
    recorded = run.trades.dropna(subset="close_date")
    assert "has no model" not in result.log and set(run.candles.query("usable")["pair"]) == set(
        user.pairs
    )
    # The record ends a candle before the bot does.
    closed = closed[closed["close_date"] < resumed + pd.Timedelta(minutes=30)]
    assert len(recorded) >= len(closed) and recorded["open_date"][0].hour == 0
    assert (run.candles.groupby("pair")["date"].diff().dropna() == "5min").all()


def test_a_replay_closes_its_database_and_goes_on_without_a_late_pair(user_dir):
    user = user_dir(["BTC/USDT", "NEW/USDT"])
    user.store("NEW/USDT", EASY.candles(START + pd.Timedelta(days=9), 288, 1))
    arguments = user.reinforge("replay", "--timerange", "20240106-20240106T0020")
    script = (
        "import psutil, shutil, sys; from reinforge.cli.main import main\n"
        "def refuse_open_files(event, arguments):\n"
        "    if event == 'shutil.rmtree':\n"
        "        held = [file.path for file in psutil.Process().open_files()]\n"
        "        assert not [path for path in held if path.startswith(str(arguments[0]))], held\n"
        "sys.addaudithook(refuse_open_files); sys.exit(main(sys.argv[1:]))"
    )
    command = ["-c", script, *arguments, "--datadir", user.datadir]

    status, shown = run_forked(command, user.environment(), timeout=900)

    assert status == 0, shown[-3000:]
    assert "It trades only within them" in shown and "BTC/USDT long" in shown
