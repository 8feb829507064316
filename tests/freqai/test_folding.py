"""A folded trade against a twin that freqtrade adds up from all its orders."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from ccxt import TICK_SIZE
from freqtrade.enums import TradingMode
from freqtrade.persistence import LocalTrade, Order

from reinforge.freqai.backtest.folding import fold_orders

OPENED = datetime(2024, 1, 1, tzinfo=UTC)
READ_WHILE_OPEN = ("stake_amount", "open_trade_value", "realized_profit", "funding_fees")


def new_trade(is_short, step):
    return LocalTrade(
        **{"pair": "ETH/USDT:USDT", "open_date": OPENED, "open_rate": 100.0, "amount": 0},
        **{"fee_open": 0.0005, "fee_close": 0.0007, "leverage": 3.0, "is_short": is_short},
        **{"amount_precision": step, "price_precision": 1e-6, "contract_size": 1},
        **{"precision_mode": TICK_SIZE, "precision_mode_price": TICK_SIZE, "stake_amount": 1},
        trading_mode=TradingMode.FUTURES,
        orders=[],
    )


def fill(trade, hour, change, price, funding):
    """As the backtester does."""
    now, side = OPENED + timedelta(hours=hour), trade.entry_side if change > 0 else trade.exit_side
    trade.set_funding_fees(funding)
    trade.adjust_stop_loss(trade.open_rate, -0.3, initial=True)
    sizes = {"amount": abs(change), "filled": 0, "price": price, "average": price}
    order = Order(ft_order_side=side, side=side, ft_is_open=True, order_date=now, **sizes)
    trade.orders.append(order)
    trade.recalc_trade_from_orders()  # as when it rests
    order.close_bt_order(now, trade)
    if change == -trade.amount:
        trade.close(price, show_msg=False)
    else:
        trade.recalc_trade_from_orders()


@pytest.mark.parametrize("step", [0.1, 1e-8])
@pytest.mark.parametrize("is_short", [False, True])
def test_it_holds_and_earns_what_the_whole_trade_does(is_short, step):
    rng = np.random.default_rng(0)
    folded, whole = new_trade(is_short, step), new_trade(is_short, step)

    for hour in range(60):
        change = round(rng.uniform(-0.6 * whole.amount, 9) / step) * step
        order = round(change, 8) or step, round(rng.uniform(90, 110), 4), rng.normal(0, 0.1)
        for trade in folded, whole:
            fill(trade, hour, *order)
        if hour % 5:  # several orders may come between two decisions
            fold_orders(folded)

        assert folded.amount == whole.amount and len(folded.orders) <= 4
        for name in ("open_rate", "stop_loss"):
            assert getattr(folded, name) == pytest.approx(getattr(whole, name), abs=1.1e-6)
        for name in READ_WHILE_OPEN:
            assert getattr(folded, name) == pytest.approx(getattr(whole, name), abs=1e-5), name

    for trade in folded, whole:
        fill(trade, 60, -whole.amount, 104.0, 0.2)
    assert len(folded.orders) == 61 and whole.realized_profit
    for name in ("close_profit", "close_profit_abs", "funding_fees", "max_stake_amount"):
        assert getattr(folded, name) == getattr(whole, name), name
