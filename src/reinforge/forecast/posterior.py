"""Which signals forecast now, and with what weights: Bayesian model averaging.

The models are those that forward selection meets: none, each signal alone, the best one with each
other signal, and so on. A further signal is judged on what the chosen ones leave of it, so copies
of a feature share one weight and one piece of evidence.

The odds of an edge are a mixture of likelihood ratios against "none", each a product of forecasts
made before their outcomes. Such a mixture may be looked at every day (Ville's inequality).
"""

from typing import NamedTuple

import numpy as np

from reinforge.forecast import dynamics
from reinforge.forecast.dynamics import ALIVE, LOG_BAYES_FACTOR, MEAN, SIGN, SQUARE

_MOST_SIGNALS = 8  # in a model
_SHORTLIST = 10  # signals that are weighed at each step; the others count as 0, which is cautious
_FURTHER = 0.7  # the prior odds of one more signal, beside a live one
_COLLINEAR = 0.02  # a signal with less than this share of its variance left is a copy
_NEGLIGIBLE = 0.01  # of the posterior
_WILD = 3.0  # a bin whose scores vary this many times more than usual counts for less
_TINY = 1e-30


class Posterior(NamedTuple):
    weights: np.ndarray  # (signals,) the means
    deviations: np.ndarray  # (signals,)
    alive: float  # the probability that some weight is not 0 now
    belief: float  # the same, less the chance that its sign is mistaken
    log_odds: float  # of `alive`, which rounds to 1


class _Step(NamedTuple):
    signals: np.ndarray  # (shortlist,) the best first
    log_weights: np.ndarray  # of the model that each one completes
    moments: np.ndarray  # (shortlist, 5) as `dynamics.weigh` gives them, in the signals' units
    loadings: np.ndarray  # (all signals,) on what was left of the best one


def infer(
    sums: np.ndarray,
    widths: np.ndarray,
    gram: np.ndarray,
    shares: np.ndarray,
    lives: np.ndarray,
    prior_odds: float,
    lone: int,
) -> Posterior:
    """Return the posterior of the present weights.

    `sums` is a history, (3, bins, signals), whose bins last `widths` years. `gram` is the signals'
    mean products, in units of the noise's variance. `shares` splits the `prior_odds` of an edge
    among the signals, and `lives` are the candles for which each persists. The signal `lone`
    changes through time, so its history cannot be compared with another's, and it joins no other.
    """
    scores, information, squares = sums
    # Correlated pairs and fat tails make the scores vary more than independent rows would.
    usual = squares.sum(axis=0) / (information.sum(axis=0) + _TINY)
    dispersion = np.maximum(usual, squares / (_WILD * information + _TINY)) + _TINY
    spreads = np.sqrt(gram.diagonal()) + _TINY
    left = 1.0 * ((usual > 0) & (shares > 0) & (gram.diagonal() > 0))  # of each one's variance
    log_shares = np.log(shares + _TINY)

    steps: list[_Step] = []
    factors: list[np.ndarray] = []  # the rows of the correlations' Cholesky factor
    log_path, log_total, dead = 0.0, 0.0, 1.0
    while len(steps) < _MOST_SIGNALS and log_path > log_total + np.log(_NEGLIGIBLE):
        free = np.where(left > _COLLINEAR, log_shares, -np.inf)
        signals, moments = _weigh_best(scores / dispersion, information / dispersion, widths, free)
        if not len(signals):
            break
        odds = dead * prior_odds + (1 - dead) * _FURTHER
        log_weights = log_path + np.log(odds) + log_shares[signals] + moments[:, LOG_BAYES_FACTOR]
        order = np.argsort(np.where(signals == lone, np.inf, -log_weights), kind="stable")
        signals, moments, log_weights = signals[order], moments[order], log_weights[order]
        best, log_path, dead = signals[0], log_weights[0], dead * (1 - moments[0, ALIVE])
        log_total = np.logaddexp(log_total, np.logaddexp.reduce(log_weights))

        factor = gram[best] / (spreads * spreads[best]) - sum(own * own[best] for own in factors)
        factors.append(factor := factor / np.sqrt(left[best]))
        loadings = factor * spreads / (np.sqrt(left[best]) * spreads[best])
        steps.append(_Step(signals, log_weights, moments, loadings))

        partial = np.clip(factor / np.sqrt(np.maximum(left, _COLLINEAR)), -1, 1)
        partial[[best, lone]] = 1.0
        own = information[:, best, None]
        scores = scores - partial * np.sqrt(information / (own + _TINY)) * scores[:, best, None]
        scores *= own > 0
        information = information * (1 - partial**2) * (own > 0)
        # In a single bin, two slow signals are correlated by chance.
        explained = (moments[0, MEAN] * spreads[best]) ** 2 * left[best]
        dispersion = dispersion * (1 + explained * np.minimum(lives, lives[best]))
        left = left * (1 - partial**2)
    return _average(steps, log_total, len(shares))


def _weigh_best(
    scores: np.ndarray, information: np.ndarray, widths: np.ndarray, log_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh the signals that do best over some stretch from the start, or up to now."""
    recent, known = np.cumsum(scores[::-1], axis=0), np.cumsum(information[::-1], axis=0)
    floor = 0.02 * known[-1] + _TINY  # so that luck over a few days does not fill the list
    earlier = (recent[-1] - recent) ** 2 / (known[-1] - known + floor)
    promise = 0.5 * np.maximum(recent**2 / (known + floor), earlier).max(axis=0) + log_shares
    promise[known[-1] <= 0] = -np.inf
    signals = np.argsort(-promise, kind="stable")[:_SHORTLIST]
    signals = signals[np.isfinite(promise[signals])]

    scores, information = scores.T[signals], information.T[signals]
    yearly = np.sqrt(known[-1, signals] / ((information > 0) @ widths))[:, None]
    moments = np.empty((len(signals), 5))
    dynamics.weigh(
        np.ascontiguousarray(scores / yearly),
        np.ascontiguousarray(information / yearly**2),
        widths,
        dynamics.LAWS,
        moments,
    )
    moments[:, [MEAN, SQUARE]] /= yearly ** [1, 2]
    return signals, moments


def _average(steps: list[_Step], log_total: float, count: int) -> Posterior:
    """Average the models. Each step's signals are coefficients of what earlier steps left."""
    weights, variances = np.zeros((2, count))
    deeper = alive = belief = 0.0  # summed over the models of this step and the later ones
    for step in reversed(steps):
        chances, best = np.exp(step.log_weights - log_total), step.signals[0]
        chances[0] += deeper
        means = chances * step.moments[:, MEAN]
        variances[step.signals] += chances * step.moments[:, SQUARE] - means**2
        weights[best] -= step.loadings @ weights
        weights[step.signals] += means
        sure = np.abs(step.moments[:, SIGN])
        alive = chances @ step.moments[:, ALIVE] + (1 - step.moments[0, ALIVE]) * alive
        belief = chances @ sure + (1 - sure[0]) * belief
        deeper = chances.sum()
    log_odds = np.log(max(alive, _TINY)) - np.log(max(1 - alive, 1e-15))
    deviations = np.sqrt(np.maximum(variances, 0))
    return Posterior(weights, deviations, min(alive, 1.0), min(belief, 1.0), float(log_odds))
