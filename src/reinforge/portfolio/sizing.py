"""The risk aversion that brings a book to its target volatility, if its edge deserves that.

A reference book trades the same forecasts at a risk aversion of 1, with costs and without caps. Its
volatility is about the Sharpe ratio that they promise after costs. The real book is that one scaled
to the target, but never by more than a good Sharpe ratio would be, so noise stays small.
"""

from typing import NamedTuple

import numpy as np

from reinforge.portfolio.risk import reindexed
from reinforge.settings.portfolio import PortfolioSettings

# Sharpe ratios of a year.
_NO_EDGE = 0.15  # up to which nothing is held
_SOME_EDGE = 0.35  # from which the size is in proportion to it
_FULL_EDGE = 0.7  # from which the book has the target volatility
_STRONG_EDGE = 3.0

_SURPRISE = 9.0  # the most that a period's variance counts for, in recent or strong ones
_RECENT_DAYS, _USUAL_DAYS = 14, 180  # half-lives
_MOST_WANTED_GROSS = 1.15  # of max_gross. More would only crowd the book into a few pairs


class Sizing(NamedTuple):
    reference: np.ndarray  # (pairs,) the reference book's weights
    # Decayed sums of 1, of its variance a year and of its gross.
    recent: np.ndarray  # (3,)
    usual: np.ndarray  # (3,) over the time with an edge, so that one that fades is not scaled up

    @classmethod
    def empty(cls, pairs: int) -> "Sizing":
        return cls(np.zeros(pairs), np.zeros(3), np.zeros(3))

    def for_pairs(self, index: np.ndarray) -> "Sizing":
        return self._replace(reference=reindexed(self.reference, index))

    def partial_fit(self, books: np.ndarray, variance: float, days: float) -> "Sizing":
        """Learn the reference `books` (rows, pairs) of so many `days`, and their mean variance."""
        # One wild forecast must not shrink the book for months.
        most = _SURPRISE * max(self.recent[1] / max(self.recent[0], 1e-9), _STRONG_EDGE**2)
        share = most / max(variance, most)
        new = days * np.array(
            [1.0, share * variance, share**0.5 * np.abs(books).sum(axis=1).mean()]
        )
        recent = 0.5 ** (days / _RECENT_DAYS) * self.recent + new
        usual = 0.5 ** (days / _USUAL_DAYS) * self.usual + _conviction(variance**0.5) * new
        return Sizing(books[-1], recent, usual)

    def risk_aversion(self, settings: PortfolioSettings) -> float:
        """It is infinite where there is no edge."""
        recent, usual = (sums[1:] / max(sums[0], 1e-9) for sums in (self.recent, self.usual))
        if not (conviction := _conviction(recent[0] ** 0.5)):
            return np.inf
        variance, gross = np.maximum(recent, usual)
        for_volatility = max(variance**0.5, _FULL_EDGE) / settings.target_volatility
        for_gross = gross / (_MOST_WANTED_GROSS * settings.max_gross)
        return float(max(for_volatility / conviction, for_gross))


def _conviction(sharpe: float) -> float:
    return min(max((sharpe - _NO_EDGE) / (_SOME_EDGE - _NO_EDGE), 0.0), 1.0)
