"""One decision of the portfolio's Planner: from expected returns and holdings to weights."""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact, on_matrices
from reinforge.portfolio import limits as codes
from reinforge.portfolio.limits import Limits, count_held, fill_slots
from reinforge.portfolio.moment import Moment, Targets
from reinforge.portfolio.optimiser import (
    COST,
    EXPECTED,
    HELD,
    IMPACT,
    LOWER,
    SPECIFIC,
    UPPER,
    optimise,
    solved,
    variance_of,
)
from reinforge.portfolio.risk import Covariance

_MOST_VOLATILITY = 2.5  # of the target, however large the forecasts of a moment are
_VISITS = 4  # the least number of routine rebalancings in a holding period
OUT_OF_TURN = 2.0  # between those, a trade must earn this many times its cost
HEADROOM = 0.98  # of each limit, so that not every small move of a price breaches it
_MOST_CUTS = 40  # a limit that binds can hide how far the volatility is over
_LEAST_SHARE = 0.3  # that few slots are made up for
_NO_LIMITS = Limits(math.inf, math.inf, math.inf)


class PeriodTerms(NamedTuple):
    """The terms of consecutive rows within one update period."""

    rows: range  # of the panel
    expected: np.ndarray  # (rows, pairs) the discounted mean return over `holding`, less funding
    next_returns: np.ndarray  # (rows, pairs) the same, of the next candle alone
    specific: np.ndarray  # (rows, pairs) variances
    common: np.ndarray  # (rows,) multiplies the variance of the factors
    loadings: np.ndarray  # (pairs, factors)
    cost_multiples: np.ndarray  # (rows, pairs)
    is_known: np.ndarray
    holding: float
    risk_aversion: float


def rebalancing_interval(holding: float, period: int) -> int:
    """Return the candles between routine rebalancings: a divisor of the update `period`.

    A book at the edge of its band would otherwise place a tiny order on every candle. A least size
    would prevent that too, but then two books that differ by a rounding would drift apart.
    """
    return max(
        n for n in range(1, period + 1) if period % n == 0 and n <= max(holding / _VISITS, 1)
    )


def decide(
    terms: PeriodTerms,
    moment: Moment,
    cost: np.ndarray,
    impact: np.ndarray,
    target_variance: float,
    is_routine: bool,
) -> Targets:
    """`cost` and `impact`, (pairs,), are as in `Costs`. The target is for one candle."""
    place, aversion = moment.row - terms.rows.start, terms.risk_aversion
    expected, specific, common = terms.expected[place], terms.specific[place], terms.common[place]
    if not len(moment.weights) == len(moment.lower) == len(moment.upper) == len(expected):
        raise ValueError(f"A moment of {len(moment.weights)} pairs, for {len(expected)}")
    if moment.slots < len(expected) and aversion < math.inf:
        covariance = Covariance(specific, terms.loadings * common**0.5)
        sides = moment.lower * terms.is_known, moment.upper * terms.is_known
        aversion *= _share_in_slots(expected, covariance, *sides, moment)
    gross, net, weight = moment.limits
    weights, risk, fill, bound = _decide(
        *(expected, specific, terms.loadings, common, terms.is_known, terms.cost_multiples[place]),
        *(moment.weights, moment.lower, moment.upper, cost, impact, math.sqrt(moment.equity)),
        *(aversion, terms.holding, target_variance, is_routine, int(moment.slots)),
        *(float(gross), float(net), float(weight)),
    )
    return Targets(weights, expected, risk, fill, bound)


