"""Sized positions whose stake is unlimited, or comes from the user's `custom_stake_amount`."""

import numpy as np
import pandas as pd

import reinforge
from tests.support import models
from tests.support.live import DAY
from tests.support.markets import EASY, START
from tests.support.timetable import USER, fills, timetabled

WALLET = 100_000

HALVING = """
from ReinforgeStrategy import ReinforgeStrategy


class Halving(ReinforgeStrategy):
    def custom_stake_amount(self, pair, current_time, current_rate, proposed_stake, **kwargs):
        return proposed_stake / (2 if current_time.hour % 2 else 4)
"""
# It wants BTC and ETH from 00:10 on, and never XRP.
WORKED = """
from reinforge import ReinforgeStrategyBase


class Worked(ReinforgeStrategyBase):
    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-minute"] = dataframe["date"].dt.minute
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)

    def custom_stake_amount(self, proposed_stake, **kwargs):
        return 0.6 * proposed_stake

    def populate_entry_trend(self, df, metadata):
        is_wanted = (df["date"] >= "2024-01-06 00:05") & (metadata["pair"] != "XRP/USDT")
        return df.assign(enter_long=is_wanted.astype(int))

    def populate_exit_trend(self, df, metadata):
        return df.assign(exit_long=int(metadata["pair"] == "XRP/USDT"))
"""


def unlimited(user, slots):
    user.configure(stake_amount="unlimited", tradable_balance_ratio=1, max_open_trades=slots)
    return user.configure(dry_run_wallet=WALLET)


def test_a_backtests_exposures_are_shares_of_each_trades_own_stake(user_dir):
    user = unlimited(user_dir(), slots=1)
    user.write("strategies/Halving.py", HALVING)
    user.write("freqaimodels/Sizing.py", models.SIZING)
    rl = {"action_space": "target", "train_cycles": 1, "frame_stacking": 2}
    user.configure(freqai={"rl_config": rl})

    trades = user.backtest(DAY, strategy="Halving", model="Sizing").succeeded().trades

    # The simulator knows no wallet, so the agent acts alike only if it is shown the same shares.
    simulated = user.predictions("BTC/USDT").set_index("date")["&-action"].shift()
    wallets = WALLET + trades["profit_abs"].cumsum().shift(fill_value=0)
    shares = {}
    for trade, wallet in zip(trades.itertuples(), wallets, strict=True):
        amount = cost = 0
        for order in trade.orders[:-1]:
            change = order["amount"] * (1 if order["ft_is_entry"] else -1)
            cost += change * (order["safe_price"] if change > 0 else cost / amount)
            amount += change
            date = pd.Timestamp(order["order_filled_timestamp"], unit="ms", tz="UTC")
            shares[date] = cost / wallet * (2 if trade.open_date.hour % 2 else 4)
    assert len(shares) > 1.5 * len(trades) > 15
    np.testing.assert_allclose(list(shares.values()), simulated[list(shares)], atol=1e-4)


def test_worked_orders_fill_their_own_stake_and_leave_forced_orders_alone(user_dir):
    user = unlimited(user_dir(["BTC/USDT", "ETH/USDT", "XRP/USDT"]), slots=10)
    for seed, pair in enumerate(user.pairs):
        prices = dict.fromkeys(["open", "high", "low", "close"], 100.0)
        user.store(pair, EASY.candles(START, 7 * 288, seed).assign(**prices))
    by_hand = [("exit", "BTC/USDT", 0.5), ("exit", "ETH/USDT", 1), ("enter", "XRP/USDT", 1000)]
    timetabled(user, {}, {"00:26": by_hand}).write("strategies/Worked.py", WORKED + USER)
    rl = {"action_space": "execution", "execution_candles": 3, "pool_pairs": True}
    user.configure(fee=0, freqai={"rl_config": rl})

    trades = user.backtest(DAY, strategy="Worked").succeeded().trades
    user.configure(freqai={"rl_config": {"freeze_model": True}})
    user.replay("20240106-20240106T0042", strategy="Worked").succeeded()

    for orders in trades["orders"]:
        np.testing.assert_allclose([each["cost"] for each in orders], [2000] * 3 + [6000])
    for run in (user.path,), (user.path / "replay", "live"):
        values = reinforge.load_run(user.models.name, *run).orders["value"]
        np.testing.assert_allclose(values[:2], 6000, rtol=1e-3)
    bought = [("00:10", 2.0), ("00:15", 2.0), ("00:20", 2.0)]
    assert fills(user, "BTC") == [*bought, ("00:26", -3.0)]
    assert fills(user, "ETH") == [*bought, ("00:26", -6.0), ("00:40", 2.0)]
    assert fills(user, "XRP") == [("00:26", 0.6), ("00:40", -0.6)]
