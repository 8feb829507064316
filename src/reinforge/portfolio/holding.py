"""The holding period: over how many candles a trade must earn its cost.

One step with the forecast's discounted mean over H candles, and with 1/H of the costs, stands in
for planning all later steps. A slow signal keeps its size in that mean, and a fast one does not.

The step leaves a pair alone while its gain is within cost/H of its risk. For a gain whose changes
have the variance v a candle, the best such band is `(1.5 * cost * v) ** (1/3)`, the cube-root law
of trading under proportional costs. H is the period at which the two agree.
"""

from typing import NamedTuple

import numpy as np

from reinforge.portfolio.risk import Covariance, reindexed

_PERIODS = 10
_LONGEST_DAYS, _LONGEST_CANDLES = 20, 128  # whichever is more
_MEMORIES = (20, 60), (0.5, 8)  # half-lives: so many days, and at least so many candles
_SURPRISE = 4.0  # the factor by which the usual variance may differ from the recent one
_WILD = 100.0  # the most that one period counts for, in usual ones
_BAND = 0.8  # of that law, which is for trading in continuous time


def holding_periods(candle_minutes: float) -> np.ndarray:
    """Return the periods, in candles, for which statistics are kept."""
    return np.geomspace(1, max(_LONGEST_DAYS * 1440 / candle_minutes, _LONGEST_CANDLES), _PERIODS)


def at_holding(values: np.ndarray, holdings: np.ndarray, wanted: np.ndarray | float) -> np.ndarray:
    """Interpolate `values`, which have a row for each of `holdings`, at one or more `wanted`."""
    places = np.arange(len(holdings))
    place = np.interp(np.log(wanted), np.log(holdings), places)
    shares = np.maximum(1 - np.abs(np.subtract.outer(place, places)), 0)
    return (shares @ values.reshape(len(holdings), -1)).reshape(np.shape(wanted) + values.shape[1:])


class SignalSpeed(NamedTuple):
    """The variance of the discounted means' changes a candle, for each holding period.

    It is measured through the inverse covariance, so that a signal counts as its Sharpe ratio does.
    """

    last: np.ndarray  # (pairs, holdings) the means of the last row
    variances: np.ndarray  # (2, holdings) as usual, and of late

    @classmethod
    def empty(cls, pairs: int) -> "SignalSpeed":
        return cls(np.zeros((pairs, _PERIODS)), np.zeros((2, _PERIODS)))

    def for_pairs(self, index: np.ndarray) -> "SignalSpeed":
        return self._replace(last=reindexed(self.last, index))

    def partial_fit(
        self, means: np.ndarray, covariance: Covariance, candle_minutes: float
    ) -> "SignalSpeed":
        """Learn `means` (holdings, rows, pairs)."""
        path = np.concatenate([self.last.T[:, None], means], axis=1)
        aims = covariance.solve(path)
        changes = (np.diff(path, axis=1) * np.diff(aims, axis=1)).sum(axis=2).mean(axis=1)
        squares, grosses = (each.sum(axis=2).mean(axis=1) for each in (path * aims, np.abs(aims)))
        # squares / grosses is the return on a unit of gross: for normal ones, 1.25 deviations.
        new = changes * squares / np.maximum(grosses**2, 1e-300) * 2 / np.pi
        new = np.where(self.variances[0] > 0, np.minimum(new, _WILD * self.variances[0]), new)

        half_lives = np.array(
            [[max(days * 1440 / candle_minutes, least)] for days, least in _MEMORIES]
        )
        usual, recent = new + 0.5 ** (means.shape[1] / half_lives) * (self.variances - new)
        # A forecast that has just faded must not keep its wide band, and so its positions.
        usual = usual.clip(recent / _SURPRISE, recent * _SURPRISE)
        return SignalSpeed(means[:, -1].T, np.array([usual, recent]))

    def holding(self, cost: float, holdings: np.ndarray) -> float:
        """Return the period for fills that `cost` this ratio."""
        if cost <= 0:
            return float(holdings[0])
        bands = _BAND * np.cbrt(1.5 * cost * self.variances[0])
        paid_for = np.maximum.accumulate(np.log(holdings * bands + 1e-300))
        return float(np.exp(np.interp(np.log(cost), paid_for, np.log(holdings))))
