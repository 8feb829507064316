"""Putting a portfolio into the loop of one `Backtesting` object, for the length of one backtest."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd
from freqtrade.optimize.backtesting import CLOSE_IDX, DATE_IDX, LONG_IDX, OPEN_IDX, Backtesting
from freqtrade.persistence import LocalTrade

from reinforge.freqai.backtest.book_follower import BookFollower, LegFollower
from reinforge.freqai.backtest.quiet import skipping_quiet_candles
from reinforge.freqai.internals import wrapped
from reinforge.freqai.strategy.base import has_our_base
from reinforge.freqai.strategy.holdings import funding_once


@contextmanager
def trading_book(backtesting: Backtesting, legs: Mapping[str, LegFollower]) -> Iterator[None]:
    """Within the block, the backtester trades the book. It fills in `legs` before its loop."""
    strategy = backtesting.strategy
    assert has_our_base(strategy)
    last_rows: dict[str, list] = {}
    present = pd.Timestamp(0)  # a row's date compares with it far sooner than with a datetime

    @cache
    def follower() -> BookFollower:
        book = BookFollower(legs, strategy)
        strategy._book = book.orders
        stack.callback(setattr, strategy, "_book", None)
        stack.enter_context(
            wrapped(backtesting.wallets, "get_trade_stake_amount", book.orders.proposed_stake)
        )
        stack.callback(book.finish)
        return book

    def begin_candle(original: Any, now: datetime, pairs: list[str]) -> Any:
        nonlocal present
        book, trades, present = follower(), LocalTrade.bt_trades_open_pp, pd.Timestamp(now)
        book.decide(int(now.timestamp()), pairs)
        for pair in book.ended():
            if trades[pair]:
                _settle(backtesting, pair, last_rows[pair], now)
        places = {pair: place for place, pair in enumerate(book.orders.in_order(trades))}
        if not places:
            return original(now, pairs)
        # By the time of each detail candle, and then with the ordered pairs in their turn.
        turns = sorted(
            original(now, pairs), key=lambda each: (each[0], places.get(each[-1], len(places)))
        )
        return noting_orders(turns) if backtesting.timeframe_detail else turns

    def noting_orders(turns: list[tuple]) -> Iterator[tuple]:
        """freqtrade would open a trade again that was stopped within its first detail candle."""
        for _, same_time in groupby(turns, key=itemgetter(0)):
            yield from same_time
            follower().note_orders()

    def read_row(original: Any, data: dict, pair: str, index: int, now: datetime) -> Any:
        if (row := original(data, pair, index, present)) is None:
            return None
        last_rows[pair] = row
        return row[:LONG_IDX] + follower().signals(pair)

    def is_ordered(trade: LocalTrade) -> bool:
        return trade.pair in follower().orders.targets

    def adjust(original: Any, trade: LocalTrade, *others: Any) -> LocalTrade:
        return original(trade, *others) if is_ordered(trade) else trade

    with ExitStack() as stack:
        stack.enter_context(wrapped(backtesting, "_time_pair_generator_det", begin_candle))
        stack.enter_context(wrapped(backtesting, "validate_row", read_row))
        stack.enter_context(wrapped(backtesting, "_check_adjust_trade_for_candle", adjust))
        stack.enter_context(wrapped(backtesting.exchange, "calculate_funding_fees", funding_once))
        stack.enter_context(skipping_quiet_candles(backtesting, is_ordered, funding_once=True))
        yield


def _settle(backtesting: Backtesting, pair: str, last_row: list, now: datetime) -> None:
    """Close the trade of a delisted pair at its last price. freqtrade would keep it to the end."""
    row = list(last_row)
    row[DATE_IDX], row[OPEN_IDX] = pd.Timestamp(now) - pd.Timedelta(seconds=1), row[CLOSE_IDX]
    backtesting.handle_left_open({pair: LocalTrade.bt_trades_open_pp[pair]}, {pair: [tuple(row)]})
    backtesting.wallets.update()
