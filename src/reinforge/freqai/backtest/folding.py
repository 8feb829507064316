"""Keeping the backtester's work on a long trade small.

At each order, and in part at each candle, it goes through all of a trade's orders, so a trade of
n orders takes n squared. While such a trade is open, three orders that come to the same amount,
price, profit and funding stand in for its filled ones, and its fills are added up in floats, not in
decimal strings. It is closed with its own orders, by freqtrade's own sums.
"""

from functools import partial
from typing import Any

from freqtrade.exchange import amount_to_contract_precision, price_to_precision
from freqtrade.persistence import LocalTrade, Order
from freqtrade.util import FtPrecise

from reinforge.freqai.internals import is_tested_version
from reinforge.freqai.strategy.holdings import leg_of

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
        if is_tested_version():
            vars(trade)["recalc_trade_from_orders"] = partial(_recalculate, trade)

    booked, pending = _funding(trade)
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


def _funding(trade: LocalTrade) -> tuple[float, float]:
    """Return that up to the last reduction, which is part of the realised profit, and the rest."""
    booked, pending, exit_side = 0.0, 0.0, trade.exit_side
    for order in trade.orders:
        if order.filled:
            pending += order.funding_fee or 0.0
            if order.side == exit_side:
                booked, pending = booked + pending, 0.0
    return booked, pending


def _recalculate(trade: LocalTrade) -> None:
    """Stands in for `recalc_trade_from_orders`, as far as the wallet and the exits read it."""
    held, leg, (booked, pending) = trade.orders[_STAND_INS - 1], leg_of(trade), _funding(trade)
    amount, cost = FtPrecise(held.filled), abs(leg.cost)  # it is rounded down, so it must be exact
    for order in trade.orders[_STAND_INS:]:
        if order.filled:
            amount += FtPrecise(order.filled if order.side == held.side else -order.filled)
    trade.funding_fees = booked + pending
    trade.realized_profit = leg.realised + trade.fee_open * cost + booked
    if rounded := amount_to_contract_precision(
        float(amount), trade.amount_precision, trade.precision_mode, trade.contract_size
    ):
        trade.amount, trade.stake_amount = rounded, cost / trade.leverage
        trade.open_rate = price_to_precision(
            leg.cost / leg.amount, trade.price_precision, trade.precision_mode_price
        )
        trade.recalc_open_trade_value()
        trade.adjust_stop_loss(trade.open_rate, trade.stop_loss_pct)


def _filled(side: str) -> Order:
    return Order(ft_order_side=side, side=side, ft_is_open=False, status="closed")


def _close(trade: LocalTrade, folded: list[Order], *args: Any, **kwargs: Any) -> None:
    del vars(trade)["close"]
    vars(trade).pop("recalc_trade_from_orders", None)
    trade.orders = folded + trade.orders[_STAND_INS:]
    trade.close(*args, **kwargs)
