"""One convex step: the weights with the most expected return, less risk and costs.

With the covariance in factor form, the pairs are tied together only by their factor exposures, the
net and the gross. Given a price for each of those, every pair's best weight has a closed form. So
Newton's method runs on the dual, whose size is the number of factors plus two.
"""

import math

import numpy as np

from reinforge.compiled import exact, on_matrices, vectorised
from reinforge.portfolio.limits import Limits
from reinforge.portfolio.risk import Covariance

EXPECTED, HELD, COST, IMPACT, LOWER, UPPER, SPECIFIC = range(7)
_TOLERANCE = 2e-13  # of the limits, in shares of equity
_DAMPING = 1e-9  # keeps the Hessian regular where no pair responds to a limit's price
_NO_LIMIT = 1e12  # infinity times a step of 0 would be NaN
_MOST_STEPS, _MOST_TRIALS = 200, 80


def optimise(
    expected: np.ndarray,
    covariance: Covariance,
    risk_aversion: float,
    held: np.ndarray,
    cost: np.ndarray,
    impact: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    limits: Limits,
) -> tuple[np.ndarray, float, float]:
    """Return the best weights, and the shadow prices of `max_net` and `max_gross`.

    All arrays are (pairs,). With the trades `d = abs(w - held)`, the weights `w` maximise

        expected @ w - risk_aversion / 2 * w @ covariance @ w - cost @ d - impact @ d ** 1.5

    from `lower` to `upper` and within `limits`. A limit that those bounds put out of reach is kept
    as nearly as they allow. The search starts from `held`, and keeps no state.
    """
    specific, loadings = covariance
    given = np.array([expected, held, cost, impact, lower, upper, specific], np.float64)
    if given.shape != (7, len(loadings)):
        raise ValueError(f"Arrays of the shape {given.shape[1:]} for {len(loadings)} pairs")
    loadings = np.ascontiguousarray(loadings, np.float64)
    return solved(given, loadings, 1.0, float(risk_aversion), *map(float, limits))


@on_matrices
def solved(
    given: np.ndarray,
    loadings: np.ndarray,
    common: float,
    risk_aversion: float,
    max_gross: float,
    max_net: float,
    max_weight: float,
) -> tuple[np.ndarray, float, float]:
    """`optimise` for kernels. `given` is (7, pairs), and `common` scales the factors' variance."""
    (count, factors), own, scaled = loadings.shape, given.copy(), loadings.copy()
    for i in range(count):
        own[SPECIFIC, i] *= risk_aversion
        for k in range(factors):
            scaled[i, k] *= math.sqrt(risk_aversion * common)
    weights, vectors = np.empty(count), np.zeros((4, factors + 2))
    gross, net = min(max_gross, _NO_LIMIT), min(max_net, _NO_LIMIT)
    matrices = np.empty((2, factors + 2, factors + 2))
    _solve(own, scaled, gross, net, min(max_weight, _NO_LIMIT), weights, vectors, matrices)
    return weights, vectors[0, -2], vectors[0, -1]


@exact
def variance_of(
    weights: np.ndarray, specific: np.ndarray, loadings: np.ndarray, common: float, out: np.ndarray
) -> float:
    """Return that of a book, and fill `out` with its covariance with each pair."""
    for i in range(len(weights)):
        out[i] = specific[i] * weights[i]
    for k in range(loadings.shape[1]):
        exposure = 0.0
        for i in range(len(weights)):
            exposure += loadings[i, k] * weights[i]
        for i in range(len(weights)):
            out[i] += common * exposure * loadings[i, k]
    return _dot(weights, out)


@exact
def _solve(
    given: np.ndarray,
    loadings: np.ndarray,
    max_gross: float,
    max_net: float,
    max_weight: float,
    weights: np.ndarray,
    vectors: np.ndarray,
    matrices: np.ndarray,
) -> None:
    """The dual's variables are the factors' exposures, and the prices of the net and the gross."""
    dual, trial, gradient, step = vectors[0], vectors[1], vectors[2], vectors[3]
    hessian, factors = matrices[0], loadings.shape[1]
    net, gross = factors, factors + 1
    max_gross, max_net = _reachable(given, max_gross, max_net, max_weight)
    response, scale = 0.0, 0.0
    for i in range(len(weights)):
        response += 1 / given[SPECIFIC, i]
        for k in range(factors):
            dual[k] += loadings[i, k] * given[HELD, i]
            scale = max(scale, abs(loadings[i, k]))

    _respond(given, loadings, dual, weights, gradient, hessian)
    for _ in range(_MOST_STEPS):
        side = np.sign(dual[net] if dual[net] else gradient[net])
        gradient[net] -= side * max_net
        gradient[gross] -= max_gross
        moves_net = dual[net] != 0 or side * gradient[net] > _TOLERANCE
        moves_gross = dual[gross] > 0 or gradient[gross] > _TOLERANCE
        error = max(moves_net * abs(gradient[net]), moves_gross * abs(gradient[gross]))
        for k in range(factors):
            error = max(error, abs(gradient[k]) / (1e3 * scale + 1e-300))
        if error <= _TOLERANCE:
            return

        while True:  # a price that is 0 and would turn negative stays out of the step
            _newton(hessian, gradient, moves_net, moves_gross, response, matrices[1], step)
            if moves_gross and dual[gross] == 0 and step[gross] < 0:
                moves_gross = False
            elif moves_net and dual[net] == 0 and side * step[net] < 0:
                moves_net = False
            else:
                break
        first = _dot(gradient, step)
        if not first > 0:
            return
        to_net = -dual[net] / step[net] if side * step[net] < 0 else np.inf
        to_gross = -dual[gross] / step[gross] if step[gross] < 0 else np.inf
        longest = min(to_net, to_gross)

        # Search the line for the point at which the dual stops rising.
        length, below, above = min(1.0, longest), 0.0, np.inf
        for _trial in range(_MOST_TRIALS):
            for k in range(len(dual)):
                trial[k] = dual[k] + length * step[k]
            trial[net] *= length < to_net
            trial[gross] *= length < to_gross
            _respond(given, loadings, trial, weights, gradient, hessian)
            slope = _dot(gradient, step) - side * max_net * step[net] - max_gross * step[gross]
            if slope >= -1e-6 * first and (slope <= 0.1 * first or length == longest):
                break
            below, above = (length, above) if slope > 0 else (below, length)
            curvature = 0.0
            for k in range(len(dual)):
                curvature += step[k] * _dot(hessian[k], step)
            guess = length + (slope - 0.01 * first) / curvature
            if not below < guess < above or _trial % 4 == 3:
                halfway = (below + above) / 2 if below else above / 16
                guess = 8 * length if above == np.inf else halfway
            length = min(guess, longest)
        for k in range(len(dual)):
            dual[k] = trial[k]


