"""The simulator against the real `freqtrade backtesting`, trade by trade."""

from copy import deepcopy

import pandas as pd
import pytest

from reinforge.data.generated import PlantedMarket
from tests.support.agreement import assert_simulator_agrees
from tests.support.markets import START, rough_candles
from tests.support.real_trades import stored_run
from tests.support.strategies import BOTH_SIDES

# Rungs that begin on a candle's edge and inside one, and a last that closes whatever the profit.
RISK = {"stoploss": -0.006, "minimal_roi": {"0": 0.008, "15": 0.005, "32": 0.002, "120": -1}}
HISTORY = {"conv_width": 3, "rl_config": {"frame_stacking": 2, "train_cycles": 1}}


@pytest.mark.parametrize(
    ("pairs", "options"),
    [
        (["ETH/USDT", "XRP/USDT"], {"fee": 0.001}),
        (
            ["ETH/USDT:USDT", "XRP/USDT:USDT"],
            {
                "fee": 0,
                # Without a fee, a round ROI can end on half a tick, which the last bit then rounds.
                "minimal_roi": {"0": 0.0080001, "15": 0.0050001, "32": 0.0020001},
                "ignore_roi_if_entry_signal": True,
                "exit_profit_only": True,
                "exit_profit_offset": -0.001,
            },
        ),
    ],
    ids=["spot", "futures with exit options"],
)
def test_trades_agree_across_windows(user_dir, pairs, options):
    user = user_dir(pairs).configure(**deepcopy(RISK), freqai=HISTORY).configure(**options)
    user.configure(freqai={"backtest_period_days": 0.25})
    for seed, (pair, decimals) in enumerate(zip(pairs, (4, 2), strict=True)):
        user.store(pair, rough_candles(seed, decimals))

    user.backtest("20240106-20240108", strategy="Ordinary", model="Restless").succeeded()

    futures = ":" in pairs[0]
    trades, _ = assert_simulator_agrees(user, "Ordinary")
    trades = trades[trades["exit_reason"] != "force_exit"]
    assert set(zip(trades["is_short"], trades["exit_reason"], strict=True)) == {
        (is_short, reason)
        for is_short in {False, futures}
        for reason in ("exit_signal", "stop_loss", "roi")
    }
    crossing = trades["open_date"].dt.floor("6h") < trades["close_date"].dt.floor("6h")
    assert "exit_signal" in set(trades.loc[crossing, "exit_reason"])
    assert (user.predictions(pairs[0])["do_predict"] == 0).any()


def test_trades_agree_on_real_candles(user_dir, real_candles):
    pairs = ["BTC/USDT", "XRP/USDT"]
    user = user_dir(pairs, datadir=real_candles).configure(**RISK, fee=None, freqai=HISTORY)
    del user.config["fee"]
    user.configure(freqai={"backtest_period_days": 4})

    user.backtest("20240301-20240309", model="Restless").succeeded()

    trades, _ = assert_simulator_agrees(user, "ReinforgeStrategy")
    assert set(trades["fee_open"]) == {0.001}
    for _, own in trades.groupby("pair"):
        assert set(own["exit_reason"]) >= {"exit_signal", "stop_loss", "roi"}


def test_a_pair_listed_late_trades_from_when_the_backtester_does(user_dir):
    pairs = ["BTC/USDT", "NEW/USDT"]
    user = user_dir(pairs).configure(freqai=HISTORY)
    user.store(
        "NEW/USDT", PlantedMarket().candles(START + pd.Timedelta(days=4, hours=7), 8 * 288, 5)
    )

    user.backtest("20240109-20240111", strategy="Ordinary", model="Restless").succeeded()

    assert set(assert_simulator_agrees(user, "Ordinary")[0]["pair"]) == set(pairs)


TRAILING = """
from reinforge import ReinforgeStrategyBase
from Ordinary import Ordinary


class Trailing(ReinforgeStrategyBase):
    feature_engineering_standard = Ordinary.feature_engineering_standard
    stoploss = -0.006 * LEVERAGE
    trailing_stop = True
    protections = [{"method": "CooldownPeriod", "stop_duration_candles": 3}]


class Tighter(Trailing):
    trailing_stop_positive = 0.002 * LEVERAGE
    protections = [{"method": "CooldownPeriod", "stop_duration": 12}]


class AfterAnOffset(Tighter):
    trailing_stop_positive_offset = 0.003 * LEVERAGE
    minimal_roi = {"0": 0.008 * LEVERAGE, "20": 0.004 * LEVERAGE}
    protections = []


class OnlyAfterAnOffset(Tighter):
    trailing_stop_positive = 0.001 * LEVERAGE
    trailing_stop_positive_offset = 0.0015 * LEVERAGE
    trailing_only_offset_is_reached = True
    protections = [{"method": "CooldownPeriod", "stop_duration_candles": 1}]


class UntilNoon(OnlyAfterAnOffset):
    protections = [{"method": "CooldownPeriod", "unlock_at": "12:00"}]
"""


def test_trailing_stops_and_cooldowns_agree(user_dir):
    pairs, leverage = ["XRP/USDT:USDT"], 3
    strategies = ["Trailing", "Tighter", "AfterAnOffset", "OnlyAfterAnOffset", "UntilNoon"]
    rl = {"leverage": leverage, "train_cycles": 1}
    user = user_dir(pairs).configure(enable_protections=True)
    user.configure(freqai={"backtest_period_days": 6, "rl_config": rl})
    user.write("strategies/Trailing.py", TRAILING.replace("LEVERAGE", str(leverage)))
    user.write("freqaimodels/Restless.py", BOTH_SIDES)
    user.store(pairs[0], rough_candles(1, decimals=2))
    arguments = ["--timerange", "20240106-20240108", "--strategy-list", *strategies]

    result = user.run("backtesting", *arguments, strategy="Trailing", model="Restless")

    assert "STRATEGY SUMMARY" in result.log, result.log[-5000:]
    assert "Training does not know" not in result.log
    for name in strategies:
        trades, _ = assert_simulator_agrees(user, name)
        trailed = trades[trades["exit_reason"] == "trailing_stop_loss"]
        if name != "UntilNoon":  # which has one trade a day
            assert set(trailed["is_short"]) == {False, True}
            assert (trailed["trade_duration"] == 0).any() and len(trailed) > 10
        locked = stored_run(user, name).candles["refused"] == "a protection or a lock"
        assert locked.any() == (name != "AfterAnOffset")
