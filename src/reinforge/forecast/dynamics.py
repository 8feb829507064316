"""How one signal's weight may move through time, and what its history says of it now.

Two families of laws are averaged by their likelihood, which is how a signal's memory is learned.
In one, the weight is constant between changes, at which it ends or is drawn afresh. In the other
it drifts smoothly, as a Matern 3/2 process that a Kalman filter follows.

Time is in years. A weight is in units of the t-statistic that a year of it would earn, which is
its annual Sharpe ratio before costs, so the same laws serve any timeframe and number of pairs.
"""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact, inlined, on_matrices, vectorised

# The columns of what `weigh` returns. The moments are of the present weight.
LOG_BAYES_FACTOR, ALIVE, MEAN, SQUARE, SIGN = range(5)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


class Laws(NamedTuple):
    sizes: np.ndarray  # rows of a probability, a mean (of either sign) and a deviation
    hazards: np.ndarray  # rows of a probability and the changes a year
    drifts: np.ndarray  # rows of a probability, a deviation and a length scale
    births: float  # the prior weight of an edge that begins in a year, against one from the start
    ends: float  # the share of the changes that end an edge


LAWS = Laws(
    sizes=np.array([[0.6, 3.8, 1.2], [0.34, 8.0, 3.5], [0.06, 0.0, 120.0]]),
    hazards=np.array([[0.35, 0.08], [0.25, 1.0], [0.02, 4.0]]),
    drifts=np.array([[0.22, 5.0, 0.4], [0.1, 7.0, 0.25], [0.05, 12.0, 0.5], [0.01, 30.0, 0.1]]),
    births=0.15,
    ends=0.6,
)


