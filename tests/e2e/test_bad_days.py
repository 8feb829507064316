"""The real bot on an exchange that has a bad day, with a user who meddles.

Each replay holds many cases, one to a pair. Prices hardly move, so orders have round values.
"""

import json

import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge.data.candles import date_of
from reinforge.offline.binance.audit import audit
from reinforge.offline.binance.ledger import read_ledger
from reinforge.offline.datadir import resample, store_candles
from tests.support.freqtrade_run import UserDir
from tests.support.live import faults, ledger
from tests.support.markets import EASY, START
from tests.support.strategies import ordinary
from tests.support.timetable import USER, fills, messages, seen, timetabled

ROWS = 2 * 288  # of a training period
ONE_LOOP = "--loops=1"  # in a candle, and more after an order or a fault
STOPS = {"stoploss_on_exchange": True}

SIZED = (
    """
import numpy as np
from reinforge import ReinforgeStrategyBase


class Sized(ReinforgeStrategyBase):
    startup_candle_count = 50

    def feature_engineering_expand_basic(self, dataframe, metadata, **kwargs):
        dataframe["%-body"] = dataframe["volume"]
        dataframe["%-trend"] = dataframe["volume"].diff(48)
        return dataframe

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        is_late = dataframe["date"].iloc[-1].strftime("%d %R") >= "06 00:45"
        assert not (is_late and metadata["pair"].startswith("DOT")), "my own bug"
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)
"""
    + USER
)
OWN_STAKE = """
    def custom_stake_amount(self, pair, proposed_stake, entry_tag, **kwargs):
        return proposed_stake / 2 if pair.startswith("ETH") else proposed_stake
"""


def calm(seed):
    candles = EASY.candles(START - pd.Timedelta(days=8), 14 * 288, seed)
    prices = ["open", "high", "low", "close"]
    return candles.assign(**{name: 100 * (candles[name] / 100) ** 0.005 for name in prices})


def bot_for(folder, pairs, agent, by_hand, listed=None):
    """`listed` has the first dates of the pairs that are younger than the rest."""
    user = timetabled(UserDir(folder, pairs, cold=False), agent, by_hand)
    for seed, pair in enumerate(pairs):
        candles = calm(seed)
        candles = candles[candles["date"] >= (listed or {}).get(pair, "2000")]
        user.store(pair, candles)
        store_candles(user.datadir, pair, "1h", resample(candles, "1h"))
    features = {"indicator_periods_candles": [6]}
    freqai = {"train_period_days": 2, "live_retrain_hours": 1, "feature_parameters": features}
    return user.configure(fee=0, max_open_trades=10, order_types=STOPS, freqai=freqai)


