"""Sparing the backtester the candles on which nothing can happen to a pair.

It values an open trade in decimal strings on each candle, which is most of its time. Here floats
show that no rule is within reach. Any doubt, and any callback of the user's, leaves the candle to
freqtrade. The conditions follow its `backtest_loop` and `should_exit`, so they apply only to the
versions that they were tested with.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from freqtrade.enums import TradingMode
from freqtrade.optimize.backtesting import (
    DATE_IDX,
    ELONG_IDX,
    ESHORT_IDX,
    HIGH_IDX,
    LONG_IDX,
    LOW_IDX,
    SHORT_IDX,
    Backtesting,
)
from freqtrade.persistence import LocalTrade
from freqtrade.strategy import IStrategy

from reinforge.freqai.backtest.funding import FundingSums
from reinforge.freqai.internals import is_stock, is_tested_version, replaced, wrapped

_EXIT_METHODS = (
    "should_exit",
    "custom_exit",
    "custom_sell",
    "ft_stoploss_adjust",
    "ft_stoploss_reached",
    "min_roi_reached",
    "min_roi_reached_entry",
)
_PROFIT_MARGIN = 1e-6  # freqtrade rounds a profit ratio to 1e-8
_PRICE_MARGIN = 1e-9


@contextmanager
def skipping_quiet_candles(
    backtesting: Backtesting, may_adjust: Callable[[LocalTrade], bool], funding_once: bool = False
) -> Iterator[None]:
    """`may_adjust` says whether `adjust_trade_position` could have anything to say at present."""
    strategy, funding = backtesting.strategy, None
    with ExitStack() as stack:
        if is_tested_version() and backtesting.trading_mode != TradingMode.MARGIN:
            stack.enter_context(wrapped(backtesting, "get_pair_precision", _by_month()))
            if backtesting.trading_mode == TradingMode.FUTURES:
                funding = FundingSums(backtesting, funding_once)
                stack.enter_context(replaced(backtesting, "_run_funding_fees", funding.charge))
            if all(is_stock(strategy, name) for name in _EXIT_METHODS):
                loop = _skipping_loop(backtesting, may_adjust, funding)
                stack.enter_context(replaced(backtesting, "backtest_loop", loop))
                stack.enter_context(wrapped(strategy, "should_exit", partial(_exits, strategy)))
        yield


def _by_month() -> Callable[..., Any]:
    """Return a wrapper for the price step, which freqtrade infers for each month."""
    steps: dict[tuple[str, int, int], Any] = {}

    def precision(original: Any, pair: str, now: datetime) -> Any:
        if (key := (pair, now.year, now.month)) not in steps:
            steps[key] = original(pair, now)
        return steps[key]

    return precision


def _skipping_loop(
    backtesting: Backtesting, may_adjust: Callable[[LocalTrade], bool], funding: FundingSums | None
) -> Callable[..., Any]:
    strategy, original = backtesting.strategy, backtesting.backtest_loop
    resting: dict[str, LocalTrade] = {}  # no order of theirs is open

    def trade_candle(row: tuple, pair: str, now: datetime, direction: Any, can_enter: bool) -> Any:
        trades = LocalTrade.bt_trades_open_pp[pair]
        if not trades and direction is None:
            return None
        if len(trades) == 1 and not (direction and backtesting._position_stacking):
            trade = trades[0]
            was_resting = resting.get(pair) is trade
            is_resting = was_resting or (trade.amount > 0 and not trade.has_open_orders)
            if is_resting and not (strategy.position_adjustment_enable and may_adjust(trade)):
                if funding:
                    funding.charge_resting(trade, now, was_resting)
                low, high = row[LOW_IDX], row[HIGH_IDX]
                if trade.is_short:
                    exit_ = row[ESHORT_IDX] and not row[SHORT_IDX]
                else:
                    exit_ = row[ELONG_IDX] and not row[LONG_IDX]
                if not exit_ and _is_out_of_reach(strategy, trade, row[DATE_IDX], low, high):
                    if not (was_resting and trade.min_rate <= low and high <= trade.max_rate):
                        trade.adjust_min_max_rates(high, low)
                    resting[pair] = trade
                    return None
        resting.pop(pair, None)
        return original(row, pair, now, direction, can_enter)

    return trade_candle


def _exits(
    strategy: IStrategy,
    original: Any,
    trade: LocalTrade,
    rate: float,
    date: datetime,
    **candle: Any,
) -> list:
    """Wraps `should_exit`, for the candles on which the trade has had an order."""
    low, high, is_signalled = candle["low"], candle["high"], candle["exit_"] and not candle["enter"]
    if is_signalled or not _is_out_of_reach(strategy, trade, date, low, high):
        return original(trade, rate, date, **candle)
    trade.adjust_min_max_rates(high, low)
    return []


def _is_out_of_reach(
    strategy: IStrategy, trade: LocalTrade, date: datetime, low: float, high: float
) -> bool:
    """Whether the candle's prices surely neither close the trade nor move its stop."""
    if strategy.use_custom_stoploss or strategy.use_custom_roi:
        return False
    stop, liquidation = trade.stop_loss, trade.liquidation_price
    side, best, worst = (-1, low, high) if trade.is_short else (1, high, low)
    if not (stop and best and worst and side * (worst - stop) > 0):
        return False
    if liquidation and side * (worst - liquidation) <= 0:
        return False
    if not (strategy.minimal_roi or strategy.trailing_stop):
        return True

    # An upper bound of the profit ratio at the candle's best price.
    value = trade.amount * best * (1 - side * trade.fee_close) + side * (trade.funding_fees or 0.0)
    profit = side * (value / trade.open_trade_value - 1) * trade.leverage + _PROFIT_MARGIN
    if strategy.minimal_roi:
        minutes = (date.timestamp() - trade.open_date_utc.timestamp()) // 60
        rung = max((start for start in strategy.minimal_roi if start <= minutes), default=None)
        if rung is not None and profit > strategy.minimal_roi[rung]:
            return False
    offset = strategy.trailing_stop_positive_offset
    if not strategy.trailing_stop or (strategy.trailing_only_offset_is_reached and profit < offset):
        return True
    distance = abs(strategy.stoploss)
    if strategy.trailing_stop_positive is not None and profit > offset:
        distance = min(distance, abs(strategy.trailing_stop_positive))
    trailed = best * (1 - side * distance / trade.leverage)
    return side * (stop - trailed) > _PRICE_MARGIN * stop
