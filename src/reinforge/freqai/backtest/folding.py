"""Keeping the backtester's work on a long trade small.

At each order, and in part at each candle, it goes through all of a trade's orders, so a trade of
n orders takes n squared. While such a trade is open, three orders that come to the same amount,
price, profit and funding stand in for its filled ones. It is closed with its own.
"""

from functools import partial
from typing import Any

from freqtrade.persistence import LocalTrade, Order

_STAND_INS = 3


def fold_orders(trade: LocalTrade) -> None:
    orders = trade.orders
    if len(orders) <= _STAND_INS or trade.has_open_orders:
        return
    if "close" in vars(trade):
        _, folded = vars(trade)["close"].args
        folded += orders[_STAND_INS:]
        stand_ins = orders[:_STAND_INS]
    else:
        stand_ins = [
            _filled(side) for side in (trade.entry_side, trade.exit_side, trade.entry_side)
        ]
        vars(trade)["close"] = partial(_close, trade, list(orders))

    # The funding up to the last reduction is part of the realised profit.
    exits = [place for place, order in enumerate(orders) if order.side == trade.exit_side]
    cut = exits[-1] + 1 if exits else 0
    booked, pending = (
        sum(order.funding_fee or 0.0 for order in part) for part in (orders[:cut], orders[cut:])
    )
    side, amount = -1 if trade.is_short else 1, trade.amount
    price = trade.stake_amount * trade.leverage / amount
    gain = side * (trade.realized_profit - booked) / amount
    exit_price = (gain + price * (1 + side * trade.fee_open)) / (1 - side * trade.fee_close)
    last_dates = orders[-1].order_date, orders[-1].order_filled_date
    for order, average, funding in zip(
        stand_ins, (price, exit_price, price), (0.0, booked, pending), strict=True
    ):
        order.amount = order.filled = amount
        order.average, order.funding_fee = average, funding
        order.order_date, order.order_filled_date = last_dates
    trade.orders = stand_ins


def _filled(side: str) -> Order:
    return Order(ft_order_side=side, side=side, ft_is_open=False, status="closed")


def _close(trade: LocalTrade, folded: list[Order], *args: Any, **kwargs: Any) -> None:
    del vars(trade)["close"]
    trade.orders = folded + trade.orders[_STAND_INS:]
    trade.close(*args, **kwargs)
