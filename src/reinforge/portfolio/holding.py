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
_BAND = 0.8  # of that law, which is for trading in continuous time


def holding_periods(candle_minutes: float) -> np.ndarray:
    """Return the periods, in candles, for which statistics are kept."""
    return np.geomspace(1, max(_LONGEST_DAYS * 1440 / candle_minutes, _LONGEST_CANDLES), _PERIODS)


def at_holding(values: np.ndarray, holdings: np.ndarray, holding: float) -> np.ndarray:
    """Interpolate `values`, which have a row for each of `holdings`."""
    place = np.interp(np.log(holding), np.log(holdings), np.arange(len(holdings)))
    below = min(int(place), len(holdings) - 2)
    return values[below] + (place - below) * (values[below + 1] - values[below])


class SignalSpeed(NamedTuple):
    """How large the discounted means are and how fast they change, for each holding period.

    Both are measured through the inverse covariance, so a signal counts as its Sharpe ratio does.
    """

    last: np.ndarray  # (pairs, holdings) the means of the last row
    sums: np.ndarray  # (holdings, 3) decayed: squared Sharpe ratios, those of the changes, grosses

    @classmethod
    def empty(cls, pairs: int) -> "SignalSpeed":
        return cls(np.zeros((pairs, _PERIODS)), np.zeros((_PERIODS, 3)))

    def for_pairs(self, index: np.ndarray) -> "SignalSpeed":
        return self._replace(last=reindexed(self.last, index))

    def partial_fit(self, means: np.ndarray, covariance: Covariance, decay: float) -> "SignalSpeed":
        """Learn `means` (holdings, rows, pairs), after weighing the earlier rows by `decay`."""
        path = np.concatenate([self.last.T[:, None], means], axis=1)
        aims = covariance.solve(path)
        changes = np.diff(path, axis=1) * np.diff(aims, axis=1)
        new = np.array([means * aims[:, 1:], changes, np.abs(aims[:, 1:])]).sum(axis=(2, 3)).T
        return SignalSpeed(means[:, -1].T, decay * self.sums + new)

    def holding(self, cost: float, holdings: np.ndarray) -> float:
        """Return the period for fills that `cost` this ratio."""
        squares, changes, grosses = self.sums.T
        if not (cost > 0 and (grosses > 0).all()):
            return float(holdings[-1 if cost > 0 else 0])
        # squares / grosses is the return on a unit of gross: for normal ones, 1.25 deviations.
        variances = changes * squares / grosses**2 * 2 / np.pi
        bands = _BAND * np.cbrt(1.5 * cost * variances)
        paid_for = np.maximum.accumulate(np.log(holdings * bands + 1e-300))
        return float(np.exp(np.interp(np.log(cost), paid_for, np.log(holdings))))
