"""The passes over a period's rows."""

import math
from typing import Any

import numpy as np

from reinforge.compiled import vectorised
from reinforge.forecast.signals import fill_row, start_means

_single: Any = np.float32  # a Python float would double the work of the inner loops
_ZERO = _single(0)
_ROUNDING = 1e-7  # of the information of a signal with a deviation of 1


@vectorised
def add_scores(
    standard: np.ndarray,
    usable: np.ndarray,
    recipe: tuple,
    outcomes: np.ndarray,
    weights: np.ndarray,
    sampled: np.ndarray,
    scratch: tuple,
    sums: np.ndarray,
    record: np.ndarray,
    sample: np.ndarray,
) -> None:
    """Fill `sums`, (3, count), with a history's statistics of the last rows of `standard`.

    `outcomes`, (2 or 3, rows, pairs), are the fields of `Outcomes`. Its returns become the scores
    that the `weights` leave. All pairs' scores of a date count as one, whatever ties them together.
    `sample` gets the signals where `sampled`, (rows, pairs), as the regression weighs them.
    """
    (blend, slots, shapes), (totals, signals, dated) = recipe, scratch
    returns, precisions, lead = outcomes[0], outcomes[1], len(standard) - outcomes.shape[1]
    total, information, score = dated[0], dated[1], dated[2]
    whole = explained = seen = 0.0
    taken, count = 0, signals.shape[1]
    start_means(standard, lead, totals)
    for row in range(len(returns)):
        fill_row(standard, usable, lead + row, blend, slots, shapes, True, totals, signals)
        if len(outcomes) > 2:
            _take_out_market(signals, returns[row], precisions[row], outcomes[2, row], dated)
        known, earned = 0, 0.0
        for signal in range(count):
            total[signal] = information[signal] = score[signal] = 0.0
        for pair in range(len(signals)):
            own, precision, product = signals[pair], _single(precisions[row, pair]), _ZERO
            for signal in range(count):
                product += own[signal] * weights[signal]
            outcome, fitted = returns[row, pair] * precision, product * precision
            left = _single((outcome - fitted) * precision)
            weighed, square = _single(outcome * precision), precision * precision
            for signal in range(count):
                value = own[signal]
                total[signal] += value * weighed
                information[signal] += value * value * square
                score[signal] += value * left
            if sampled[row, pair]:
                for signal in range(count):
                    sample[taken, signal] = own[signal] * precision
                taken += 1
            known, whole, explained = known + (precision > 0), whole + square, explained + fitted**2
            returns[row, pair], earned = left, earned + fitted * outcome
        for signal in range(count):
            sums[0, signal] += total[signal]
            sums[1, signal] += information[signal]
            sums[2, signal] += score[signal] * score[signal]
        seen, record[0], record[1] = seen + known, record[0] + earned, record[1] + earned**2
        record[2], record[3] = record[2] + known, record[3] + (known > 0)
    for signal in range(count):
        # The forecast adds to every score's variance alike. Its own rows would add most to the
        # signal that it is made of, and a blunter copy of that would then look surer.
        sums[2, signal] += sums[1, signal] * explained / max(seen, 1.0)
        if sums[1, signal] <= _ROUNDING * whole:
            sums[0, signal] = sums[1, signal] = sums[2, signal] = 0.0
            for place in range(taken):
                sample[place, signal] = 0.0


@vectorised
def _take_out_market(
    signals: np.ndarray,
    returns: np.ndarray,
    precisions: np.ndarray,
    exposures: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Make one row's `signals`, (pairs, count), relative to their mean, in place.

    Then project the market's `exposures` out of them and of `returns`, by weighted least squares,
    so that what the betas' errors leave of the market is no evidence.
    """
    (pairs, count), mean, slope = signals.shape, scratch[0], scratch[1]
    known = total = squares = moved = 0.0
    for signal in range(count):
        mean[signal] = slope[signal] = 0.0
    for pair in range(pairs):
        if precisions[pair] > 0:
            weight = _single(precisions[pair] ** 2 * exposures[pair])
            known, total = known + 1, total + weight
            squares, moved = squares + weight * exposures[pair], moved + weight * returns[pair]
            for signal in range(count):
                mean[signal] += signals[pair, signal]
                slope[signal] += weight * signals[pair, signal]
    if squares == 0:
        return
    for signal in range(count):
        mean[signal] /= known
        slope[signal] = (slope[signal] - total * mean[signal]) / squares
    for pair in range(pairs):
        exposure = _single(exposures[pair])
        returns[pair] -= exposures[pair] * moved / squares
        for signal in range(count):
            signals[pair, signal] -= mean[signal] + exposure * slope[signal]


@vectorised
def add_moments(features: np.ndarray, usable: np.ndarray, moments: np.ndarray) -> None:
    """Add to the count, the sum and the sum of squares of each feature: (3, F)."""
    count, total, squares = 0, moments[1], moments[2]
    for row in range(features.shape[0]):
        for pair in range(features.shape[1]):
            if usable[row, pair]:
                count, own = count + 1, features[row, pair]
                for feature in range(len(own)):
                    value = np.float64(own[feature])
                    total[feature] += value
                    squares[feature] += value * value
    for feature in range(len(total)):
        moments[0, feature] += count


@vectorised
def add_lagged(
    standard: np.ndarray,
    usable: np.ndarray,
    lags: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the lagged products and the squares of the rows after the first `lags[-1]`."""
    products, squares, width = scratch[0], scratch[1], standard.shape[2]
    for row in range(lags[-1], standard.shape[0]):
        for index, lag in enumerate(lags):
            for feature in range(width):
                products[feature] = squares[feature] = 0.0
            for pair in range(standard.shape[1]):
                if usable[row, pair] and usable[row - lag, pair]:
                    nows, thens = standard[row, pair], standard[row - lag, pair]
                    for feature in range(width):
                        now, then = nows[feature], thens[feature]
                        products[feature] += now * then
                        squares[feature] += now * now + then * then
            for feature in range(width):
                sums[0, index, feature] += products[feature]
                sums[1, index, feature] += squares[feature] / 2


@vectorised
def log_autocorrelations(sums: np.ndarray, lags: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (lags, F), from what `add_lagged` summed. They never rise with the lag.

    What chance gives a fast feature would add up to much over a long horizon. So where a
    correlation is not clear, the earlier rate of decay goes on.
    """
    for feature in range(out.shape[1]):
        life, before = 1.0, 0.0
        for index, lag in enumerate(lags):
            squares = sums[1, index, feature] + 1e-30
            correlation = min(sums[0, index, feature] / squares, 1.0)
            if index == 0:
                life = 1 / (1.001 - max(correlation, 0.0))
            if correlation > min(2 * math.sqrt(life / (squares + 1)), 0.3):
                before = min(math.log(correlation), before)
            else:
                before = before * lag / lags[index - 1] if index else -20.0
            out[index, feature] = before
