"""What a forecast learns from: returns, with their units, their weights and the pairs' betas."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reinforge.compiled import on_matrices

# An order decided at a row's close fills at the next open, and earns until the open after.
DELAY = 2

_COUNT, _SLOW, _FAST, _SHARED = range(4)  # a volatility's state: mean absolute returns
_TOTAL, _RESIDUAL, _BETA = slice(0, 4), slice(4, 8), slice(8, 10)  # the rows of a pair's state
_WARM_UP = 10  # returns
_DEVIATION = 1.33  # over the mean absolute return, with fat tails
# Only against a bad print. Clipping real squeezes would make a short look better than it is.
_CLIP = 30.0
_MEMORY_DAYS, _LEAST_MEMORY = 90, 250  # of the slow estimates; the second is in candles
_BETA_PRIOR = 8.0  # a beta of 1 counts as this many returns


class Outcomes(NamedTuple):
    """Each is (rows, pairs), and 0 where the return is not known."""

    returns: np.ndarray  # in units
    precisions: np.ndarray  # the inverse of the deviation that was expected of them
    exposures: np.ndarray | None = None  # of a relative return to the market's, in units


@dataclass(eq=False)
class Tracker:
    """Follows each pair's volatility and beta, by name, and the market's volatility."""

    pairs: np.ndarray  # (pairs,) of str
    state: np.ndarray  # (10, pairs)
    market: np.ndarray  # (4, 1)

    @classmethod
    def empty(cls) -> "Tracker":
        return cls(np.zeros(0, str), np.zeros((_BETA.stop, 0)), np.zeros((_SHARED + 1, 1)))

    def columns(self, pairs: tuple[str, ...]) -> np.ndarray:
        """Return the places of `pairs`, and make room for those that are new."""
        places = {pair: place for place, pair in enumerate(self.pairs.tolist())}
        columns = np.array([places.setdefault(pair, len(places)) for pair in pairs])
        self.pairs = np.array(list(places))
        self.state = np.pad(self.state, [(0, 0), (0, len(places) - self.state.shape[1])])
        return columns

    def is_new(self, columns: np.ndarray) -> np.ndarray:
        return self.state[_COUNT, columns] == 0

    def betas(self) -> np.ndarray:
        covariances, variances = self.state[_BETA]
        return (covariances + _BETA_PRIOR) / (variances + _BETA_PRIOR)

    def market_unit(self) -> float:
        return _DEVIATION * float(self.market[_SLOW, 0])

    def relative_units(self) -> np.ndarray:
        """Return (pairs,), and 0 for one that is too new.

        An edge may be in proportion to a pair's volatility, or the same for all. This unit lies
        half way between, which costs little in either case.
        """
        count, slow = self.state[_RESIDUAL][: _SLOW + 1]
        slow = slow * (count >= _WARM_UP)
        return _DEVIATION * np.sqrt(slow * slow.sum() / max(np.count_nonzero(slow), 1))

    def whole(
        self, returns: np.ndarray, units: np.ndarray, columns: np.ndarray, minutes: float
    ) -> Outcomes:
        """Take in `returns`, (rows, pairs) with NaN where unknown, and return them in `units`."""
        return _outcomes(*self._follow(returns, _TOTAL, columns, minutes), units)

    def split(
        self, returns: np.ndarray, columns: np.ndarray, minutes: float
    ) -> tuple[Outcomes, Outcomes]:
        """As `whole`, for the pairs' mean return and for each one's return against it."""
        betas, units = self.betas()[columns], self.relative_units()[columns]
        market_unit, memory = self.market_unit(), _memory(minutes)
        returns, deviations = self._follow(returns, _TOTAL, columns, minutes)
        known = deviations > 0
        filled, counts = np.where(known, returns, 0.0), known.sum(axis=1, keepdims=True)
        mean = filled.sum(axis=1, keepdims=True) / np.where(counts, counts, np.nan)
        market, market_deviations = mean.copy(), np.zeros_like(mean)
        _follow(market, self.market, memory, market_deviations)
        residuals = np.where(known, returns - betas * mean, np.nan)
        relative = _outcomes(*self._follow(residuals, _RESIDUAL, columns, minutes), units)

        seen = np.where(market_deviations > 0, mean, 0.0) * known
        weighted = seen / np.where(market_deviations > 0, market_deviations, 1.0) ** 2
        sums = np.array([(weighted * filled).sum(axis=0), (weighted * seen).sum(axis=0)])
        kept = (1 - 1 / memory) ** known.sum(axis=0)
        self.state[_BETA, columns] = kept * self.state[_BETA, columns] + sums
        exposures = known * betas / np.where(units > 0, units, np.inf)
        timing = _outcomes(market, market_deviations, np.array(market_unit))
        return timing, relative._replace(exposures=exposures)

    def _follow(
        self, returns: np.ndarray, rows: slice, columns: np.ndarray, minutes: float
    ) -> tuple[np.ndarray, np.ndarray]:
        state = np.ascontiguousarray(self.state[rows, columns])
        returns, deviations = returns.copy(), np.zeros(returns.shape)
        _follow(returns, state, _memory(minutes), deviations)
        self.state[rows, columns] = state
        return returns, deviations


def _memory(minutes: float) -> float:
    return float(max(_MEMORY_DAYS * 1440 / minutes, _LEAST_MEMORY))


def _outcomes(returns: np.ndarray, deviations: np.ndarray, units: np.ndarray) -> Outcomes:
    known = (deviations > 0) & (units > 0)
    return Outcomes(
        np.divide(returns, units, out=np.zeros(known.shape), where=known),
        np.divide(units, deviations, out=np.zeros(known.shape), where=known),
    )


@on_matrices
def _follow(returns: np.ndarray, state: np.ndarray, memory: float, deviations: np.ndarray) -> None:
    """Give each return the deviation that the earlier ones predict, or 0, and clip it in place.

    That mixes the pair's recent moves, those of all pairs, and its usual ones, so that a lull
    cannot take all the weight.
    """
    for row in range(returns.shape[0]):
        surprise, counted = 0.0, 0
        for pair in range(returns.shape[1]):
            if not np.isfinite(returns[row, pair]):
                continue
            size, slow, fast = abs(returns[row, pair]), state[_SLOW, pair], state[_FAST, pair]
            if state[_COUNT, pair] >= _WARM_UP and slow > 1e-9:
                expected = 0.5 * fast + (0.3 * state[_SHARED, pair] + 0.2) * slow
                deviations[row, pair] = _DEVIATION * expected
                limit = _CLIP * _DEVIATION * max(expected, slow)
                returns[row, pair] = min(max(returns[row, pair], -limit), limit)
                size = min(size, 8 * max(expected, slow))  # one wild candle silences no weeks
                surprise, counted = surprise + size / slow, counted + 1
            else:
                state[_SHARED, pair] = 1.0
            state[_COUNT, pair] += 1
            state[_SLOW, pair] += (size - slow) / min(state[_COUNT, pair], memory)
            state[_FAST, pair] += (size - fast) / min(state[_COUNT, pair], 20.0)
        for pair in range(returns.shape[1]):
            if deviations[row, pair] > 0:
                state[_SHARED, pair] += (surprise / counted - state[_SHARED, pair]) / 10