def during(start, end=None, **fault):
    return fault | {"start": f"2024-01-06 {start}"} | ({"end": f"2024-01-06 {end}"} if end else {})


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Futures at leverage 2, one model, and an unlimited stake of 10,000. BTC is a corr pair."""
    coins = ["SOL", "BTC", "ETH", "XRP", "ADA", "DOGE", "LTC", "DOT"]
    sol, btc, eth, xrp, ada, doge, ltc, _ = pairs = [f"{coin}/USDT:USDT" for coin in coins]
    agent = {coin: {"00:00": 0.5} for coin in coins} | {"BTC": {}}
    by_hand = {
        "00:30": [("exit", eth, 0.4), ("exit", xrp, 1), ("enter", btc, 700)],
        "00:40": [("unlock", xrp, None)],
    }
    user = bot_for(tmp_path_factory.mktemp("pool"), pairs, agent, by_hand, {sol: "2024-01-04"})
    user.write("strategies/Sized.py", SIZED + OWN_STAKE)
    rl = {"action_space": "target", "pool_pairs": True, "leverage": 2, "model_wait_minutes": 10}
    features = {"include_timeframes": ["5m", "1h"], "include_corr_pairlist": [btc]}
    user.configure(stake_amount="unlimited", dry_run_wallet=1e5, tradable_balance_ratio=1)
    user.configure(stoploss=-0.5, freqai={"rl_config": rl, "feature_parameters": features})
    (user.path / "replay").mkdir()
    (user.path / "replay" / "replay.json").touch()
    last_day = calm(2).set_index("date").loc["2024-01-05"].reset_index()
    store_candles(user.path / "replay" / "data" / "binance", eth, "5m", last_day)
    script = faults(
        user,
        during("00:15", "00:16", kind="late_candle", pair=btc),
        during("00:25", "00:29", kind="empty", pair=btc, requests=["candles"]),
        during("00:40", kind="delisting", pair=ltc),
        during("00:00", "00:35", kind="leverage_cut", pair=ada, leverage=1),
        during("00:45", kind="reject", pair=eth, times=1),  # which has the markets reloaded
        markets={doge: {"max_leverage": 0}},
    )
    result = user.replay(
        "20240106-20240106T0112", ONE_LOOP, *script, strategy="Sized", model="Timetabled"
    )
    return user, result.succeeded()


@pytest.fixture(scope="module")
def spot(tmp_path_factory):
    """A model for each pair, and a stake of 10,000."""
    coins = ["BTC", "ETH", "XRP", "ADA", "SOL"]
    btc, eth, xrp, ada, sol = pairs = [f"{coin}/USDT" for coin in coins]
    agent = {
        "BTC": {"00:00": 0.8, "00:15": 0.7, "00:30": 0.5},
        "ETH": {"00:00": 0.5, "00:20": 0},
        "XRP": {"00:00": 0.5, "00:30": 0},
        "ADA": {"00:00": 0.5, "00:50": 0},
        "SOL": {"00:00": 0.5},
    }
    by_hand = {"00:10": [("blacklist", xrp, None)]}
    listed = {sol: "2024-01-05"}
    user = bot_for(tmp_path_factory.mktemp("spot"), pairs, agent, by_hand, listed)
    user.write("strategies/Sized.py", SIZED)
    user.configure(freqai={"rl_config": {"action_space": "target"}})
    script = faults(
        user,
        during("00:20", "00:38", kind="reject", pair=eth),
        during("00:20", kind="halt", pair=ada),
        markets={btc: {"min_value": 2000}},
    )
    result = user.replay(
        "20240106-20240106T0102", ONE_LOOP, *script, strategy="Sized", model="Timetabled"
    )
    return user, result.succeeded()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Five actions, and a strategy that knows nothing of Reinforge. It is reloaded at 01:05."""
    coins = ["BTC", "ETH", "XRP", "ADA"]
    btc, eth, xrp, _ = pairs = [f"{coin}/USDT:USDT" for coin in coins]
    agent = {coin: {"00:00": 1} for coin in coins} | {"BTC": {"00:00": 2}}
    by_hand = {"00:10": [("enter", btc, None)], "00:55": [("exit", eth, 1)]}
    user = bot_for(tmp_path_factory.mktemp("plain"), pairs, agent, by_hand)
    user.write("strategies/Ordinary.py", ordinary(can_short=True) + USER + BREAKING + RELOADING)
    rl = {"pool_pairs": True, "model_wait_minutes": 10, "leverage": 3, "cap_leverage": True}
    user.configure(freqai={"rl_config": rl})
    candles = calm(2)
    candles.loc[candles["date"] >= "2024-01-06 00:30", ["open", "high", "low", "close"]] *= 1000
    user.store(xrp, candles)
    slow = during("01:00", kind="slow", requests=["history"], seconds=6, times=1)
    script = faults(user, slow, markets={eth: {"max_leverage": 2}})
    result = user.replay(
        "20240106-20240106T0112", "--no-wait", ONE_LOOP, *script, model="Timetabled"
    )
    return user, result.succeeded()


BREAKING = """
    def leverage(self, **kwargs):
        return 3

    def populate_indicators(self, dataframe, metadata):
        last = dataframe["date"].iloc[-1].strftime("%d %R")
        assert not (metadata["pair"].startswith("ADA") and last >= "06 00:25")
        gap = dataframe["volume"].where(dataframe["date"] != "2024-01-06 00:15")
        return self.freqai.start(dataframe.assign(volume=gap), metadata, self).assign(volume=1.0)
"""
RELOADING = """
    follow_timetable = bot_loop_start

    def bot_loop_start(self, current_time, **kwargs):
        import threading

        self.follow_timetable(current_time)
        if f"{current_time:%R}" > "01:00" and not (self.config["user_data_dir"] / "done").exists():
            (self.config["user_data_dir"] / "done").touch()
            threading.Event().wait(2)  # for the training to reach its download
            self.dp._DataProvider__rpc._rpc._rpc_reload_config()
            return
        for thread in threading.enumerate():
            if thread.name == "Reinforge training" and f"{current_time:%R}" != "01:00":
                thread.join()
"""


