from datetime import timedelta

import numpy as np
import pytest
from freqtrade.enums import TradingMode
from freqtrade.persistence import Order, Trade, init_db

from reinforge.freqai.strategy.trades import trades_since
from reinforge.records.trades import position_at
from reinforge.sim.batch import show_position
from reinforge.sim.market import make_rules
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from tests.support.markets import START, priced


@pytest.mark.parametrize("is_still_filling", [False, True])
def test_a_levered_trade_is_seen_as_in_training(tmp_path, is_still_filling):
    market = priced(
        [100, 100, 100, 100.5, 101], first_row=2, volatility=0.002, fee=0.001, leverage=5
    )
    layout = ObservationSpec(n_features=1, frames=3)
    training = Simulator(market.between(2, 5), layout)
    training.follow(np.array([1, 0]))

    init_db(f"sqlite:///{tmp_path / 'trades.sqlite'}")
    filled = START.to_pydatetime() + timedelta(minutes=15, seconds=4)
    fill = {"ft_pair": "A/B:B", "ft_amount": 1, "ft_price": 100.5, "filled": 1, "status": "closed"}
    fill["average"] = 100.5
    order = Order(
        order_id="1",
        ft_order_side="buy",
        ft_is_open=is_still_filling,
        order_filled_date=filled,
        **fill,
    )
    terms = {"fee_open": 0.001, "fee_close": 0.001, "stake_amount": 20, "amount": 1, "leverage": 5}
    trade = Trade(
        pair="A/B:B",
        exchange="binance",
        open_rate=100.5,
        open_date=filled,
        orders=[order],
        trading_mode=TradingMode.FUTURES,
        **terms,
    )
    Trade.session.add(trade)
    Trade.commit()
    live = Simulator(market, layout)
    trades = trades_since("A/B:B", START)
    for row in range(2, 5):
        close, price = START.timestamp() + 300 * (row + 1), market.candles["close"][row]
        show_position(live.batch, row, *position_at(trades, close, price, market.rules, stake=20))

    assert live.batch.histories[0, -1, 0] > 0
    np.testing.assert_array_equal(live.batch.histories, training.batch.histories)


def test_a_limit_order_that_fills_bit_by_bit_keeps_the_age_of_its_first_fill(tmp_path):
    init_db(f"sqlite:///{tmp_path / 'trades.sqlite'}")
    placed = START.to_pydatetime()
    sizes = {"ft_amount": 2, "ft_price": 100, "average": 100, "filled": 0}
    order = Order(order_id="1", ft_order_side="buy", ft_pair="A/B", order_type="limit", **sizes)
    order.ft_is_open, order.order_date = True, placed
    terms = {"fee_open": 0, "fee_close": 0, "stake_amount": 200, "amount": 0, "open_rate": 100}
    Trade.session.add(
        Trade(pair="A/B", exchange="binance", open_date=placed, orders=[order], **terms)
    )
    Trade.commit()

    def age(minutes):
        moment = START.timestamp() + 60 * minutes
        return position_at(trades_since("A/B", START), moment, 100, make_rules(fee=0), 200).age

    assert age(5) == 0
    order.filled = 1
    assert age(10) == 2
    order.filled, order.ft_is_open = 2, False
    order.order_filled_date = placed + timedelta(minutes=14)
    assert age(15) == 3
