"""The simulator against the real `freqtrade backtesting`, trade by trade."""

import pandas as pd
import pytest

from reinforge.data.generated import PlantedMarket
from reinforge.sim.market import make_rules
from tests.support.agreement import assert_same_trades
from tests.support.markets import START, rough_candles

# Rungs that begin on a candle's edge and inside one, and a last that closes whatever the profit.
RISK = {"stoploss": -0.006, "minimal_roi": {"0": 0.008, "15": 0.005, "32": 0.002, "120": -1}}
HISTORY = {"conv_width": 3, "rl_config": {"frame_stacking": 2, "train_cycles": 1}}


@pytest.mark.parametrize(
    ("pairs", "options"),
    [
        (["ETH/USDT", "XRP/USDT"], {"fee": 0.001}),
        (["ETH/USDT:USDT", "XRP/USDT:USDT"], {"fee": 0.0004}),
        (
            ["ETH/USDT:USDT", "XRP/USDT:USDT"],
            {
                "fee": 0,
                "ignore_roi_if_entry_signal": True,
                "exit_profit_only": True,
                "exit_profit_offset": -0.001,
            },
        ),
    ],
    ids=["spot", "futures", "exit options"],
)
def test_trades_agree_across_windows(user_dir, pairs, options):
    user = user_dir(pairs).configure(**RISK, **options, freqai=HISTORY)
    user.configure(freqai={"backtest_period_days": 0.125})
    for seed, (pair, decimals) in enumerate(zip(pairs, (4, 2), strict=True)):
        user.store(pair, rough_candles(seed, decimals))

    result = user.backtest("20240106-20240112", strategy="Ordinary", model="Restless").succeeded()

    futures = ":" in pairs[0]
    rules = make_rules(**RISK, **options, can_short=futures)
    trades = pd.concat([assert_same_trades(result, user, pair, rules) for pair in pairs])
    assert set(zip(trades["is_short"], trades["exit_reason"], strict=True)) == {
        (is_short, reason)
        for is_short in {False, futures}
        for reason in ("exit_signal", "stop_loss", "roi")
    }
    crossing = trades["open_date"].dt.floor("3h") < trades["close_date"].dt.floor("3h")
    assert "exit_signal" in set(trades.loc[crossing, "exit_reason"])
    assert (user.predictions(pairs[0])["do_predict"] == 0).any()


def test_trades_agree_on_real_candles(user_dir, real_candles):
    pairs = ["BTC/USDT", "XRP/USDT"]
    user = user_dir(pairs, datadir=real_candles).configure(**RISK, fee=None, freqai=HISTORY)
    del user.config["fee"]
    user.configure(freqai={"backtest_period_days": 4})

    result = user.backtest("20240301-20240325", model="Restless").succeeded()

    for pair in pairs:
        trades = assert_same_trades(result, user, pair, make_rules(**RISK, fee=0.001))
        assert set(trades["exit_reason"]) == {"exit_signal", "stop_loss", "roi"}


def test_a_pair_listed_late_trades_from_when_the_backtester_does(user_dir):
    pairs = ["BTC/USDT", "NEW/USDT"]
    user = user_dir(pairs).configure(freqai=HISTORY)
    user.store(
        "NEW/USDT", PlantedMarket().candles(START + pd.Timedelta(days=4, hours=7), 8 * 288, 5)
    )

    result = user.backtest("20240106-20240112", strategy="Ordinary", model="Restless").succeeded()

    rules = make_rules(fee=0.0005, stoploss=-0.5)
    assert len(assert_same_trades(result, user, "NEW/USDT", rules)) > 0
