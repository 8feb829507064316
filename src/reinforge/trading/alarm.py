"""The alarm for an edge that has gone: a CUSUM of the daily returns of the agents' paper trades.

Paper trades are the simulator's, with an equal stake for each pair. The evidence was measured on
such trades too, and they go on while the real ones are stopped.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from scipy.optimize import brentq

from reinforge.data.candles import DAY, date_of
from reinforge.records.training import PaperGains, TrainingRecord

_YEAR = 365
_DAYS_TO_A_FALSE_ALARM = 2500  # on average, while the edge is as the evidence says
_LEAST_SHARPE, _MOST_SHARPE = 1.0, 6.0  # annual; an expectation outside them is not believed
_PRIOR_SHARPE = 4.0  # the deviation of the true ratios, towards which short evidence is shrunk
_PRIOR_DAYS, _REMEMBERED_DAYS = 10, 90  # for the deviation of a day's return
_LARGEST_DAY = 3.0  # in deviations, so that one crash is no proof
_OVERSHOOT = 1.166  # Siegmund's correction for a sum that moves in steps


class PaperDay(NamedTuple):
    """One pair's gain on one day, in stakes, and its mean and variance by the evidence."""

    gain: float = 0.0
    mean: float = 0.0
    variance: float = 0.0

    def plus(self, other: "PaperDay") -> "PaperDay":
        return PaperDay(*(a + b for a, b in zip(self, other, strict=True)))


PaperDays = dict[int, PaperDay]  # by the timestamp at which the day ends
Windows = Iterable[tuple[slice, TrainingRecord | None]]  # of a walk: each one's rows and record


class Period(NamedTuple):
    """The alarm covers the decisions with `start < close <= end`. Both are midnights."""

    start: float
    end: float = math.inf

    def describe(self, stood_aside: bool) -> str:
        until = "the end" if self.end == math.inf else f"{date_of(self.end):%F}"
        return (
            f"The edge alarm sounded from {date_of(self.start):%F} to {until}: the paper trades "
            "had lost more than their evidence allows."
            + " The agent opened no trade meanwhile."
            * stood_aside
        )


class Alarm(BaseModel, frozen=True):
    changes: tuple[int, ...] = ()  # the midnights at which it began and ended, in turn
    level: float = 0.0  # the CUSUM, as a share of the limit at which the state changes
    variance: float = 0.0  # of the portfolio's daily return
    n_days: int = 0

    @property
    def is_sounding(self) -> bool:
        return len(self.changes) % 2 == 1

    @property
    def periods(self) -> list[Period]:
        return [
            Period(*self.changes[first : first + 2]) for first in range(0, len(self.changes), 2)
        ]

    def after(self, end: int, pairs: Iterable[PaperDay]) -> Self:
        """Return the state at a day's `end`. It sounds on a drawdown, and ends on an equal rise."""
        gains, means, variances = np.array(list(pairs)).T
        gain, prior = gains.mean(), np.sqrt(variances).mean() ** 2
        if not (gain or prior):  # no model meant to trade, and none did
            return self
        weight = 1 / min(self.n_days + _PRIOR_DAYS, _REMEMBERED_DAYS)
        variance = (1 - weight) * (self.variance or prior or gain**2) + weight * gain**2
        deviation = math.sqrt(variance)
        surprise = np.clip(gain / deviation, -_LARGEST_DAY, _LARGEST_DAY)
        step = (surprise if self.is_sounding else -surprise) / _limit(means.mean() / deviation)
        level = max(self.level + step, 0.0)
        return type(self)(
            changes=self.changes if level < 1 else (*self.changes, end),
            level=level if level < 1 else 0.0,
            variance=variance,
            n_days=self.n_days + 1,
        )


def note_paper_gains(name: str, gains: np.ndarray, windows: Windows) -> None:
    """Add to each renewed record of a walk what a pair, or the book, has gained since training."""
    trained_at = None
    for rows, record in windows:
        if trained_at is None or not (record and record.is_renewed):
            trained_at = rows.start
            continue
        metrics = record.held_back or record.validation
        if metrics and len(own := gains[trained_at : rows.start][-metrics.candles :]):
            found = PaperGains(candles=len(own), mean=own.mean(), variance=own.var())
            record.paper_gains.setdefault(name, found)  # in place, since pairs may share the record


def paper_days_of(name: str, closes: np.ndarray, gains: np.ndarray, windows: Windows) -> PaperDays:
    days = PaperDays()
    for rows, record in windows:
        add_paper_days(days, name, closes[rows], gains[rows], record)
    return days


def add_paper_days(
    days: PaperDays, name: str, closes: np.ndarray, gains: np.ndarray, record: TrainingRecord | None
) -> None:
    """Add the gains of consecutive candles, which one model traded, to the `days` of `name`."""
    mean, variance = _expectation(record, name)
    ends, firsts, counts = np.unique(-(-closes // DAY) * DAY, return_index=True, return_counts=True)
    sums = np.add.reduceat(gains, firsts) if len(firsts) else ()
    for end, gain, count in zip(ends.astype(int).tolist(), sums, counts.tolist(), strict=True):
        more = PaperDay(float(gain), count * mean, count * variance)
        days[end] = days.get(end, PaperDay()).plus(more)


def alarm_periods(pairs: Mapping[str, PaperDays]) -> list[Period]:
    alarm, in_order = Alarm(), [pairs[pair] for pair in sorted(pairs)]
    for end in sorted({end for days in in_order for end in days}):
        alarm = alarm.after(end, (days[end] for days in in_order if end in days))
    return alarm.periods


def is_within(periods: Iterable[Period], closes: np.ndarray) -> np.ndarray:
    within = np.zeros(len(closes), dtype=np.bool_)
    for start, end in periods:
        within |= (start < closes) & (closes <= end)
    return within


def _expectation(record: TrainingRecord | None, name: str) -> tuple[float, float]:
    """Return the mean and the variance of a candle's gain.

    A renewed model's paper gains replace the oldest of its evidence. A new pair has the pool's.
    """
    if record is None or record.stands_aside:
        return 0.0, 0.0
    part = "held_back" if record.held_back else "validation"
    metrics = record.held_back or record.validation
    if not (metrics and metrics.net_return > -1):
        return 0.0, 0.0
    mean, rows = metrics.mean, record.rows[part]
    if mean is None:
        mean = math.log1p(metrics.net_return) / metrics.candles
    variance = (mean / metrics.sharpe) ** 2 if metrics.sharpe else 0.0
    known = record.paper_gains
    if later := [known[name]] if name in known else list(known.values()):
        shares = np.array([each.candles for each in later]) / (metrics.candles * len(later))
        mean += shares @ [each.mean - mean for each in later]
        variance += shares @ [each.variance - variance for each in later]
    information = _PRIOR_SHARPE**2 * (rows.last - rows.first) / (_YEAR * DAY)
    return float(mean * information / (1 + information)), float(variance)


def _limit(sharpe: float) -> float:
    """Return the drawdown, in daily deviations, by Siegmund's approximation of the run length."""
    drift = np.clip(sharpe * _YEAR**0.5, _LEAST_SHARPE, _MOST_SHARPE) / _YEAR**0.5
    target = 2 * drift**2 * _DAYS_TO_A_FALSE_ALARM
    return brentq(lambda b: math.exp(b) - b - 1 - target, 0, 50) / (2 * drift) - _OVERSHOOT
