"""Keeping the backtester's work on a long trade small.

At each order, and in part at each candle, it goes through all of a trade's orders, so a trade of
n orders takes n squared. While such a trade is open, three orders that come to the same amount,
price, profit and funding stand in for its filled ones. It is closed with its own.
"""

from functools import partial
from typing import Any

from freqtrade.persistence import LocalTrade, Order

_MOST_ORDERS = 8
_STAND_INS = 3


def fold_orders(trade: LocalTrade) -> None:
    orders = trade.orders
    if len(orders) <= _MOST_ORDERS or trade.has_open_orders:
        return
    if "close" in vars(trade):
        _, folded = vars(trade)["close"].args
        folded += orders[_STAND_INS:]
    else:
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
    trade.orders = [
        _like(orders[-1], trade.entry_side, amount, price, 0.0),
        _like(orders[-1], trade.exit_side, amount, exit_price, booked),
        _like(orders[-1], trade.entry_side, amount, price, pending),
    ]


def _like(last: Order, side: str, amount: float, price: float, funding: float) -> Order:
    return Order(
        ft_order_side=side,
        side=side,
        ft_is_open=False,
        status="closed",
        amount=amount,
        filled=amount,
        average=price,
        funding_fee=funding,
        order_date=last.order_date,
        order_filled_date=last.order_filled_date,
    )


def _close(trade: LocalTrade, folded: list[Order], *args: Any, **kwargs: Any) -> None:
    del vars(trade)["close"]
    trade.orders = folded + trade.orders[_STAND_INS:]
    trade.close(*args, **kwargs)
