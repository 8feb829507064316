"""`reinforge replay` itself: where it starts, how it goes on, and its exchange's account."""

import pytest

from reinforge.cli.main import main
from tests.support.live import DAY, ledger, promote_and_freeze
from tests.support.strategies import BOTH_SIDES, ordinary

KILLED_ONCE = """
    def bot_loop_start(self, current_time, **kwargs):
        flag = self.config["user_data_dir"] / "killed"
        if self.dp.runmode.value == "live" and current_time.minute == 42 and not flag.exists():
            flag.touch()
            __import__("signal").raise_signal(9)
"""
KILLED_WHILE_BOOKING_A_STOP = """
    def bot_start(self, **kwargs):
        from freqtrade.persistence import Trade

        flag, close = self.config["user_data_dir"] / "killed", Trade.close

        def killed(trade, *args, **kwargs):
            if trade.exit_reason == "stoploss_on_exchange" and not flag.exists():
                flag.touch()
                Trade.commit()  # as when the order's fee has been stored
                __import__("signal").raise_signal(9)
            close(trade, *args, **kwargs)

        Trade.close = killed
"""


def test_a_killed_replay_goes_on_and_makes_the_trades_of_the_backtest(user_dir, capsys):
    user = user_dir(["BTC/USDT", "ETH/USDT"]).configure(stoploss=-0.5)
    user.configure(freqai={"rl_config": {"train_cycles": 1}})
    user.write("strategies/Ordinary.py", ordinary() + KILLED_ONCE)
    expected = user.backtest(DAY, strategy="Ordinary", model="Restless").succeeded().trades
    expected = expected[expected["open_date"] < "2024-01-06 01:30"]
    promote_and_freeze(user)
    period = "20240106-20240106T0130"

    assert user.replay(period, "--loops", 2, model="Restless").status == -9
    trades = user.replay(period, "--loops", 2, model="Restless").succeeded().trades

    def entries(table):
        return sorted(zip(table["open_date"].dt.floor("5min"), table["pair"], strict=True))

    assert entries(trades) == entries(expected) and len(trades) > 2
    loops = ledger(user, "loop")["time"]
    assert f"{loops[0]:%R}" == "00:05"
    assert loops.is_monotonic_increasing and loops.diff().max().total_seconds() < 300
    again = ["replay", "--timerange", period, "--keep", user.path / "replay"]
    for extra, message in ([], "has reached 2024-01-06 01:30"), (["--lenient"], "Leave out"):
        assert main(user.reinforge(*again, *extra)) == 2 and message in capsys.readouterr().err


def test_on_a_bad_day_freqtrades_books_agree_with_the_exchanges(user_dir):
    user = user_dir(["BTC/USDT:USDT", "SOL/USDT:USDT"])
    user.configure(stoploss=-0.004, order_types={"stoploss_on_exchange": True})
    user.configure(freqai={"rl_config": {"train_cycles": 1}})
    user.write("freqaimodels/Restless.py", BOTH_SIDES)
    user.write("strategies/Ordinary.py", ordinary(can_short=True) + KILLED_WHILE_BOOKING_A_STOP)
    bad_day = "20240106-20240106T0200", "--fault-seed", 3

    assert user.replay(*bad_day, model="Restless").status == -9
    result = user.replay(*bad_day, model="Restless").succeeded()

    assert ledger(user, "fault")["kind"].nunique() > 5
    assert "stoploss_on_exchange" in set(result.trades["exit_reason"])
    assert (result.trades["exit_reason"] == "sold_on_exchange").sum() == len(
        ledger(user, "settlement")
    )
    fills = ledger(user, "fill")
    fills["cash"] = -fills["side"] * fills["amount"] * fills["price"] - fills["fee"]
    for pair, own in fills.groupby("pair"):
        is_flat = (own["side"] * own["amount"]).cumsum().abs() < 1e-8
        closed = result.trades.query("pair == @pair and is_open == 0")
        assert len(closed) == is_flat.sum() > 0, pair
        assert closed["close_profit_abs"].sum() == pytest.approx(
            own["cash"].cumsum()[is_flat].iloc[-1], abs=0.01
        )
