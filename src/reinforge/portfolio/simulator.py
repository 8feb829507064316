"""The Planner's convex step through many candles, and the gradient of the weights that it takes.

The gradient is that of the optimum itself, by the implicit function theorem. A pair that trades
follows its terms, against the other such pairs and the limits that bind. A pair that rests passes
its gradient on to the candle before.
"""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.portfolio.optimiser import (
    HELD,
    IMPACT,
    LOWER,
    SPECIFIC,
    UPPER,
    _dot,
    _newton,
    _respond,
    _solve,
)

LEAST_EQUITY = 0.1  # of that before a candle, so that a ruin leaves finite weights


class Problems(NamedTuple):
    """One problem of `optimiser.optimise` for each row, at a risk aversion of 1.

    The first six are (rows, pairs), and the rows are equally long episodes, one after another.
    """

    expected: np.ndarray
    cost: np.ndarray
    impact: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    specific: np.ndarray
    loadings: np.ndarray  # (rows, pairs, factors)
    limits: np.ndarray  # (rows, 3), in the order of `Limits`


class Gradients(NamedTuple):
    """By the fields of `Problems`. `loadings` is by the log of each row's common variance."""

    expected: np.ndarray
    cost: np.ndarray
    impact: np.ndarray
    specific: np.ndarray
    loadings: np.ndarray


class Rollout:
    """Solves the problems in turn. Its `weights` and `trades` are (rows, pairs)."""

    def __init__(self, problems: Problems, returns: np.ndarray, first_held: np.ndarray) -> None:
        """`returns` (rows, pairs) follow each row, and `first_held` is (episodes, pairs)."""
        rows, pairs, factors = problems.loadings.shape
        if (returns.shape, first_held.shape[1:], rows % len(first_held)) != (
            (rows, pairs),
            (pairs,),
            0,
        ):
            raise ValueError(f"{returns.shape} and {first_held.shape} do not fit {rows, pairs}")
        self._length, self._returns = rows // len(first_held), np.ascontiguousarray(returns)
        self._given = np.stack([problems.expected, 0 * returns, *problems[1:6]], axis=1)
        self._given[:: self._length, HELD] = first_held
        self._loadings = np.ascontiguousarray(problems.loadings)
        self._vectors = np.zeros((rows, 4, factors + 2))
        self._matrices = np.empty((2, factors + 2, factors + 2))
        self.weights = np.empty((rows, pairs))
        _forward(
            *(self._given, self._loadings, self._returns, self._length, self._vectors),
            *(self._matrices, self.weights, np.ascontiguousarray(problems.limits)),
        )
        self.held = self._given[:, HELD]
        self.trades = self.weights - self.held

    def gradients(self, by_weights: np.ndarray, by_trades: np.ndarray) -> Gradients:
        """From an objective's gradients by `weights` and by `trades`, return those by the terms."""
        pulls = np.array([by_weights + by_trades, -by_trades], dtype=np.float64)
        if pulls.shape[1:] != self.weights.shape:
            raise ValueError(f"Gradients of the shape {pulls.shape[1:]} for {self.weights.shape}")
        moves = np.zeros_like(self.weights)
        _backward(
            *(self._given, self._loadings, self._returns, self._length, self._vectors),
            *(self._matrices, self.weights, pulls, moves, np.empty((2, moves.shape[1]))),
        )
        costs = -moves * np.sign(self.trades)
        common = -np.einsum("ti,tik,tk->t", moves, self._loadings, self._vectors[:, 0, :-2])
        impact = 1.5 * costs * np.sqrt(np.abs(self.trades))
        return Gradients(moves, costs, impact, -moves * self.weights, common)


@exact
def _forward(
    given: np.ndarray,
    loadings: np.ndarray,
    returns: np.ndarray,
    length: int,
    vectors: np.ndarray,
    matrices: np.ndarray,
    weights: np.ndarray,
    limits: np.ndarray,
) -> None:
    for row in range(len(given)):
        gross, net, weight = limits[row, 0], limits[row, 1], limits[row, 2]
        _solve(given[row], loadings[row], gross, net, weight, weights[row], vectors[row], matrices)
        if (row + 1) % length:
            equity = _growth(weights[row], returns[row])
            for i in range(weights.shape[1]):
                given[row + 1, HELD, i] = weights[row, i] * (1 + returns[row, i]) / equity


@exact
def _backward(
    given: np.ndarray,
    loadings: np.ndarray,
    returns: np.ndarray,
    length: int,
    vectors: np.ndarray,
    matrices: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    moves: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill in `moves`, the gradient by the expected returns. `pulls` are by weights and held."""
    factors, responses = loadings.shape[2], work[0]
    for row in range(len(given) - 1, -1, -1):
        own, now, pull = given[row], weights[row], pulls[0, row]
        if (row + 1) % length:  # what the next row's holdings pass back
            equity = _growth(now, returns[row])
            through = _dot(pulls[1, row + 1], given[row + 1, HELD]) * (equity > LEAST_EQUITY)
            for i in range(len(now)):
                later = pulls[1, row + 1, i] * (1 + returns[row, i])
                pull[i] += (later - through * returns[row, i]) / equity

        dual, sums, prices = vectors[row, 0], vectors[row, 2], vectors[row, 3]
        _respond(own, loadings[row], dual, work[1], sums, matrices[0])
        for k in range(len(sums)):
            sums[k] = 0.0
        scale = 0.0
        for i in range(len(now)):
            trade, responses[i] = abs(now[i] - own[HELD, i]), 0.0
            scale += 1 / own[SPECIFIC, i]
            if trade and own[LOWER, i] < now[i] < own[UPPER, i] and (now[i] or not dual[-1]):
                responses[i] = 1 / (own[SPECIFIC, i] + 0.75 * own[IMPACT, i] / math.sqrt(trade))
                for k in range(factors):
                    sums[k] += responses[i] * pull[i] * loadings[row, i, k]
                sums[-2] += responses[i] * pull[i]
                sums[-1] += responses[i] * pull[i] * np.sign(now[i])
        _newton(matrices[0], sums, dual[-2] != 0, dual[-1] > 0, scale, matrices[1], prices)

        for i in range(len(now)):
            shared = _dot(loadings[row, i], prices) + prices[-2] + prices[-1] * np.sign(now[i])
            if responses[i]:
                moves[row, i] = responses[i] * (pull[i] - shared)
                pulls[1, row, i] += pull[i] - shared - own[SPECIFIC, i] * moves[row, i]
            elif now[i] == own[HELD, i] and own[LOWER, i] < now[i] < own[UPPER, i]:
                pulls[1, row, i] += pull[i] - shared


@exact
def _growth(weights: np.ndarray, returns: np.ndarray) -> float:
    return max(1 + _dot(weights, returns), LEAST_EQUITY)