@exact
def _reachable(
    given: np.ndarray, max_gross: float, max_net: float, max_weight: float
) -> tuple[float, float]:
    """Fold `max_weight` into the bounds, and widen the other limits to what those allow."""
    gross = net = down = up = 0.0
    for i in range(given.shape[1]):
        lower, upper = given[LOWER, i], given[UPPER, i]
        low = given[LOWER, i] = min(max(-max_weight, lower), upper)
        high = given[UPPER, i] = min(max(max_weight, lower), upper)
        smallest = min(max(0.0, low), high)
        gross, net = gross + abs(smallest), net + smallest
        down, up = down + smallest - low, up + high - smallest
    max_gross = max(max_gross, gross)
    return max_gross, max(max_net, abs(net) - min(down if net > 0 else up, max_gross - gross))


@vectorised
def _respond(
    given: np.ndarray,
    loadings: np.ndarray,
    dual: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Fill in each pair's best weight at these prices, and the dual's gradient and -Hessian.

    The gradient's last two entries are the net and the gross, without their limits.
    """
    factors = loadings.shape[1]
    net, gross = factors, factors + 1
    for k in range(len(dual)):
        gradient[k] = -dual[k] if k < factors else 0.0
        for j in range(len(dual)):
            hessian[k, j] = 1.0 if j == k and k < factors else 0.0
    for i in range(len(weights)):
        own = loadings[i]
        gain = given[EXPECTED, i] - dual[net] - _dot(own, dual)
        weight, response = _best_alone(given, i, gain - dual[gross])
        if weight <= 0 < dual[gross]:
            weight, response = _best_alone(given, i, gain + dual[gross])
            if weight >= 0:
                weight, response = 0.0, 0.0
        if not given[LOWER, i] < weight < given[UPPER, i]:
            weight, response = min(max(weight, given[LOWER, i]), given[UPPER, i]), 0.0
        weights[i] = weight
        gradient[net] += weight
        gradient[gross] += abs(weight)
        for k in range(factors):
            gradient[k] += own[k] * weight
        if response:
            signed = response if weight > 0 else -response
            for k in range(factors):
                for j in range(k + 1):
                    hessian[k, j] += response * own[k] * own[j]
                hessian[net, k] += response * own[k]
                hessian[gross, k] += signed * own[k]
            hessian[net, net] += response
            hessian[gross, net] += signed
            hessian[gross, gross] += response
    for k in range(len(dual)):
        for j in range(k):
            hessian[j, k] = hessian[k, j]


@exact
def _best_alone(given: np.ndarray, i: int, gain: float) -> tuple[float, float]:
    """The unbounded best weight for this `gain` a unit, and its derivative by the gain."""
    held, specific, impact = given[HELD, i], given[SPECIFIC, i], 1.5 * given[IMPACT, i]
    pull = gain - specific * held
    excess = abs(pull) - given[COST, i]
    if excess <= 0:
        return held, 0.0
    if not impact:
        return held + math.copysign(excess / specific, pull), 1 / specific
    root = 2 * excess / (impact + math.sqrt(impact**2 + 4 * specific * excess))
    return held + math.copysign(root**2, pull), root / (specific * root + impact / 2)


@exact
def _newton(
    hessian: np.ndarray,
    gradient: np.ndarray,
    moves_net: bool,
    moves_gross: bool,
    response: float,
    matrix: np.ndarray,
    step: np.ndarray,
) -> None:
    """Solve `hessian @ step = gradient` by elimination, without the prices that do not move."""
    size = len(step)
    for k in range(size):
        step[k] = gradient[k]
        for j in range(size):
            matrix[k, j] = hessian[k, j]
    for k, moves in ((size - 2, moves_net), (size - 1, moves_gross)):
        matrix[k, k] += _DAMPING * response
        if not moves:
            for j in range(size):
                matrix[k, j] = matrix[j, k] = 0.0
            matrix[k, k], step[k] = 1.0, 0.0
    for k in range(size):
        for row in range(k + 1, size):
            ratio = matrix[row, k] / matrix[k, k]
            step[row] -= ratio * step[k]
            for j in range(k + 1, size):
                matrix[row, j] -= ratio * matrix[k, j]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            step[k] -= matrix[k, j] * step[j]
        step[k] /= matrix[k, k]


@vectorised
def _dot(short: np.ndarray, long: np.ndarray) -> float:
    total = 0.0
    for k in range(len(short)):
        total += short[k] * long[k]
    return total