@on_matrices
def weigh(
    history: np.ndarray, signals: np.ndarray, widths: np.ndarray, laws: Laws, out: np.ndarray
) -> None:
    """Fill `out`, (signals, 5), from the scores and information in `history`, (2, bins, all).

    A bin's score is normal, with the mean weight * information and the variance information. The
    Bayes factor is against a weight that was always 0. SIGN is P(positive) - P(negative).
    """
    bins = len(widths)
    own, stretches = np.empty((4, bins)), np.empty((4, bins * (bins + 1) // 2))
    present = np.empty((bins, 5))
    changes, motions = np.empty((len(laws.hazards), bins)), np.empty((len(laws.drifts), bins, 3))
    for index in range(bins):
        span = 0.5 * (widths[index] + widths[min(index + 1, bins - 1)])
        for law in range(len(changes)):
            changes[law, index] = -math.expm1(-laws.hazards[law, 1] * span)
        for law in range(len(motions)):
            rate = math.sqrt(3) / laws.drifts[law, 2]
            # A wide bin shows the weight's mean over it, which varies less.
            motions[law, index, 0] = 1 / math.sqrt(math.sqrt(1 + (rate * widths[index]) ** 2 / 6))
            motions[law, index, 1], motions[law, index, 2] = rate * span, math.exp(-rate * span)
    for place in range(len(signals)):
        _weigh_one(
            history,
            signals[place],
            widths,
            laws,
            changes,
            motions,
            own,
            stretches,
            present,
            out[place],
        )


@exact
def _weigh_one(
    history: np.ndarray,
    signal: int,
    widths: np.ndarray,
    laws: Laws,
    changes: np.ndarray,
    motions: np.ndarray,
    own: np.ndarray,
    stretches: np.ndarray,
    present: np.ndarray,
    total: np.ndarray,
) -> None:
    first, years, yearly = len(widths), 0.0, 0.0
    for index in range(len(widths)):
        if history[1, index, signal] > 0:
            first = min(first, index)
            years, yearly = years + widths[index], yearly + history[1, index, signal]
    yearly, count, bound = math.sqrt(yearly / years), len(widths) - first, 0.0
    # Likelihoods are held relative to the best possible one, so that none overflows.
    scores, known, best = own[0, :count], own[1, :count], own[2, :count]
    for index in range(count):
        scores[index] = history[0, first + index, signal] / yearly
        known[index] = history[1, first + index, signal] / yearly**2
        best[index] = 0.5 * scores[index] ** 2 / known[index] if known[index] > 0 else 0.0
        bound += best[index]
    for column in range(5):
        total[column] = 0.0
    _fill_stretches(scores, known, best, laws.sizes, stretches, present)
    for law in range(len(changes)):
        chance, own_changes = laws.hazards[law, 0], changes[law, first:]
        _add_changes(
            chance, own_changes, widths[first:], best, laws, stretches[3], present, own[3], total
        )
    for law in range(len(motions)):
        _add_drift(scores, known, motions[law, first:], bound, laws.drifts[law], total)
    likelihood = max(total[0], 1e-300)
    total[LOG_BAYES_FACTOR] = math.log(likelihood) + bound if total[0] > 0 else -700.0
    total[ALIVE] /= likelihood
    total[MEAN] /= likelihood * yearly
    total[SQUARE] /= likelihood * yearly**2
    total[SIGN] /= likelihood


@vectorised
def _fill_stretches(
    scores: np.ndarray,
    information: np.ndarray,
    best: np.ndarray,
    sizes: np.ndarray,
    stretches: np.ndarray,
    present: np.ndarray,
) -> None:
    """Fill `stretches[3]` with the likelihood of one weight from each bin to each later one.

    They are in the order of their last bin, and then of their first. `present` gets the same, times
    its moments, of those that last until now.
    """
    totals, knowns, bounds, likelihoods = stretches[0], stretches[1], stretches[2], stretches[3]
    count, length = len(scores), 0
    for last in range(count):
        score = known = bound = 0.0
        for first in range(last, -1, -1):
            score, known, bound = (
                score + scores[first],
                known + information[first],
                bound + best[first],
            )
            place = length + first
            totals[place], knowns[place], bounds[place], likelihoods[place] = (
                score,
                known,
                bound,
                0.0,
            )
        length += last + 1
        for column in range(5):
            present[last, column] = 0.0
    for size in range(len(sizes)):
        prior, sides = sizes[size, 2] ** 2, 2 if sizes[size, 1] else 1
        for side in range(sides):
            chance, centre = sizes[size, 0] / sides, (2 * side - 1) * sizes[size, 1]
            for place in range(length - count):
                own = _one_weight(totals[place], knowns[place], bounds[place], centre, prior)
                likelihoods[place] += chance * own[0]
            for first in range(count):
                place = length - count + first
                own = _one_weight(totals[place], knowns[place], bounds[place], centre, prior)
                _add(present[first], chance * own[0], own[1], own[2])


@vectorised
def _one_weight(
    score: float, known: float, bound: float, centre: float, prior: float
) -> tuple[float, float, float]:
    """Return the likelihood of a weight with a normal prior, and its mean and variance."""
    shrink, pull = 1 / (1 + prior * known), score + centre / prior
    exponent = 0.5 * (prior * shrink * pull**2 - centre**2 / prior) - bound
    return math.sqrt(shrink) * _exp(exponent), prior * shrink * pull, prior * shrink


@inlined
def _exp(exponent: float) -> float:
    """To nine digits, for one of at most 0. Unlike the C library's, it can be vectorised."""
    small, value = max(exponent, -690.0) / 1024, 0.0
    for term in _TAYLOR:
        value = value * small + term
    for _ in range(10):
        value *= value
    return value if exponent > -690.0 else 0.0


@vectorised
def _add_changes(
    chance: float,
    changes: np.ndarray,
    widths: np.ndarray,
    best: np.ndarray,
    laws: Laws,
    stretches: np.ndarray,
    present: np.ndarray,
    begins: np.ndarray,
    total: np.ndarray,
) -> None:
    """Sum over every way to cut the bins into stretches, by dynamic programming.

    `changes` are the chances of one after each bin. `begins` becomes the weight of a stretch that
    begins at each bin, and has lasted.
    """
    unborn, dead, begins[0] = 1.0, 0.0, 1.0
    for last in range(len(best)):
        nothing = math.exp(-best[last])
        unborn, dead = unborn * nothing, dead * nothing
        if last == len(best) - 1:
            break
        span, change, changed = 0.5 * (widths[last] + widths[last + 1]), changes[last], 0.0
        for first in range(last + 1):
            changed += change * begins[first] * stretches[last * (last + 1) // 2 + first]
            begins[first] *= 1 - change
        reborn = 0.5 * change * dead
        begins[last + 1] = laws.births * span * unborn + (1 - laws.ends) * changed + reborn
        dead += laws.ends * changed - reborn
    total[0] += chance * dead
    for first in range(len(best)):
        for column in range(5):
            total[column] += chance * begins[first] * present[first, column]


@exact
def _add_drift(
    scores: np.ndarray,
    information: np.ndarray,
    motions: np.ndarray,
    best: float,
    law: np.ndarray,
    total: np.ndarray,
) -> None:
    """Run a Kalman filter of the weight and of its slope over a length scale, which vary alike."""
    prior, log_likelihood, shrunk = law[1] ** 2, -best, 1.0
    mean, slope, variance, cross, slope_variance = 0.0, 0.0, prior, 0.0, prior
    for index in range(len(scores)):
        seen, step, decay = motions[index, 0], motions[index, 1], motions[index, 2]
        score, known = seen * scores[index], seen**2 * information[index]
        surprise, shrink = score - known * mean, 1 / (1 + known * variance)
        log_likelihood += mean * (score - 0.5 * known * mean)
        log_likelihood += 0.5 * surprise**2 * variance * shrink
        mean, slope = mean + variance * shrink * surprise, slope + cross * shrink * surprise
        slope_variance -= cross**2 * known * shrink
        variance, cross, shrunk = variance * shrink, cross * shrink, shrunk * shrink

        a, b, d = decay * (1 + step), decay * step, decay * (1 - step)
        mean, slope = a * mean + b * slope, d * slope - b * mean
        p, q = variance - prior, slope_variance - prior
        variance = prior + a * a * p + 2 * a * b * cross + b * b * q
        slope_variance = prior + b * b * p - 2 * b * d * cross + d * d * q
        cross = -a * b * p + (a * d - b * b) * cross + b * d * q
    _add(total, law[0] * math.exp(log_likelihood) * math.sqrt(shrunk), mean, variance)


@inlined
def _add(total: np.ndarray, likelihood: float, mean: float, variance: float) -> None:
    total[0] += likelihood
    total[ALIVE] += likelihood
    total[MEAN] += likelihood * mean
    total[SQUARE] += likelihood * (mean**2 + variance)
    total[SIGN] += likelihood * math.erf(mean / math.sqrt(2 * variance))
