"""From a strategy's signals to slices, with TWAP at work, so that each can be told by hand."""

import numpy as np
import pandas as pd
import pytest

from reinforge import Dataset, Position
from reinforge.config import load_settings
from reinforge.execution.open_orders import OpenOrders
from reinforge.execution.schedule import next_exposure
from reinforge.trading.accounts import ExecutedAccount
from tests.support.markets import START

_SIGNALS = {"L": "enter_long", "l": "exit_long", "S": "enter_short", "s": "exit_short"}


def pair(script, lows=(), volumes=None, **rl):
    """`script` has each candle's signals. The price is 100, but for the `lows`, which stop out."""
    rows = script.split()
    frame = pd.DataFrame(
        {"date": pd.date_range(START, periods=len(rows) + 1, freq="5min"), "%-x": 0.0}
        | dict.fromkeys(("open", "high", "low", "close"), 100.0)
        | {name: [letter in row for row in [*rows, ""]] for letter, name in _SIGNALS.items()}
    ).assign(volume=volumes)
    frame.loc[list(lows), "low"] = 50.0
    data = Dataset.from_frames({"A/B": frame}, 0, can_short=True, stoploss=-0.1, stake_amount=100)
    rl = {"action_space": "execution", "execution_candles": 4, **rl}
    return data._pairs_under(load_settings({"rl_config": rl}))[0]


def exposures(data):
    account = ExecutedAccount(data, 0)
    account.advance_to(len(data.frame) - 1)
    return (100 * account.steps["exposure"]).round(9).tolist()


@pytest.mark.parametrize(
    ("script", "percent"),
    [
        ("L . . . . l . . . .", [25, 50, 75, 100, 100, 75, 50, 25, 0, 0]),
        ("S S S S S s s s s s", [-25, -50, -75, -100, -100, -75, -50, -25, 0, 0]),
        ("L . l . . . .", [25, 50, 37.5, 25, 12.5, 0, 0]),
        ("L . S . . L", [25, 50, 50, 50, 50, 50]),
        ("L . . . l . L . . . .", [25, 50, 75, 100, 75, 50, 62.5, 75, 87.5, 100, 100]),
        ("L . . . lS . . . . .", [25, 50, 75, 100, 75, 50, 25, 0, -25, -50]),
        ("L . . . lS . s . . .", [25, 50, 75, 100, 75, 50, 25, 0, 0, 0]),
        ("Ll LS L Ll", [0, 0, 25, 50]),
    ],
    ids=[
        "in and out",
        "lasting signals",
        "an exit ends an entry",
        "the other entry ends an entry",
        "an entry ends an exit",
        "a reversal closes first",
        "a reversal is called off",
        "signals that collide",
    ],
)
def test_signals_say_what_to_hold(script, percent):
    assert percent == exposures(pair(script))


def test_a_stop_is_not_delayed_and_ends_the_order():
    assert exposures(pair("L . . . L . l . .", lows=[2, 8])) == [25, 0, 0, 0, 25, 50, 37.5, 0, 0]


def test_a_trade_begins_with_the_least_order_and_leaves_no_smaller_rest():
    data = pair("L . . . . . . .", execution_candles=8, dead_band=0.3 / 1.1)

    assert exposures(data) == [30, 30, 30, 60, 60, 60, 100, 100]


def test_only_the_deadline_passes_the_cap():
    data = pair("L . . . .", volumes=[1, 0, 2, 1, 1, 1], max_volume_share=0.1)

    assert exposures(data) == [10, 10, 30, 100, 100]


def restarted(root, data, held):
    """Return a new bot's slice on the last of `held`: the exposures of a trade from row 1 on."""

    def positions(row):
        return Position(1, held[row], row, 0.0) if held[row] else Position()

    row, data = len(held) - 1, data.take(slice(len(held)))
    order = OpenOrders(root).follow(data, positions)
    return next_exposure(order, data, row, positions(row), None)


def test_a_restart_carries_on_though_the_signal_has_gone(tmp_path):
    held = [0, 0.25, 0.5, 0.75, 1, 1]
    assert restarted(tmp_path, pair("L . . . . l"), held) == 0.75

    silent = pair(". " * 12)

    assert restarted(tmp_path, silent, held) == 0.75  # within the same candle
    assert restarted(tmp_path, silent, [*held, 0.75]) == pytest.approx(0.5)
    assert restarted(tmp_path, silent, [*held, *[0.75] * 6]) == 0  # after the deadline


def test_a_signal_during_a_stop_ends_the_order(tmp_path):
    data = pair("L . l . . .")
    assert restarted(tmp_path, data, [0, 0.25]) == 0.5

    assert restarted(tmp_path, data, [0, 0.25, 0.5, 0.5, 0.5]) == 0.25


def test_neither_a_forced_sale_nor_an_old_trade_is_topped_up(tmp_path):
    data = pair("L " * 12)

    assert restarted(tmp_path / "sold", data, [0, 0.25, 0.5, 0.2]) == 0.2
    assert restarted(tmp_path / "old", data, np.r_[0, [0.5] * 10]) == 0.5