def decided(user, coin):
    """Each decision on the coin, by its candle's close."""
    rows = seen(user, "decision")
    return rows[rows["pair"].str.startswith(f"{coin}/")].set_index("close")


def reasons(result, coin):
    own = result.trades[result.trades["pair"].str.startswith(f"{coin}/")]
    return own.loc[own["is_open"] == 0, "exit_reason"].tolist()


def told(result, coin):
    """The messages on a pair's absence: their minutes and first words."""
    sent = messages(result, f"{coin}/")
    return [(minute, text.partition(":")[0]) for minute, text in sent if text.startswith("Se")]


def test_a_young_pair_waits_for_its_features_and_then_trades(pool):
    user, result = pool

    assert told(result, "SOL") == [("00:00", "Set aside"), ("01:00", "Served again")]
    assert "startup_candle_count" not in messages(result, "SOL/")[0][1]
    assert fills(user, "SOL") == [("01:00", 10.0)]


def test_a_late_corr_candle_is_waited_for_and_a_missing_one_costs_only_its_candle(pool):
    user, result = pool
    decisions, btc = decided(user, "ETH"), calm(1).set_index("date")["volume"]

    assert decisions.loc["00:15", "time"].startswith("00:16")
    assert decisions.index[:5].tolist() == ["00:05", "00:10", "00:15", "00:20", "00:30"]
    opens = pd.to_datetime("2024-01-06 " + decisions.index, utc=True) - pd.Timedelta("5min")
    np.testing.assert_allclose(decisions["%-body_gen_BTC/USDTUSDT_5m"], btc[opens])
    assert not told(result, "ETH")
    record = reinforge.load_run(user.models.name, user.path / "replay", "live").candles
    assert (record.groupby("pair")["date"].diff().dropna() == "5min").all()


def test_a_pair_without_the_leverage_is_set_aside_until_it_has_it_or_is_capped(pool, plain):
    user, result = pool

    assert told(result, "DOGE") == [("00:00", "Set aside")] and not fills(user, "DOGE")
    assert told(result, "ADA") == [("00:00", "Set aside"), ("00:50", "Served again")]
    assert fills(user, "ADA") == [("00:50", 10.0)]
    leverages = plain[1].trades.groupby("pair")["leverage"].max()
    assert leverages[["ETH/USDT:USDT", "XRP/USDT:USDT"]].tolist() == [2, 3]


def test_the_pool_trains_on_whole_periods_without_the_members_that_fail(pool):
    user, result = pool

    first, second = (
        {pair.partition("/")[0]: count for pair, count in rows.items()}
        for rows in seen(user, "training")["rows"]
    )

    assert first == dict.fromkeys(["BTC", "DOT", "ETH", "LTC", "SOL", "XRP"], ROWS)
    assert second == dict.fromkeys(["ADA", "BTC", "ETH", "SOL", "XRP"], ROWS)
    assert len(messages(result, "The pool trains without DOGE")) == 1


def test_a_delisted_pair_is_set_aside_and_its_record_has_its_exit(pool):
    user, result = pool

    assert told(result, "LTC") == [("00:45", "Set aside")]
    trades = reinforge.load_run(user.models.name, user.path / "replay", "live").trades
    assert trades.query("pair == 'LTC/USDT:USDT'")["exit_reason"].tolist() == ["sold_on_exchange"]


def test_a_pair_whose_code_fails_keeps_its_trade_for_a_while_and_then_leaves_it(pool, plain):
    for (user, result), coin, minute in (pool, "DOT", "01:00"), (plain, "ADA", "00:40"):
        assert [each for each, _ in fills(user, coin)] == ["00:05", minute]
        assert reasons(result, coin) == ["no_model"]
        assert len([sent for sent, _ in told(result, coin) if sent <= "01:00"]) == 1
    assert "my own bug" in messages(pool[1], "Set aside: DOT")[0][1]


