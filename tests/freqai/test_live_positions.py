from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from freqtrade.enums import TradingMode
from freqtrade.persistence import Order, Trade, init_db

from reinforge.freqai.trades import RealPositions, holdings
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from tests.support.markets import START, priced


@pytest.mark.parametrize("is_still_filling", [False, True])
def test_a_levered_trade_is_seen_as_in_training(tmp_path, is_still_filling):
    market = priced([100, 100, 100, 100.5, 101], first_row=2, fee=0.001, leverage=5)
    layout = ObservationSpec(n_features=1, frames=3, volatility=0.002)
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
    dates = pd.date_range(START, periods=5, freq="5min")
    frame = pd.DataFrame({"date": dates, "close": market.candles["close"]})
    RealPositions(holdings("A/B:B", START), frame, market.rules, stake=20).restore(live, 4)

    assert live.batch.histories[0, -1, 0] > 0
    np.testing.assert_array_equal(live.batch.histories, training.batch.histories)
