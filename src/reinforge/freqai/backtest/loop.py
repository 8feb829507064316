"""Putting the agents into the loop of one `Backtesting` object.

The backtester freezes all signals before its loop begins. For the length of one backtest, a few
methods of that object and of its strategy are wrapped, so that each candle's signals follow from
the real trades. Every rule stays freqtrade's, and no class is changed.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from typing import Any, cast

import pandas as pd
from freqtrade.optimize.backtesting import LONG_IDX, Backtesting
from freqtrade.persistence import LocalTrade

from reinforge.freqai.backtest.book_follower import LegFollower
from reinforge.freqai.backtest.book_loop import trading_book
from reinforge.freqai.backtest.follower import PairFollower, PairPredictions
from reinforge.freqai.backtest.order_follower import OrderFollower
from reinforge.freqai.backtest.quiet import skipping_quiet_candles
from reinforge.freqai.inputs.rules import full_stake
from reinforge.freqai.inputs.signals import has_own_signals
from reinforge.freqai.internals import is_stock, wrapped
from reinforge.freqai.strategy.base import has_our_base, strongest_first
from reinforge.freqai.strategy.trades import obstacle
from reinforge.trading.alarm import alarm_periods, is_within
from reinforge.trading.inference import STANDS_ASIDE, PredictionRequest

Predict = Callable[[PredictionRequest], pd.DataFrame]


@contextmanager
def following(
    backtesting: Backtesting,
    plans: Mapping[str, PairPredictions],
    own_predict: Predict | None = None,
) -> Iterator[dict[str, PairFollower]]:
    """Within the block, a backtest follows `plans`. Yield the followers, by pair."""
    strategy, followers = backtesting.strategy, dict[str, PairFollower]()
    decided: dict[str, PairFollower] = {}  # on the present candle, unless they rest
    present = pd.Timestamp(0)  # a row's date compares with it far sooner than with a datetime
    periods = alarm_periods({pair: plan.paper_days for pair, plan in plans.items()})
    executes = any(plan.settings.rl.executes for plan in plans.values())
    is_book = any(plan.settings.rl.portfolio for plan in plans.values())
    ranks_entries = has_our_base(strategy) and not executes
    has_conditions = has_own_signals(strategy)  # which may enter on their own
    adjusts_by_action = has_our_base(strategy) and is_stock(strategy, "adjust_trade_position")

    def advise_signals(original: Any, frame: pd.DataFrame, metadata: dict) -> pd.DataFrame:
        if not (plan := plans.get(metadata["pair"])):
            return original(frame, metadata)
        aside = is_within(periods, plan.data.closes) & (
            plan.settings.rl.edge_alarm == "stand_aside"
        )
        if STANDS_ASIDE in frame:
            frame[STANDS_ASIDE] = frame[STANDS_ASIDE].mask(aside, 1.0)
        analysed, stake = original(frame, metadata), full_stake(strategy.config)
        kind = LegFollower if is_book else OrderFollower if executes else PairFollower
        follower = kind(plan, strategy, analysed, stake, own_predict, aside)
        followers[follower.pair] = stack.enter_context(closing(follower))
        return analysed

    def begin_candle(original: Any, now: datetime, pairs: list[str]) -> Any:
        nonlocal present
        moment, present = now.timestamp(), pd.Timestamp(now)
        decided.clear()
        for pair, each in followers.items():
            if not each.rests(moment) and each.decide(moment):
                decided[pair] = each
        if ranks_entries and len(pairs) > 1:
            entering = {pair: each for pair, each in decided.items() if each.may_enter()}
            # Unless several may enter, their order changes nothing.
            ranked = entering if len(entering) > 1 or has_conditions else {}
            pairs = strongest_first(pairs, {pair: each.strength() for pair, each in ranked.items()})
        return original(now, pairs)

    def may_adjust(trade: LocalTrade) -> bool:
        follower = followers.get(trade.pair)
        return not (follower and adjusts_by_action) or follower.may_adjust(trade)

    def read_row(original: Any, data: dict, pair: str, index: int, now: datetime) -> Any:
        row, follower = original(data, pair, index, present), decided.get(pair)
        if row is None or follower is None:
            return row
        if (wanted := follower.wanted[follower.row]) != follower.side:
            if not follower.is_signalled():
                cause = "the strategy's conditions"
            elif follower.is_at_the_end():
                cause = "the end of the candles"
            else:
                cause = obstacle(strategy, pair, follower.side, wanted, now)
            follower.obstacles[follower.row] = cause
        return row if follower.signals is None else [*row[:LONG_IDX], *follower.signals]

    with ExitStack() as stack:
        stack.enter_context(wrapped(strategy, "ft_advise_signals", advise_signals))
        if is_book:
            stack.enter_context(trading_book(backtesting, cast(dict[str, LegFollower], followers)))
        else:
            stack.enter_context(wrapped(backtesting, "_time_pair_generator_det", begin_candle))
            stack.enter_context(wrapped(backtesting, "validate_row", read_row))
            stack.enter_context(skipping_quiet_candles(backtesting, may_adjust))
        yield followers
