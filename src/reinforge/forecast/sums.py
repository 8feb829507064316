"""The passes over a period's rows."""

import math

import numpy as np

from reinforge.compiled import vectorised

_ROUNDING = 1e-7  # of the information of a signal with a deviation of 1


@vectorised
def take_out_market(
    signals: np.ndarray,
    returns: np.ndarray,
    precisions: np.ndarray,
    exposures: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Make `signals`, (rows, pairs, count), relative to each row's mean, in place.

    Then project the market's `exposures` out of them and of `returns`, by weighted least squares,
    so that what the betas' errors leave of the market is no evidence. `scratch` is (2, count).
    """
    rows, pairs, count = signals.shape
    mean, slope = scratch[0], scratch[1]
    for row in range(rows):
        known = total = squares = moved = 0.0
        for signal in range(count):
            mean[signal] = slope[signal] = 0.0
        for pair in range(pairs):
            if precisions[row, pair] > 0:
                weight = precisions[row, pair] ** 2 * exposures[row, pair]
                known, total = known + 1, total + weight
                squares += weight * exposures[row, pair]
                moved += weight * returns[row, pair]
                for signal in range(count):
                    mean[signal] += signals[row, pair, signal]
                    slope[signal] += weight * signals[row, pair, signal]
        if squares == 0:
            continue
        for signal in range(count):
            mean[signal] /= known
            slope[signal] = (slope[signal] - total * mean[signal]) / squares
        for pair in range(pairs):
            exposure = exposures[row, pair]
            returns[row, pair] -= exposure * moved / squares
            for signal in range(count):
                signals[row, pair, signal] -= mean[signal] + exposure * slope[signal]


@vectorised
def add_scores(
    signals: np.ndarray,
    returns: np.ndarray,
    precisions: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    record: np.ndarray,
) -> None:
    """Fill `sums`, (4, count), with a history's three statistics. Its last row is scratch.

    All pairs' scores of a date count as one, whatever ties them together. `signals` are scaled by
    their `precisions` in place, and `returns` become the scores that the `weights` leave.
    """
    rows, pairs, count = signals.shape
    total, information, squares, score = sums[0], sums[1], sums[2], sums[3]
    whole = explained = seen = 0.0
    for row in range(rows):
        known, earned = 0, 0.0
        for signal in range(count):
            score[signal] = 0.0
        for pair in range(pairs):
            precision: float = np.float32(precisions[row, pair])  # type: ignore[assignment]
            outcome, fitted = returns[row, pair] * precision, 0.0
            known, whole = known + (precision > 0), whole + precision**2
            for signal in range(count):
                signals[row, pair, signal] = value = signals[row, pair, signal] * precision
                total[signal] += value * outcome
                information[signal] += value * value
                fitted += value * weights[signal]
            for signal in range(count):
                score[signal] += signals[row, pair, signal] * (outcome - fitted)
            explained, seen = explained + fitted**2, seen + (precision > 0)
            returns[row, pair], earned = (outcome - fitted) * precision, earned + fitted * outcome
        for signal in range(count):
            squares[signal] += score[signal] ** 2
        record[0], record[1] = record[0] + earned, record[1] + earned**2
        record[2], record[3] = record[2] + known, record[3] + (known > 0)
    for signal in range(count):
        # The forecast adds to every score's variance alike. Its own rows would add most to the
        # signal that it is made of, and a blunter copy of that would then look surer.
        squares[signal] += information[signal] * explained / max(seen, 1.0)
        if information[signal] <= _ROUNDING * whole:
            total[signal] = information[signal] = squares[signal] = 0.0


@vectorised
def add_moments(features: np.ndarray, usable: np.ndarray, moments: np.ndarray) -> None:
    """Add to the count, the sum and the sum of squares of each feature: (3, F)."""
    for row in range(features.shape[0]):
        for pair in range(features.shape[1]):
            if usable[row, pair]:
                for feature in range(features.shape[2]):
                    value = np.float64(features[row, pair, feature])
                    moments[0, feature] += 1.0
                    moments[1, feature] += value
                    moments[2, feature] += value * value


@vectorised
def add_lagged(
    standard: np.ndarray, usable: np.ndarray, lags: np.ndarray, sums: np.ndarray
) -> None:
    """Add the lagged products and the squares of the rows after the first `lags[-1]`."""
    for index, lag in enumerate(lags):
        for row in range(lags[-1], standard.shape[0]):
            for pair in range(standard.shape[1]):
                if usable[row, pair] and usable[row - lag, pair]:
                    for feature in range(standard.shape[2]):
                        now, then = standard[row, pair, feature], standard[row - lag, pair, feature]
                        sums[0, index, feature] += now * then
                        sums[1, index, feature] += (now * now + then * then) / 2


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
