"""One decision of the portfolio's Planner: from expected returns and holdings to weights."""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.portfolio import limits as codes
from reinforge.portfolio.limits import Limits, enforce
from reinforge.portfolio.moment import Moment, Targets
from reinforge.portfolio.optimiser import optimise
from reinforge.portfolio.risk import Covariance

_MOST_VOLATILITY = 2.5  # of the target, however large the forecasts of a moment are
_VISITS = 4  # the least number of routine rebalancings in a holding period
OUT_OF_TURN = 2.0  # between those, a trade must earn this many times its cost
HEADROOM = 0.98  # of each limit, so that not every small move of a price breaches it
_MOST_CUTS = 40  # a limit that binds can hide how far the volatility is over
_LEAST_SHARE = 0.3  # that few slots are made up for
_NO_LIMITS = Limits(math.inf, math.inf, math.inf)


class Terms(NamedTuple):
    """What a step trades off. All but the covariance hold for one update period."""

    covariance: Covariance
    is_known: np.ndarray  # (pairs,) whether a pair has a risk
    holding: float  # in candles
    risk_aversion: float  # infinite without an edge
    target_variance: float  # of a candle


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
    terms: Terms,
    moment: Moment,
    expected: np.ndarray,
    cost: np.ndarray,
    impact: np.ndarray,
    is_routine: bool,
) -> Targets:
    """`expected` is the discounted mean return, and the costs are for shares of equity."""
    held, aversion, limits = moment.weights, terms.risk_aversion, moment.limits
    nothing = np.minimum(np.maximum(moment.lower, 0.0), moment.upper)
    if aversion == math.inf or not expected.any():
        bound = np.full(len(held), codes.NO_EDGE, np.uint8)
        return Targets(nothing, expected, np.zeros(len(held)), cost, bound)

    lower = np.where(terms.is_known, moment.lower, nothing)
    upper = np.where(terms.is_known, moment.upper, nothing)
    if moment.slots < len(held):
        aversion *= _share_in_slots(expected, terms.covariance, lower, upper, moment)
    share = (1.0 if is_routine else OUT_OF_TURN) / terms.holding
    if is_routine:
        limits = Limits(*(HEADROOM * limit for limit in limits))

    def solve() -> tuple[np.ndarray, float, float]:
        costs = share * cost, share * impact
        return optimise(expected, terms.covariance, aversion, held, *costs, lower, upper, limits)

    weights, *prices = solve()
    has_slot = np.ones(len(held), np.bool_)
    if np.count_nonzero(weights) > moment.slots:
        kept, _ = enforce(weights, held, lower, upper, 0 * held, moment.slots, _NO_LIMITS)
        has_slot = kept != 0
        lower, upper = np.where(has_slot, lower, 0.0), np.where(has_slot, upper, 0.0)
        weights, *prices = solve()
    risk = terms.covariance.times(weights)
    for cuts in range(_MOST_CUTS):
        excess = weights @ risk / (_MOST_VOLATILITY**2 * terms.target_variance)
        if excess <= (1.1 if cuts else 1.0):  # a cut is exact, but for costs and limits
            break
        aversion *= math.sqrt(excess)
        weights, *prices = solve()
        risk = terms.covariance.times(weights)

    bound = np.zeros(len(held), np.uint8)
    given = np.array([weights, held, expected, lower, upper, terms.is_known, has_slot])
    _name_bounds(given, limits.max_weight, prices[0], prices[1], bound)
    fill = cost + impact * np.sqrt(np.abs(weights - held))
    return Targets(weights, expected, aversion * risk, fill, bound)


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
    given: np.ndarray, max_weight: float, net_price: float, gross_price: float, bound: np.ndarray
) -> None:
    """A limit of the whole book is named where its price is half a pair's gain or more."""
    for i in range(len(bound)):
        weight, held, expected = given[0, i], given[1, i], given[2, i]
        if not given[5, i]:
            bound[i] = codes.NO_HISTORY
        elif not given[6, i]:
            bound[i] = codes.SLOTS
        elif abs(weight) >= max_weight:
            bound[i] = codes.MAX_WEIGHT
        elif not given[3, i] < weight < given[4, i]:
            bound[i] = codes.RESTRICTED
        elif max(gross_price, abs(net_price)) > abs(expected) / 2:
            bound[i] = codes.MAX_GROSS if gross_price > abs(net_price) else codes.MAX_NET
        elif weight == held:
            bound[i] = codes.COST
