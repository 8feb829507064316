"""Halts: the candles on which a pair may hold no trade, whatever the agent or the strategy says.

A pair is halted around a redenomination, and when its agent has long been unable to decide.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT, NEUTRAL
from reinforge.sim.market import Rules

# From a close to the next open. Markets crash and squeeze within candles, and not between them.
_LEAST_GAP = 8.0
# From an open to its close, where a feed repeats the last close as the open. The candles around
# it must be calm, which those around a real crash are not.
_LEAST_RISE, _LEAST_FALL, _CALM_MOVE, _CALM_CANDLES = 50.0, 500.0, 1.2, 3
SETTLING_CANDLES = 100  # at least, after a redenomination, while features still look back across it
_FEWEST_UNDECIDED, _MOST_UNDECIDED = 3, 96


class Redenomination(NamedTuple):
    row: int  # the first whose close is in the new unit
    factor: float  # of the price


def find_redenominations(prices: np.ndarray | pd.DataFrame) -> list[Redenomination]:
    """`prices` has the fields or columns open and close."""
    opens, closes = (np.asarray(prices[name], dtype=np.float64) for name in ("open", "close"))
    gaps, bodies = opens[1:] / closes[:-1], closes[1:] / opens[1:]
    is_gap = (gaps >= _LEAST_GAP) | (gaps <= 1 / _LEAST_GAP)
    is_body = (bodies >= _LEAST_RISE) | (bodies <= 1 / _LEAST_FALL)
    found = []
    for row in np.flatnonzero(is_gap | is_body) + 1:
        around = slice(max(row - _CALM_CANDLES, 0), row + _CALM_CANDLES + 1)
        if is_gap[row - 1]:
            found.append(Redenomination(int(row), float(gaps[row - 1])))
        elif (np.abs(np.log(closes[around] / opens[around])) > np.log(_CALM_MOVE)).sum() == 1:
            found.append(Redenomination(int(row), float(bodies[row - 1])))
    return found


def around_redenominations(prices: np.ndarray | pd.DataFrame, startup_candles: int) -> np.ndarray:
    """Return (rows,) of bool. A trade is closed at the open of the last candle in the old unit."""
    rows = np.zeros(len(prices), dtype=np.bool_)
    for row, _ in find_redenominations(prices):
        rows[max(row - 2, 0) : row + max(startup_candles, SETTLING_CANDLES)] = True
    return rows


def back_adjusted(candles: np.ndarray) -> np.ndarray:
    """Return a copy with all prices in the latest unit, so that no redenomination is a return."""
    candles = candles.copy()
    for row, factor in find_redenominations(candles):
        for name in ("open", "high", "low", "close", "tick", "funding", "earlier_funding"):
            candles[name][:row] *= factor
        if not 1 / _LEAST_GAP < candles["open"][row] / candles["close"][row - 1] < _LEAST_GAP:
            for name in ("open", "high", "low"):  # the unit changed within this candle
                candles[name][row] = candles["close"][row]
    return candles


def market_returns(prices: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Return each candle's simple return from the close before it, without redenominations."""
    closes = np.asarray(prices["close"], dtype=np.float64)
    growth = np.r_[np.nan, closes[1:] / closes[:-1]]
    for row, factor in find_redenominations(prices):
        growth[row] /= factor
    return growth - 1


def undecided_limit(rules: Rules) -> int:
    """Return for how many candles a trade may go without a decision: a day, within bounds."""
    return int(np.clip(1440 // rules.candle_minutes, _FEWEST_UNDECIDED, _MOST_UNDECIDED))


def streaks(flags: np.ndarray) -> np.ndarray:
    """Return for how many rows in a row, up to each one, `flags` have been set."""
    rows = np.arange(len(flags))
    return rows - np.maximum.accumulate(np.where(flags, -1, rows))


def overdue(complete: np.ndarray, rules: Rules) -> np.ndarray:
    """Return the rows on which the features have been missing for too long.

    Orders that are worked need no features: TWAP takes over, and the strategy still decides.
    """
    return (streaks(~complete) > undecided_limit(rules)) & (not rules.execution_candles)


def halt(candles: np.ndarray, rows: np.ndarray | slice) -> None:
    """At the close of these rows, have the simulator close any trade and open none."""
    candles["usable"][rows] = False
    forbid_entries(candles, rows)
    candles["forced"][rows] = 1 << NEUTRAL | 1 << EXIT_LONG | 1 << EXIT_SHORT


def forbid_entries(candles: np.ndarray, rows: np.ndarray | slice) -> None:
    """At the close of these rows, let no trade open or grow."""
    candles["blocked"][rows] |= 1 << NEUTRAL | 1 << ENTER_LONG | 1 << ENTER_SHORT


def is_halted(candles: np.ndarray) -> np.ndarray:
    return (candles["forced"] >> NEUTRAL & 1).astype(np.bool_)
