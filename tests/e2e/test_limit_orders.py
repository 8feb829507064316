"""The report of a backtest whose limit orders rest, against freqtrade's own balance."""

import numpy as np
import pytest

from reinforge.cli.main import main
from tests.support.real_trades import exported, stored_run

PATIENT = """
from Ordinary import Ordinary


class Patient(Ordinary):
    position_adjustment_enable = True

    def custom_entry_price(self, proposed_rate, **kwargs):
        return proposed_rate * 0.997

    def adjust_trade_position(self, trade, **kwargs):
        return 5000 if trade.nr_of_successful_entries == 1 and not trade.has_open_orders else None
"""


def test_the_report_has_freqtrades_balance_and_the_figure_after_slippage(user_dir, capsys):
    user = user_dir().configure(
        dry_run_wallet=50_000,
        order_types={"entry": "limit"},
        unfilledtimeout={"entry": 30, "exit": 30},
        freqai={"rl_config": {"slippage": 0.0005, "train_cycles": 1}, "backtest_period_days": 3},
    )
    user.write("strategies/Patient.py", PATIENT)

    user.backtest("20240106-20240109", strategy="Patient", model="Restless").succeeded()

    (real, stats), run = exported(user, "Patient"), stored_run(user, "Patient")
    fills = [
        order for orders in real["orders"] for order in orders if order["order_filled_timestamp"]
    ]
    assert len(fills) > 2.2 * len(real) > 40
    gained = stats["final_balance"] - 50_000
    slippage = 0.0005 * sum(order["amount"] * order["safe_price"] for order in fills)
    assert 50_000 * run.total_return == pytest.approx(gained, abs=0.005)
    assert 50_000 * run.return_after_slippage == pytest.approx(gained - slippage, abs=0.005)
    np.testing.assert_allclose(run.trades["open_rate"], real["open_rate"], atol=1e-4)

    assert main(user.reinforge("report")) == 0
    after = f"{(gained - slippage) / 50_000:+.2%}"
    said = " ".join(capsys.readouterr().out.split())
    assert f"{gained / 50_000:+.2%} after fees" in said and f"{after} after slippage" in said
    assert f'id="after-slippage">{after}<' in (user.models / "report.html").read_text("utf-8")
