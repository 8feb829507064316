"""Halts in freqtrade's backtest loop. They hold whatever the strategy's signals and callbacks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.optimize.backtesting import Backtesting
from freqtrade.persistence import LocalTrade

from reinforge.data.candles import timestamps
from reinforge.data.halts import around_redenominations
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.freqai.backtest.follower import PairPredictions
from reinforge.freqai.internals import wrapped
from reinforge.walkforward.walk import WalkForward, WindowModel, traded_rows


@contextmanager
def halting(
    backtesting: Backtesting,
    plans: Mapping[str, PairPredictions],
    frames: Mapping[str, pd.DataFrame],
) -> Iterator[None]:
    """Within the block, the backtester closes a halted pair's trade, and opens none."""
    opens = {pair: _halted_opens(frame, plans.get(pair)) for pair, frame in frames.items()}
    if not any(opens.values()):
        yield
        return
    seconds = backtesting.timeframe_secs
    # The candle of `now`, which lies within it if there is a detail timeframe.
    offset = min(min(own) for own in opens.values() if own) % seconds

    def trade_candle(original: Any, row: tuple, pair: str, now: datetime, *others: Any) -> Any:
        moment = int(now.timestamp())
        if moment - (moment - offset) % seconds not in opens.get(pair, ()):
            return original(row, pair, now, *others)
        if trades := LocalTrade.bt_trades_open_pp[pair]:
            for trade in trades:
                backtesting._run_funding_fees(trade, now)
            backtesting.handle_left_open({pair: trades}, {pair: [row]})
            backtesting.wallets.update()
        return None

    with wrapped(backtesting, "backtest_loop", trade_candle):
        yield


def halts_in_book(
    walk: WalkForward, data: PairData, models: Sequence[WindowModel]
) -> np.ndarray | None:
    """Return (rows,) of bool for a portfolio's pair, or None if the book must do without it."""
    halted = np.zeros(len(data.frame), np.bool_)
    traded = [(rows, model) for window, model, _ in models if (rows := traded_rows(data, window))]
    try:
        if not traded:
            raise DataError(
                "It has no candles to trade after its training period. Download more of them, or "
                "take the pair out of the whitelist."
            )
        for rows, model in traded:
            halted[rows] = model.halted(data, rows)
    except DataError as error:
        walk.fail(data.pair, None, error)
        return None
    walk.note_faults(data, max(traded[0][0].start, data.first_traded_row))
    return halted


def _halted_opens(frame: pd.DataFrame, plan: PairPredictions | None) -> set[int]:
    """Return the timestamps of the candles that follow a halted one."""
    if plan:
        frame, halted = plan.data.frame, plan.halted
    else:  # it has no agent, and the strategy may still trade it
        halted = around_redenominations(frame, 0)
    return set(timestamps(frame["date"])[np.flatnonzero(halted[:-1]) + 1].tolist())