@on_matrices
def _decide(
    expected: np.ndarray,
    specific: np.ndarray,
    loadings: np.ndarray,
    common: float,
    is_known: np.ndarray,
    multiples: np.ndarray,
    held: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    cost: np.ndarray,
    impact: np.ndarray,
    root_equity: float,
    aversion: float,
    holding: float,
    target_variance: float,
    is_routine: bool,
    slots: int,
    max_gross: float,
    max_net: float,
    max_weight: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count, share = len(held), (1.0 if is_routine else OUT_OF_TURN) / holding
    given, weights, fill = np.empty((7, count)), np.empty(count), np.empty(count)
    risk, bound, has_forecast = np.zeros(count), np.zeros(count, np.uint8), False
    for i in range(count):
        weights[i] = nothing = min(max(lower[i], 0.0), upper[i])
        given[EXPECTED, i], given[HELD, i], given[SPECIFIC, i] = expected[i], held[i], specific[i]
        fill[i], has_forecast = multiples[i] * cost[i], has_forecast or expected[i] != 0
        given[COST, i], given[IMPACT, i] = (
            share * fill[i],
            share * multiples[i] * impact[i] * root_equity,
        )
        given[LOWER, i] = lower[i] if is_known[i] else nothing
        given[UPPER, i] = upper[i] if is_known[i] else nothing
        bound[i] = codes.FREE if is_known[i] else codes.NO_HISTORY
    if aversion == math.inf or not has_forecast:
        for i in range(count):
            bound[i] = codes.NO_EDGE
        return weights, risk, fill, bound

    room = HEADROOM if is_routine else 1.0
    gross, net, weight = room * max_gross, room * max_net, room * max_weight
    weights, net_price, gross_price = solved(given, loadings, common, aversion, gross, net, weight)
    if _drop_beyond_slots(weights, given, slots, bound):
        weights, net_price, gross_price = solved(
            given, loadings, common, aversion, gross, net, weight
        )
    variance = variance_of(weights, specific, loadings, common, risk)
    for cuts in range(_MOST_CUTS):
        excess = variance / (_MOST_VOLATILITY**2 * target_variance)
        if excess <= (1.1 if cuts else 1.0):  # a cut is exact, but for costs and limits
            break
        aversion *= math.sqrt(excess)
        weights, net_price, gross_price = solved(
            given, loadings, common, aversion, gross, net, weight
        )
        variance = variance_of(weights, specific, loadings, common, risk)

    _name_bounds(weights, given, weight, net_price, gross_price, bound)
    for i in range(count):
        risk[i] *= aversion
        fill[i] += given[IMPACT, i] / share * math.sqrt(abs(weights[i] - held[i]))
    return weights, risk, fill, bound


@exact
def _drop_beyond_slots(
    weights: np.ndarray, given: np.ndarray, slots: int, bound: np.ndarray
) -> bool:
    """If too many pairs are wanted, forbid all but those that get a slot. Return whether so."""
    if count_held(weights) <= slots:
        return False
    lower, upper = given[LOWER], given[UPPER]
    fill_slots(weights, (given[HELD], lower, upper, lower), slots, bound)
    for i in range(len(weights)):
        if weights[i] == 0:
            lower[i], upper[i], bound[i] = 0.0, 0.0, bound[i] if bound[i] else codes.SLOTS
    return True


def _share_in_slots(
    expected: np.ndarray,
    covariance: Covariance,
    lower: np.ndarray,
    upper: np.ndarray,
    moment: Moment,
) -> float:
    """The share of the Sharpe ratio, and so of the volatility, that the best pairs alone keep."""
    zeros = np.zeros(len(expected))
    limits = _NO_LIMITS if moment.limits.max_net else _NO_LIMITS._replace(max_net=0.0)

    def best(allowed: np.ndarray | bool) -> np.ndarray:
        low, high = (
            np.where(allowed & (side != 0), np.copysign(np.inf, side), 0.0)
            for side in (np.minimum(lower, 0), np.maximum(upper, 0))
        )
        return optimise(expected, covariance, 1.0, zeros, zeros, zeros, low, high, limits)[0]

    whole = best(True)
    part = best(np.argsort(np.argsort(-np.abs(whole))) < moment.slots)
    share = (part @ expected) / max(whole @ expected, 1e-300)
    return math.sqrt(min(max(share, _LEAST_SHARE**2), 1.0))


@exact
def _name_bounds(
    weights: np.ndarray,
    given: np.ndarray,
    max_weight: float,
    net_price: float,
    gross_price: float,
    bound: np.ndarray,
) -> None:
    """A limit of the whole book is named where its price is half a pair's gain or more."""
    for i, weight in enumerate(weights):
        if bound[i]:
            continue
        if abs(weight) >= max_weight:
            bound[i] = codes.MAX_WEIGHT
        elif not given[LOWER, i] < weight < given[UPPER, i]:
            bound[i] = codes.RESTRICTED
        elif max(gross_price, abs(net_price)) > abs(given[EXPECTED, i]) / 2:
            bound[i] = codes.MAX_GROSS if gross_price > abs(net_price) else codes.MAX_NET
        elif weight == given[HELD, i]:
            bound[i] = codes.COST
