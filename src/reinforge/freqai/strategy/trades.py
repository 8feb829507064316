"""freqtrade's trades, in a backtest or a bot, as the core reads them."""

import math
from datetime import datetime

import pandas as pd
from freqtrade.enums import ExitType
from freqtrade.exceptions import DependencyException
from freqtrade.persistence import LocalTrade, Order, PairLocks, Trade
from freqtrade.strategy import IStrategy

from reinforge.freqai.model_class import overrides
from reinforge.records.trades import Fill, TradeRecord
from reinforge.sim.actions import FLAT, LONG, SHORT

_WITHIN_A_CANDLE = {
    kind.value
    for kind in (
        ExitType.STOP_LOSS,
        ExitType.TRAILING_STOP_LOSS,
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


def trade_record(trade: LocalTrade) -> TradeRecord:
    fills = [
        Fill(
            _fill_time(trade, order),
            order.safe_price,
            order.safe_amount_after_fee * (1 if order.ft_order_side == trade.entry_side else -1),
        )
        for order in trade.orders
        if order.safe_filled  # also one that is still open
    ]
    fills.sort(key=lambda fill: fill.time)
    record = TradeRecord(SHORT if trade.is_short else LONG, trade.leverage, trade.fee_open, fills)
    if trade.is_open or not trade.close_date_utc:  # the backtester dates an exit that it only tries
        return record
    return record._replace(
        closed=trade.close_date_utc.timestamp(),
        profit=trade.close_profit_abs or 0.0,
        profit_ratio=trade.close_profit or 0.0,
        exit_reason=trade.exit_reason or "",
        stopped=trade.exit_reason in _WITHIN_A_CANDLE,
        funding=trade.funding_fees or 0.0,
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