def test_a_missing_feature_is_named_and_a_redenomination_closes_the_trade(plain):
    user, result = plain

    assert "gets no decision on this candle. The feature %-volume is NaN" in result.log
    assert reasons(result, "XRP") == ["force_exit"] and len(fills(user, "XRP")) == 2
    assert "1,000-fold" in messages(result, "Set aside: XRP")[0][1]


def test_forced_orders_stand_until_their_time_is_up_or_the_user_unlocks(pool, plain):
    user, _ = pool

    assert fills(user, "ETH") == [("00:05", 5.0), ("00:30", -2.0), ("00:50", 2.0)]
    assert fills(user, "BTC") == [("00:30", 1.4), ("00:45", -1.4)]
    assert [minute for minute, _ in fills(user, "XRP")] == ["00:05", "00:30", "00:40"]
    assert fills(plain[0], "BTC") == [("00:10", 30.0), ("00:25", -30.0)]
    assert fills(plain[0], "ETH") == [("00:05", 20.0), ("00:55", -20.0), ("01:10", 20.0)]


def test_the_agent_sees_its_share_of_an_unlimited_or_a_custom_stake(pool):
    user, _ = pool

    exposures = decided(user, "ETH").loc[["00:10", "00:35", "00:55"], "exposure"]

    np.testing.assert_allclose(exposures, [0.5, 0.3, 0.5], atol=0.002)
    assert decided(user, "XRP").loc["00:10", "exposure"] == pytest.approx(0.5, abs=0.002)


def test_nothing_downloads_on_the_trading_thread_and_the_alarm_keeps_up(pool):
    user, _ = pool

    assert set((user.path / "replay" / "threads.txt").read_text().split()) == {"False"}
    alarm = json.loads((user.live_models / "records" / "alarm.json").read_text())
    assert f"{date_of(alarm['pairs']['ETH/USDT:USDT']['close']):%R}" == "01:05"


def test_a_reload_during_a_download_goes_through(plain):
    user, result = plain

    assert "Training pooled was stopped" in result.log and "after config reloaded" in result.log
    assert len(seen(user, "training")) == 2 and "01:10" in decided(user, "ETH").index


def test_a_reduction_below_the_least_value_is_not_sent(spot):
    user, _ = spot

    assert fills(user, "BTC") == [("00:05", 8.0), ("00:30", -3.0)]
    cancelled = ledger(user, "order").query("pair == 'BTC/USDT' and status == 'CANCELED'")
    assert cancelled["time"].dt.strftime("%R").tolist() == ["00:30"]


def test_a_refused_exit_is_tried_ever_more_rarely_and_a_halted_markets_not_at_all(spot):
    user, result = spot

    refusals = ledger(user, "refusal")

    assert refusals["time"].dt.strftime("%R").tolist() == ["00:20", "00:25", "00:35"]
    assert set(refusals["pair"]) == {"ETH/USDT"} and len(messages(result, "cannot be placed")) == 1
    assert fills(user, "ETH") == [("00:05", 5.0), ("00:55", -5.0)]
    assert fills(user, "ADA") == [("00:05", 5.0)] and told(result, "ADA") == [
        ("00:20", "Set aside")
    ]


def test_no_trade_is_without_its_stop_for_more_than_a_loop(pool, spot, plain):
    for user, _ in pool, spot, plain:
        seen_there = audit(read_ledger(user.path / "replay"))
        assert seen_there.loops > 12 and not seen_there.unprotected


def test_a_pair_that_has_left_is_not_retrained_and_a_young_one_waits_for_its_period(spot):
    user, result = spot

    trained = [pair for rows in seen(user, "training")["rows"] for pair in rows]

    assert fills(user, "XRP") == [("00:05", 5.0), ("00:30", -5.0)]
    assert [trained.count(f"{coin}/USDT") for coin in ("BTC", "XRP", "SOL")] == [2, 1, 0]
    ((_, message),) = messages(result, "SOL/")
    assert "waits until they cover the 2 days" in message
