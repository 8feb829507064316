"""The backtest loop's shortcuts change nothing that freqtrade exports, and nothing in the run."""

import re

import numpy as np
import pandas as pd
import pytest

from reinforge.offline.datadir import store_candles
from tests.support.markets import rough_candles
from tests.support.real_trades import exported, stored_run
from tests.support.strategies import BOTH_SIDES

# Each strategy has a twin, "Slow...", which runs without the shortcuts.
STRATEGIES = """
import numpy as np
from freqtrade.strategy import IStrategy

import tests.support.portfolios
from reinforge import ReinforgeStrategyBase
from reinforge.freqai.backtest import quiet
from reinforge.freqai.backtest.simulated import SimulatedPositions

REAL = vars(quiet).setdefault("real", (SimulatedPositions.is_same, IStrategy.should_exit))


class Plain(ReinforgeStrategyBase):
    stoploss, slots, rl = -0.04, 2, {}

    def __init__(self, config):
        config["freqai"]["rl_config"] |= self.rl
        config["max_open_trades"] = self.slots
        super().__init__(config)

    def bot_start(self):
        name = type(self).__name__

        def should_exit(*args, **kwargs):
            print("VALUED", name)
            return REAL[1](*args, **kwargs)

        should_exit.__qualname__ = "IStrategy.should_exit"
        IStrategy.should_exit = should_exit
        quiet.is_tested_version = lambda: "Slow" not in name
        SimulatedPositions.is_same = (lambda *_: False) if "Slow" in name else REAL[0]

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-volume"] = np.log(dataframe["volume"].where(dataframe["volume"] > 0))
        dataframe["%-change"] = dataframe["close"].pct_change(12)
        return super().feature_engineering_standard(dataframe, metadata)


class Trailing(Plain):
    trailing_stop, trailing_stop_positive, trailing_stop_positive_offset = True, 0.01, 0.02
    minimal_roi = {"0": 0.03, "12": 0.01, "60": -1}
    slots = 1
    rl = {"frame_stacking": 3}


class Liquidated(Plain):
    stoploss, exit_profit_only = -5.0, True
    trailing_stop = trailing_only_offset_is_reached = True
    trailing_stop_positive, trailing_stop_positive_offset = 0.1, 0.3
    rl = {"leverage": 20}


class Limited(Plain):
    # It is sized. Many of its orders rest, and are cancelled between two hours.
    rl = {"action_space": "target", "dead_band": 0.3}
    order_types = Plain.order_types | {"entry": "limit", "exit": "limit"}

    def __init__(self, config):
        config |= {"order_types": self.order_types, "unfilledtimeout": {"entry": 10, "exit": 10}}
        super().__init__(config)

    def custom_entry_price(self, proposed_rate, side, **kwargs):
        return proposed_rate * (0.999 if side == "long" else 1.001)


class Book(Plain):
    rl = {"model_type": "Momentum", "portfolio": True, "leverage": 1}
"""
REASONS = {
    "Trailing": {"trailing_stop_loss", "roi"},
    "Liquidated": {"liquidation", "trailing_stop_loss"},
    "Limited": {"exit_signal", "stop_loss"},
    "Book": set(),
}
MODEL = BOTH_SIDES.replace(
    '        weights["action_net.bias"][:] = 0\n',
    '        weights["action_net.bias"][:] = 0\n'
    "        if agent.sized:\n"
    "            return replace(agent, policy=replace(agent.policy, weights=weights))\n",
).replace("class Restless", "class Swayed")
MODEL += """

class Restless(Reinforge):
    def __new__(cls, config):
        is_book = config["freqai"]["rl_config"].get("portfolio")
        return (Reinforge if is_book else Swayed)(config=config)
"""


@pytest.mark.parametrize(
    ("names", "extra"),
    [(list(REASONS), []), (["Trailing"], ["--timeframe-detail", "1m"])],
    ids=["futures", "spot in detail"],
)
def test_shortcuts_change_no_trade(user_dir, names, extra):
    pairs = [f"{coin}/USDT" + ":USDT" * (not extra) for coin in ("ETH", "XRP")]
    user = user_dir(pairs).configure(dry_run_wallet=1e5, stake_amount="unlimited")
    rl = {"train_cycles": 1, "leverage": 1 if extra else 5}
    user.configure(freqai={"train_period_days": 2, "rl_config": rl})
    twins = "".join(f"\n\nclass Slow{name}({name}):\n    pass\n" for name in names)
    user.write("strategies/Rules.py", STRATEGIES + twins)
    user.write("freqaimodels/Restless.py", MODEL)
    for seed, pair in enumerate(pairs):
        candles = rough_candles(seed, decimals=3, jump=0.025)
        is_due = candles["date"].dt.strftime("%H%M").astype(int) % 300 == 0
        rates = np.random.default_rng(seed).normal(0, 1e-3, len(candles))
        user.store(pair, candles.assign(funding_rate=rates * is_due))
        if extra:
            minutes = candles.set_index("date").resample("1min").ffill().reset_index()
            store_candles(user.datadir, pair, "1m", minutes)
    every = [prefix + name for name in names for prefix in ("", "Slow")]
    arguments = ["--timerange", "20240106-20240107", *extra, "--strategy-list", *every]

    result = user.run("backtesting", *arguments, strategy="Plain", model="Restless")

    assert "STRATEGY SUMMARY" in result.log, result.log[-5000:]
    valued = pd.Series(re.findall(r"VALUED (\w+)", result.log)).value_counts()
    for name in names:
        (trades, stats), (expected, slow_stats) = (exported(user, x + name) for x in ("", "Slow"))
        pd.testing.assert_frame_equal(trades, expected, check_exact=True)
        assert stats["final_balance"] == slow_stats["final_balance"]
        runs = [stored_run(user, prefix + name).candles for prefix in ("", "Slow")]
        pd.testing.assert_frame_equal(*runs)
        assert valued[name] < valued[f"Slow{name}"] and len(trades) > 5
        if not extra:
            assert set(trades["exit_reason"]) >= REASONS[name] and trades["funding_fees"].any()
