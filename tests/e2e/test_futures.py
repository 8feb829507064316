"""Leverage, funding, liquidation and partial positions, against the real backtester and bot."""

import numpy as np
import pandas as pd
import pytest
from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType

from tests.support import models
from tests.support.agreement import assert_simulator_agrees
from tests.support.live import DAY, LIKE_A_BACKTEST, TWO_LOOPS, promote_and_freeze
from tests.support.markets import START, rough_candles
from tests.support.strategies import ordinary

PAIR = "ETH/USDT:USDT"
ROI = {"0": 0.25, "240": 0.05}


def with_funding(user, pair=PAIR, seed=0, jump=0.01):
    candles = rough_candles(seed, decimals=3, jump=jump)
    user.store(pair, candles)
    dates = pd.date_range(START, periods=12 * 24, freq="h")
    rates = pd.DataFrame(
        {"date": dates, "funding_rate": np.random.default_rng(seed).normal(0, 5e-4, len(dates))}
    )
    get_datahandler(user.datadir, "feather").ohlcv_store(pair, "1h", rates, CandleType.FUNDING_RATE)
    return user


@pytest.mark.parametrize(("leverage", "stoploss"), [(1, -0.01), (10, -3)])
def test_levered_trades_agree(user_dir, leverage, stoploss):
    pairs = [PAIR, "XRP/USDT:USDT"]
    user = user_dir(pairs).configure(
        stoploss=stoploss, minimal_roi=ROI if leverage > 1 else {"0": 0.02}
    )
    user.configure(freqai={"rl_config": {"leverage": leverage, "train_cycles": 1}})
    user.configure(freqai={"backtest_period_days": 3})
    for seed, pair in enumerate(pairs):
        with_funding(user, pair, seed, jump=0.07 if leverage == 10 else 0.01)

    result = user.backtest("20240106-20240112", model="Restless").succeeded()

    assert_simulator_agrees(user, "ReinforgeStrategy")
    trades = result.trades
    forced = "liquidation" if leverage == 10 else "stop_loss"
    for reason in forced, "roi", "exit_signal":
        assert set(trades.loc[trades["exit_reason"] == reason, "is_short"]) == {False, True}
    assert set(trades["leverage"]) == {leverage} and trades["funding_fees"].abs().max() > 5
    assert "does not know about" not in result.log and "agent trains at" not in result.log


def test_levered_trades_agree_on_real_candles(user_dir, real_candles):
    pairs = [PAIR, "XRP/USDT:USDT"]
    user = user_dir(pairs, timeframe="1h", datadir=real_candles).configure(stoploss=-0.05)
    periods = {"train_period_days": 20, "backtest_period_days": 30}
    user.configure(freqai={"rl_config": {"leverage": 3, "train_cycles": 1}, **periods})

    result = user.backtest("20210401-20210601", model="Restless").succeeded()

    assert_simulator_agrees(user, "ReinforgeStrategy")
    assert "stop_loss" in set(result.trades["exit_reason"])


def sizing(user, **rl):
    user.write("freqaimodels/Sizing.py", models.SIZING)
    rl = {"action_space": "target", "train_cycles": 1, "frame_stacking": 2, **rl}
    return user.configure(freqai={"rl_config": rl})


def backtest_orders(trades):
    return [
        (
            pd.Timestamp(order["order_filled_timestamp"], unit="ms", tz="UTC"),
            order["ft_order_side"],
            order["amount"],
        )
        for orders in trades["orders"]
        for order in orders
    ]


@pytest.mark.parametrize(("pair", "leverage"), [("ETH/USDT", 1), (PAIR, 3)])
def test_each_order_of_a_sized_position_agrees(user_dir, pair, leverage):
    user = sizing(user_dir([pair]), leverage=leverage)
    user.configure(stoploss=-0.008 * leverage, minimal_roi={"0": 0.012 * leverage})
    with_funding(user) if pair == PAIR else user.store(pair, rough_candles(0, decimals=3))

    user.backtest("20240106-20240112", model="Sizing").succeeded()

    real, run = assert_simulator_agrees(user, "ReinforgeStrategy", ratios=False)
    ours = run.candles[pair].set_index("date")
    held = []
    for trade in real.itertuples():
        amount = 0
        for order in trade.orders[:-1]:
            amount += order["amount"] * (1 if order["ft_is_entry"] else -1)
            date = pd.Timestamp(order["order_filled_timestamp"], unit="ms", tz="UTC")
            held.append(
                (date, amount * order["safe_price"] / 10_000 * (-1 if trade.is_short else 1))
            )
    dates, values = zip(*held, strict=True)
    np.testing.assert_allclose(ours.loc[list(dates), "held"], values, atol=1e-6)
    amounts = ours["held"] / ours["open"]
    resized = (amounts != 0) & ((amounts.diff().abs() > 1e-9) | (ours["entered"] != 0))
    assert resized.sum() == len(held) > 1.5 * len(real)
    assert {"roi", "stop_loss", "trailing_stop_loss", "exit_signal"} <= set(real["exit_reason"])


def test_a_replayed_dry_run_gives_the_backtests_orders(user_dir):
    user = sizing(user_dir([PAIR]), model_type="ES", leverage=2, net_arch=[16])
    trades = user.backtest("20240106T0000-20240106T0300", model="Sizing").succeeded().trades
    end = pd.Timestamp("2024-01-06 02:00", tz="UTC")
    expected = [order for order in backtest_orders(trades) if order[0] < end]
    promote_and_freeze(user)

    names = {"strategy": "ReinforgeStrategy", "model": "Sizing"}
    user.replay("20240106T0005-20240106T0200", LIKE_A_BACKTEST, TWO_LOOPS, **names).succeeded()

    orders = user.live_table("orders", "order_filled_date")
    live = zip(orders["order_filled_date"].dt.floor("5min"), orders["ft_order_side"], strict=True)
    assert list(live) == [order[:2] for order in expected] and len(expected) > 10
    np.testing.assert_allclose(orders["filled"], [order[2] for order in expected], rtol=1e-4)


def test_a_strategy_that_cannot_size_or_has_another_leverage_is_told(user_dir):
    user = user_dir([PAIR])
    levered = ordinary(can_short=True) + "\n    def leverage(self, **kwargs):\n        return 5\n"
    user.write("strategies/Ordinary.py", levered)
    handler = get_datahandler(user.datadir, "feather")
    late = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-06 08:00", periods=9, freq="8h", tz="UTC"),
            "funding_rate": 0.0,
        }
    )
    handler.ohlcv_store(PAIR, "1h", late, CandleType.FUNDING_RATE)

    result = user.backtest(DAY, strategy="Ordinary")

    assert "the strategy trades long at leverage 5, and the agent trains at 1" in result.log
    assert result.status == 2 and "freqtrade download-data --trading-mode futures" in result.log

    result = sizing(user).backtest(DAY, strategy="Ordinary")

    assert result.status == 2 and "ReinforgeStrategyBase's adjust_trade_position" in result.log
