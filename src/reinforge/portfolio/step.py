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
_OUT_OF_TURN = 2.0  # between those, a trade must earn this many times its cost
_HEADROOM = 0.98  # of each limit, so that not every small move of a price breaches it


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
    if aversion == math.inf:
        bound = np.full(len(held), codes.NO_EDGE, np.uint8)
        return Targets(nothing, expected, np.zeros(len(held)), cost, bound)

    lower = np.where(terms.is_known, moment.lower, nothing)
    upper = np.where(terms.is_known, moment.upper, nothing)
    share = (1.0 if is_routine else _OUT_OF_TURN) / terms.holding
    if is_routine:
        limits = Limits(*(_HEADROOM * limit for limit in limits))

    def solve() -> tuple[np.ndarray, float, float]:
        costs = share * cost, share * impact
        return optimise(expected, terms.covariance, aversion, held, *costs, lower, upper, limits)

    weights, *prices = solve()
    has_slot = np.ones(len(held), np.bool_)
    if np.count_nonzero(weights) > moment.slots:
        kept, _ = enforce(weights, held, lower, upper, 0 * held, moment.slots, _NO_LIMITS)
        has_slot = kept != 0
        lower, upper = lower * has_slot, upper * has_slot
        weights, *prices = solve()
    risk = terms.covariance.times(weights)
    if (excess := weights @ risk / (_MOST_VOLATILITY**2 * terms.target_variance)) > 1:
        aversion *= math.sqrt(excess)
        weights, *prices = solve()
        risk = terms.covariance.times(weights)

    bound = np.zeros(len(held), np.uint8)
    given = np.array([weights, held, expected, lower, upper, terms.is_known, has_slot])
    _name_bounds(given, limits.max_weight, *prices, bound)
    fill = cost + impact * np.sqrt(np.abs(weights - held))
    return Targets(weights, expected, aversion * risk, fill, bound)


_NO_LIMITS = Limits(math.inf, math.inf, math.inf)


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
