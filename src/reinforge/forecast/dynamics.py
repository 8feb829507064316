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

from reinforge.compiled import on_matrices

# The columns of what `weigh` returns. The moments are of the present weight.
LOG_BAYES_FACTOR, ALIVE, MEAN, SQUARE, SIGN = range(5)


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
    """Fill `out`, (signals, 5), from the scores and information in `history`, (2, all, bins).

    A bin's score is normal, with the mean weight * information and the variance information. The
    Bayes factor is against a weight that was always 0. SIGN is P(positive) - P(negative).
    """
    for place, signal in enumerate(signals):
        first, years, yearly = len(widths), 0.0, 0.0
        for index in range(len(widths)):
            if history[1, signal, index] > 0:
                first = min(first, index)
                years, yearly = years + widths[index], yearly + history[1, signal, index]
        yearly, count, total = math.sqrt(yearly / years), len(widths) - first, out[place]
        # Likelihoods are held relative to the best possible one, so that none overflows.
        own, known, best, bound = np.zeros(count), np.zeros(count), np.zeros(count), 0.0
        for index in range(count):
            own[index] = history[0, signal, first + index] / yearly
            known[index] = history[1, signal, first + index] / yearly**2
            best[index] = 0.5 * own[index] ** 2 / known[index] if known[index] > 0 else 0.0
            bound += best[index]
        for column in range(5):
            total[column] = 0.0
        _add_changes(own, known, widths[first:], best, laws, total)
        for law in laws.drifts:
            _add_drift(own, known, widths[first:], bound, law, total)
        likelihood = max(total[0], 1e-300)
        total[LOG_BAYES_FACTOR] = math.log(likelihood) + bound if total[0] > 0 else -700.0
        total[ALIVE] /= likelihood
        total[MEAN] /= likelihood * yearly
        total[SQUARE] /= likelihood * yearly**2
        total[SIGN] /= likelihood


@on_matrices
def _add_changes(
    scores: np.ndarray,
    information: np.ndarray,
    widths: np.ndarray,
    best: np.ndarray,
    laws: Laws,
    total: np.ndarray,
) -> None:
    """Sum over every way to cut the bins into stretches, by dynamic programming."""
    count = len(scores)
    stretches = np.zeros((count, count))  # the likelihood of one weight from a bin to a later one
    present = np.zeros((count, 5))  # the same, times its moments, of those that last until now
    for first in range(count):
        score = known = bound = 0.0
        for last in range(first, count):
            score, known, bound = (
                score + scores[last],
                known + information[last],
                bound + best[last],
            )
            for size in range(len(laws.sizes)):
                chance, prior = laws.sizes[size, 0], laws.sizes[size, 2] ** 2
                variance = prior / (1 + prior * known)
                sides = 2 if laws.sizes[size, 1] else 1
                scale = chance * math.sqrt(variance / prior) / sides
                for side in range(sides):
                    centre = (2 * side - 1) * laws.sizes[size, 1]
                    mean = variance * (score + centre / prior)
                    exponent = 0.5 * (mean**2 / variance - centre**2 / prior) - bound
                    likelihood = scale * math.exp(exponent)
                    stretches[first, last] += likelihood
                    if last == count - 1:
                        _add(present[first], likelihood, mean, variance)

    begins = np.zeros(count)  # the weight of a stretch that begins at each bin, and has lasted
    for law in laws.hazards:
        unborn, dead = 1.0, 0.0
        begins[0] = 1.0
        for last in range(count):
            nothing = math.exp(-best[last])
            unborn, dead = unborn * nothing, dead * nothing
            if last == count - 1:
                break
            span = 0.5 * (widths[last] + widths[last + 1])
            change, changed = -math.expm1(-law[1] * span), 0.0
            for first in range(last + 1):
                changed += change * begins[first] * stretches[first, last]
                begins[first] *= 1 - change
            reborn = 0.5 * change * dead
            begins[last + 1] = laws.births * span * unborn + (1 - laws.ends) * changed + reborn
            dead += laws.ends * changed - reborn
        total[0] += law[0] * dead
        for first in range(count):
            for column in range(5):
                total[column] += law[0] * begins[first] * present[first, column]


@on_matrices
def _add_drift(
    scores: np.ndarray,
    information: np.ndarray,
    widths: np.ndarray,
    best: float,
    law: np.ndarray,
    total: np.ndarray,
) -> None:
    """Run a Kalman filter of the weight and of its slope over `rate`, which vary alike."""
    prior, rate = law[1] ** 2, math.sqrt(3) / law[2]
    mean, slope, variance, cross, slope_variance = 0.0, 0.0, prior, 0.0, prior
    log_likelihood = -best
    for index in range(len(scores)):
        # A wide bin shows the weight's mean over it, which varies less.
        seen = (1 + (rate * widths[index]) ** 2 / 6) ** -0.25
        score, known = seen * scores[index], seen**2 * information[index]
        surprise, shrink = score - known * mean, 1 / (1 + known * variance)
        log_likelihood += mean * (score - 0.5 * known * mean)
        log_likelihood += 0.5 * (surprise**2 * variance * shrink + math.log(shrink))
        mean, slope = mean + variance * shrink * surprise, slope + cross * shrink * surprise
        slope_variance -= cross**2 * known * shrink
        variance, cross = variance * shrink, cross * shrink

        step = 0.5 * rate * (widths[index] + widths[min(index + 1, len(scores) - 1)])
        decay = math.exp(-step)
        a, b, d = decay * (1 + step), decay * step, decay * (1 - step)
        mean, slope = a * mean + b * slope, d * slope - b * mean
        p, q = variance - prior, slope_variance - prior
        variance = prior + a * a * p + 2 * a * b * cross + b * b * q
        slope_variance = prior + b * b * p - 2 * b * d * cross + d * d * q
        cross = -a * b * p + (a * d - b * b) * cross + b * d * q
    _add(total, law[0] * math.exp(log_likelihood), mean, variance)


@on_matrices
def _add(total: np.ndarray, likelihood: float, mean: float, variance: float) -> None:
    total[0] += likelihood
    total[ALIVE] += likelihood
    total[MEAN] += likelihood * mean
    total[SQUARE] += likelihood * (mean**2 + variance)
    total[SIGN] += likelihood * math.erf(mean / math.sqrt(2 * variance))
