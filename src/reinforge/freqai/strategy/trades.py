"""freqtrade's trades, in a backtest or a bot, as the core reads them."""

import math
from datetime import datetime

import pandas as pd
from freqtrade.enums import ExitType
from freqtrade.exceptions import DependencyException
from freqtrade.persistence import LocalTrade, Order, PairLocks, Trade
from freqtrade.strategy import IStrategy

from reinforge.freqai.model_class import overrides
from reinforge.records.fills import Fill
from reinforge.records.trades import TradeRecord
from reinforge.sim.actions import FLAT, LONG, SHORT

_WITHIN_A_CANDLE = {
    kind.value
    for kind in (
        ExitType.STOP_LOSS,
        ExitType.TRAILING_STOP_LOSS,
        ExitType.STOPLOSS_ON_EXCHANGE,
        ExitType.LIQUIDATION,
        ExitType.ROI,
    )
}
_NEARLY_ALL = 0.98  # of a trade's amount. freqtrade itself puts up with a balance as low as this
_FIRST_FILL = "reinforge_first_fill"  # a key in a trade's custom data


def trades_since(pair: str, since: pd.Timestamp) -> list[TradeRecord]:
    """Return the trades that were open at any time after `since`, less those without a fill."""
    trades = Trade.get_trades_proxy(pair=pair, is_open=True)
    trades += Trade.get_trades_proxy(pair=pair, is_open=False, close_date=since.to_pydatetime())
    return [record for record in map(trade_record, trades) if record.fills]


def open_funding(pair: str) -> float:
    """Return the funding that the pair's open trade has received, as far as freqtrade knows."""
    return sum(each.funding_fees or 0.0 for each in Trade.get_trades_proxy(pair=pair, is_open=True))


def trade_record(trade: LocalTrade) -> TradeRecord:
    # An order that is still open counts too, as far as it has filled.
    fills = [_fill(trade, order) for order in trade.orders if order.safe_filled]
    fills.sort(key=lambda fill: fill.time)
    side, funding = SHORT if trade.is_short else LONG, trade.funding_fees or 0.0
    record = TradeRecord(side, trade.leverage, trade.fee_open, fills, funding=funding)
    if trade.is_open or not trade.close_date_utc:  # the backtester dates an exit that it only tries
        return record
    return record._replace(
        closed=trade.close_date_utc.timestamp(),
        profit=trade.close_profit_abs or 0.0,
        profit_ratio=trade.close_profit or 0.0,
        exit_reason=trade.exit_reason or "",
        stopped=trade.exit_reason in _WITHIN_A_CANDLE,
    )


def _fill(trade: LocalTrade, order: Order) -> Fill:
    is_entry, is_stop = order.ft_order_side == trade.entry_side, order.ft_order_side == "stoploss"
    price, amount = order.safe_price, order.safe_amount_after_fee
    return Fill(
        _fill_time(trade, order),
        price,
        amount if is_entry else -amount,
        fee=(trade.fee_open if is_entry else trade.fee_close) * amount * price,
        decided_price=(order.stop_price or order.ft_price) if is_stop else math.nan,
        reason=order.ft_order_tag or "",
        order_time=order.order_date_utc.timestamp(),
        order_id=order.order_id if Trade.use_db else "",
        is_limit=order.order_type == "limit",
    )


def reopen_unbooked_exits() -> None:
    """Have a starting bot book again any exit that a kill left filled, but not in its trade.

    freqtrade stores the order first. It would keep such a trade open without a position, and
    send its stop and its exit for ever.
    """
    for trade in Trade.get_open_trades():
        filled = [order for order in trade.orders if order.safe_filled]
        left = sum(fill.amount for fill in trade_record(trade).fills)
        if (
            filled
            and filled[-1].ft_order_side != trade.entry_side
            and left < _NEARLY_ALL * trade.amount
        ):
            filled[-1].ft_is_open = True  # freqtrade fetches and books its open orders as it starts
            Trade.commit()


def _fill_time(trade: LocalTrade, order: Order) -> float:
    """freqtrade dates a fill only once the order is complete, which would reset the trade's age."""
    filled = (order.order_filled_utc or order.order_date_utc).timestamp()
    if not (Trade.use_db and order.order_type == "limit" and order is trade.orders[0]):
        return filled
    if order.ft_is_open and trade.get_custom_data(_FIRST_FILL) is None:
        trade.set_custom_data(_FIRST_FILL, filled)
    return min(filled, trade.get_custom_data(_FIRST_FILL, math.inf))


def obstacle(strategy: IStrategy, pair: str, side: int, wanted: int, now: datetime) -> str:
    """Return what would keep freqtrade from acting on a signal now, or "" if that is unknown."""
    if side != FLAT:
        if not strategy.use_exit_signal:
            return "use_exit_signal"
        suspects = {
            "exit_profit_only": strategy.exit_profit_only,
            **_own(strategy, "confirm_trade_exit", "custom_exit_price"),
        }
    elif Trade.get_trades_proxy(pair=pair, is_open=True):
        return "an order that has not filled"
    elif PairLocks.is_pair_locked(pair, now, "long" if wanted == LONG else "short"):
        return "a protection or a lock"
    elif 0 < strategy.max_open_trades <= Trade.get_open_trade_count():
        return "max_open_trades"
    elif not _can_pay(strategy, pair):
        return "the wallet"
    else:
        suspects = _own(
            strategy, "confirm_trade_entry", "custom_entry_price", "custom_stake_amount"
        )
    return " or ".join(name for name, is_possible in suspects.items() if is_possible)


def _can_pay(strategy: IStrategy, pair: str) -> bool:
    if strategy.wallets is None:
        return True
    try:
        return bool(
            strategy.wallets.get_trade_stake_amount(pair, strategy.max_open_trades, update=False)
        )
    except DependencyException:  # how freqtrade says that the balance is too low
        return False


def _own(strategy: IStrategy, *callbacks: str) -> dict[str, bool]:
    return {name: overrides(type(strategy), name) for name in callbacks}
