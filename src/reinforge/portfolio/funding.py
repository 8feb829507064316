"""Expected funding: each pair's latest rate and its recent mean, weighed by how long they last.

The two weights are learned for each holding period, by a regression of the discounted later rates
that is pooled over the pairs. So a steady rate counts in full, and a spike that reverts does not.
"""

from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.portfolio.risk import reindexed

_MEAN_DAYS, _REGRESSION_DAYS = 3, 180  # half-lives
_LONGEST_INTERVAL = 1440  # minutes between two payments, on any exchange
_USUAL_RATE = 1e-4 / 480  # a minute. Larger rates count less in the regression
_RIDGE = 0.01

_LATEST, _MEAN, _PAID_AT, _INTERVAL = range(4)  # a pair's rates a candle, and its last payment
_MOMENTS = 5  # latest**2, latest * mean, mean**2, and each of the two times the later rate


class FundingModel(NamedTuple):
    rates: np.ndarray  # (pairs, 4), all 0 for a pair that was never seen
    traces: np.ndarray  # (pairs, holdings, 5) discounted sums of the earlier regressors
    moments: np.ndarray  # (holdings, 5)

    @classmethod
    def empty(cls, pairs: int, holdings: int) -> "FundingModel":
        shapes = (pairs, 4), (pairs, holdings, _MOMENTS), (holdings, _MOMENTS)
        return cls(*map(np.zeros, shapes))

    def for_pairs(self, index: np.ndarray) -> "FundingModel":
        """Return the model of the pairs at `index`, where -1 is a new one."""
        return FundingModel(
            reindexed(self.rates, index), reindexed(self.traces, index), self.moments
        )

    def partial_fit(
        self, paid: np.ndarray, first: int, candle_minutes: float, holdings: np.ndarray
    ) -> "FundingModel":
        """Learn `paid`, as `recent_rates` takes it, for `holdings` of so many candles."""
        regressors, rates = recent_rates(self.rates, paid, first, candle_minutes)
        traces = self.traces.copy()
        moments = self.moments * 0.5 ** (len(paid) * candle_minutes / 1440 / _REGRESSION_DAYS)
        if regressors.any():
            _regress(regressors, paid, holdings, _USUAL_RATE * candle_minutes, traces, moments)
        return FundingModel(rates, traces, moments)

    def weights(self) -> np.ndarray:
        """Return (holdings, 2): what turns `recent_rates` into the discounted mean to come."""
        gram = self.moments[:, [[0, 1], [1, 2]]]
        ridge = _RIDGE * gram[:, :1, :1] + 1e-9
        return np.linalg.solve(gram + ridge * np.eye(2), self.moments[:, 3:, None])[:, :, 0]


def payments(candles: np.ndarray) -> np.ndarray:
    """Return the ratio that a long paid up to each open of `candles`; NaN where there is none."""
    return (candles["funding"] + candles["earlier_funding"]) / candles["open"]


def recent_rates(
    rates: np.ndarray, paid: np.ndarray, first: int, candle_minutes: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's latest and mean rate a candle, (rows, pairs, 2), and the `rates` after.

    `paid` (rows, pairs) are the `payments` from the candle number `first` on.
    """
    rates, found = rates.copy(), np.zeros((*paid.shape, 2))
    longest = max(_LONGEST_INTERVAL / candle_minutes, 1.0)
    _follow(rates, paid, first, longest, 1 - 0.5 ** (candle_minutes / 1440 / _MEAN_DAYS), found)
    return found, rates


@exact
def _follow(
    rates: np.ndarray, paid: np.ndarray, first: int, longest: float, speed: float, found: np.ndarray
) -> None:
    for pair in range(len(rates)):
        own = rates[pair]
        for row in range(len(paid)):
            age, amount = first + row - own[_PAID_AT], paid[row, pair]
            if abs(amount) > 0:
                own[_PAID_AT], own[_INTERVAL] = first + row, min(age, longest)
                own[_LATEST] = amount / own[_INTERVAL]
            elif age > 2 * own[_INTERVAL]:  # a rate of 0 leaves no other sign
                own[_LATEST] = 0.0
            own[_MEAN] += speed * (own[_LATEST] - own[_MEAN])
            found[row, pair, 0], found[row, pair, 1] = own[_LATEST], own[_MEAN]


@exact
def _regress(
    regressors: np.ndarray,
    paid: np.ndarray,
    holdings: np.ndarray,
    usual: float,
    traces: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Credit each row's rate to the rows before it, with eligibility traces."""
    for pair in range(len(traces)):
        for row in range(len(paid)):
            if np.isnan(paid[row, pair]):
                continue
            latest, mean = regressors[row, pair, 0], regressors[row, pair, 1]
            weight = 1 / (latest**2 + mean**2 + usual**2)
            terms = (latest**2, latest * mean, mean**2, latest, mean)
            for index in range(len(holdings)):
                trace = traces[pair, index]
                for term in range(_MOMENTS):
                    moments[index, term] += trace[term] * (latest if term >= 3 else 1.0)
                    trace[term] += (weight * terms[term] - trace[term]) / holdings[index]
