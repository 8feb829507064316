import numpy as np
import pytest
from freqtrade.exchange import ROUND_DOWN, ROUND_UP, price_to_precision
from freqtrade.persistence import LocalTrade
from hypothesis import given, settings
from hypothesis import strategies as st

from reinforge.sim.account import BY_ROI, BY_SIGNAL, BY_STOPLOSS
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.prices import round_half_up, round_towards
from reinforge.sim.simulator import Simulator
from tests.support.markets import priced

TICK_SIZE_MODE = 4


def follow(market, actions):
    return Simulator(market, ObservationSpec(1)).follow(np.array(actions))


@pytest.mark.parametrize("fee", [0, 0.005])
@pytest.mark.parametrize("exit_price", [100.0, 103.7])
@pytest.mark.parametrize("is_short", [False, True])
def test_profit_is_what_freqtrades_trade_says(fee, exit_price, is_short):
    market = priced([90, 100, 111, exit_price], fee=fee, can_short=True)
    steps = follow(market, [3, 0, 4] if is_short else [1, 0, 2])

    trade = LocalTrade(
        open_rate=100.0, amount=2.0, fee_open=fee, fee_close=fee, is_short=is_short, leverage=1.0
    )
    expected = trade.calc_profit_ratio(exit_price)
    assert steps["realized_profit"][-1] == pytest.approx(expected, abs=1e-8)
    assert np.expm1(steps["log_return"].sum()) == pytest.approx(expected, abs=1e-8)


def test_impossible_actions_change_nothing():
    steps = follow(priced([100, 99, 98, 97, 96, 95, 94]), [3, 2, 1, 1, 4, 2])

    assert steps["valid"].tolist() == [False, False, True, False, False, True]
    assert steps["next_position"].tolist() == [0, 0, 1, 1, 1, 0]


def test_no_order_is_placed_from_an_unusable_candle_but_the_stoploss_works():
    market = priced([100, 100, 100, (100, 100, 80, 90)], stoploss=-0.1)
    market.candles["usable"][1:] = False

    assert follow(market, [1, 2, 2])["exit_reason"].tolist() == [0, 0, BY_STOPLOSS]


@pytest.mark.parametrize(
    ("action", "reason", "price"), [(2, BY_SIGNAL, 100), (0, BY_STOPLOSS, 95)], ids=str
)
def test_a_signal_comes_before_the_stoploss_and_that_before_roi(action, reason, price):
    market = priced([100, 100, (100, 120, 80, 100)], stoploss=-0.05, minimal_roi={0: 0.05})

    last = follow(market, [1, action])[-1]

    assert (last["exit_reason"], last["exit_price"]) == (reason, price)


def test_without_exit_signals_only_roi_closes():
    market = priced([100, 100, 101, 110], use_exit_signal=False, minimal_roi={0: 0.05})

    assert follow(market, [1, 2, 2])["exit_reason"].tolist() == [0, 0, BY_ROI]


def test_stepping_past_the_last_candle_is_refused():
    with pytest.raises(RuntimeError, match="no more candles"):
        follow(priced([100, 100]), [0, 0])


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    cents=st.integers(100, 10**7),
    factor=st.sampled_from([1, 0.99, 0.95, 1.005, 1.05, 1.1]),
    tick=st.sampled_from([1e-8, 1e-4, 0.01, 0.05, 0.1, 1.0, 10.0]),
)
def test_rounding_is_freqtrades(cents, factor, tick):
    price = cents / 100 * factor
    for direction, mode in (1, ROUND_UP), (-1, ROUND_DOWN):
        expected = price_to_precision(price, tick, TICK_SIZE_MODE, rounding_mode=mode)
        assert round_towards(price, tick, direction) == expected
    assert round_half_up(price, tick) == price_to_precision(price, tick, TICK_SIZE_MODE)
