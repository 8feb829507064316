"""What the portfolio's Planner estimates besides the forecast, and one period's update of it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reinforge.compiled import on_matrices
from reinforge.data.panel import Panel
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.funding import FundingModel, payments, recent_rates
from reinforge.portfolio.holding import SignalSpeed, at_holding, holding_periods
from reinforge.portfolio.optimiser import (
    COST,
    EXPECTED,
    HELD,
    LOWER,
    SPECIFIC,
    UPPER,
    solved,
    variance_of,
)
from reinforge.portfolio.risk import (
    TURBULENCE_CANDLES,
    Covariance,
    RiskModel,
    candle_returns,
    median,
    reindexed,
    turbulence,
)
from reinforge.portfolio.sizing import Sizing
from reinforge.settings.portfolio import PortfolioSettings

YEAR = 365 * 1440  # minutes
_TYPICAL_ORDER = 0.1  # of a levered stake, where impact must be priced without an equity
_REFERENCE_STEPS = 24  # at most, in a period


# For a panel's rows from one up to another, and for each of some discounts: the discounted sum of
# the expected simple returns of the market (rows, discounts), and of each pair against it
# (rows, pairs, discounts). Funding is not in them.
Forecast = Callable[[int, int, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Estimates(NamedTuple):
    """What decides the rows of one period. The first four have a row for each pair."""

    specific: np.ndarray
    loadings: np.ndarray
    is_known: np.ndarray
    rates: np.ndarray  # `FundingModel.rates` as the period begins
    funding_weights: np.ndarray  # (holdings, 2)
    holding: float
    risk_aversion: float

    def for_pairs(self, index: np.ndarray) -> "Estimates":
        specific, loadings, is_known, rates = (reindexed(array, index) for array in self[:4])
        return Estimates(np.where(is_known, specific, 1.0), loadings, is_known, rates, *self[4:])

    @property
    def covariance(self) -> Covariance:
        return Covariance(self.specific, self.loadings.compress(self.loadings.any(axis=0), axis=1))

    @property
    def betas(self) -> np.ndarray:
        """On the mean of the pairs. Others would turn some of a market forecast into a spread."""
        exposures = self.covariance.times(1.0 * self.is_known)
        return exposures * self.is_known.sum() / max(exposures.sum(), 1e-300)


class State(NamedTuple):
    risk: RiskModel
    funding: FundingModel
    speed: SignalSpeed
    sizing: Sizing

    def for_pairs(self, index: np.ndarray) -> "State":
        return State._make(part.for_pairs(index) for part in self)


class Rows:
    """A panel's rows, with columns added for the pairs that are remembered but not in it."""

    def __init__(self, panel: Panel, forecast: Forecast, width: int, cost_multiple: float) -> None:
        self._panel, self._forecast, self._width = panel, forecast, width
        self._minutes, self._holdings = panel.candle_minutes, holding_periods(panel.candle_minutes)
        self._cost_multiple = cost_multiple

    def with_newcomers(self, state: State, start: int, stop: int) -> State:
        """Learn the pairs that have just joined from rows that the others were learned on."""
        risk = state.risk.with_newcomers(self._returns(start, stop))
        is_new = ~state.funding.rates.any(axis=1, keepdims=True)
        _, seen = self._rates(0 * state.funding.rates, start, stop)
        funding = state.funding._replace(rates=np.where(is_new, seen, state.funding.rates))
        return state._replace(risk=risk, funding=funding)

    def learn(
        self, state: State, used: Estimates, start: int, stop: int, settings: PortfolioSettings
    ) -> tuple[State, Estimates]:
        """Learn one period's rows, which were decided with the `used` estimates."""
        days, first = (stop - start) * self._minutes / 1440, self._panel.origin + start
        means = self.expected(used, start, start, stop, self._holdings)
        speed = state.speed.partial_fit(means, used.covariance, self._minutes)

        usable = self._widened(self._panel.candles["usable"][start:stop], False) & used.is_known
        cost = self._cost(stop - 1)
        typical = median(cost[usable[-1]]) if usable[-1].any() else None
        holding = used.holding if typical is None else speed.holding(typical, self._holdings)
        stride = -(-(stop - start) // _REFERENCE_STEPS)
        rows, usual = slice(stride - 1, None, stride), used.covariance
        books, variance = _reference_books(
            *(at_holding(means, self._holdings, holding)[rows].copy(), usable[rows].copy()),
            *(usual.specific, usual.loadings, self.turbulence(used, start, stop)[rows].copy()),
            *(cost / holding, state.sizing.reference),
            self._panel.rules[0].can_short,
            math.inf if settings.max_net else 0.0,
        )
        state = State(
            state.risk.partial_fit(self._returns(start, stop), self._minutes),
            state.funding.partial_fit(
                self._paid(start, stop), first, self._minutes, self._holdings
            ),
            speed,
            state.sizing.partial_fit(books, variance * YEAR / self._minutes, days),
        )
        return state, estimates_of(state, holding, settings)

    def expected(
        self, own: Estimates, since: int, start: int, stop: int, holdings: np.ndarray
    ) -> np.ndarray:
        """Return the discounted mean returns, less funding: (holdings, rows, pairs).

        The funding rates are followed from the row `since`, before which they were `own.rates`.
        """
        market, relative = (
            np.rollaxis(sums / holdings, -1)
            for sums in self._forecast(start, stop, 1 - 1 / holdings)
        )
        usable = self._widened(self._panel.candles["usable"][start:stop], False) & own.is_known
        weights = at_holding(own.funding_weights, self._holdings, holdings)
        rates = self._rates(own.rates, since, stop)[0][start - since :]
        means = self._widened(relative, 0.0) + market[:, :, None] * own.betas
        means -= (weights @ rates.reshape(-1, 2).T).reshape(means.shape)
        return np.ascontiguousarray(usable * means)

    def turbulence(self, own: Estimates, start: int, stop: int) -> np.ndarray:
        """Return (rows, 2): the multiples of `own` specific and common variance on each row."""
        returns = self._returns(max(start - TURBULENCE_CANDLES, 0), stop)
        returns = np.where(own.is_known, returns, np.nan)
        return turbulence(returns, own.covariance, stop - start, own.holding)

    def _cost(self, row: int) -> np.ndarray:
        ratios = self._costs.at(row).ratio(self._orders)
        return self._widened(self._cost_multiple * ratios, 0.0)

    @cached_property
    def _costs(self) -> Costs:
        return Costs.of_book(self._panel.rules, self._panel.candles)

    @cached_property
    def _orders(self) -> np.ndarray:
        return _TYPICAL_ORDER * np.array([own.stake * own.leverage for own in self._panel.rules])

    def _returns(self, start: int, stop: int) -> np.ndarray:
        return self._all_returns[max(start - 1, 0) : max(stop - 1, 0)]

    @cached_property
    def _all_returns(self) -> np.ndarray:
        return self._widened(candle_returns(self._panel.candles), np.nan)

    def _paid(self, start: int, stop: int) -> np.ndarray:
        return self._widened(payments(self._panel.candles[start:stop]), np.nan)

    def _rates(self, rates: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        return recent_rates(
            rates, self._paid(start, stop), self._panel.origin + start, self._minutes
        )

    def _widened(self, array: np.ndarray, fill: float) -> np.ndarray:
        if not (lacking := self._width - array.shape[-1]):
            return array
        return np.concatenate([array, np.full((*array.shape[:-1], lacking), fill)], axis=-1)


@on_matrices
def _reference_books(
    expected: np.ndarray,
    usable: np.ndarray,
    specific: np.ndarray,
    loadings: np.ndarray,
    scales: np.ndarray,
    cost: np.ndarray,
    held: np.ndarray,
    can_short: bool,
    max_net: float,
) -> tuple[np.ndarray, float]:
    """Trade at a risk aversion of 1, under only the limits that do not depend on the scale.

    Return the books (rows, pairs), and their mean variance. `scales` are the rows' `turbulence`.
    """
    (rows, count), total = expected.shape, 0.0
    given, books, scratch = np.zeros((7, count)), np.empty((rows, count)), np.empty(count)
    for row in range(rows):
        for i in range(count):
            most = math.inf if usable[row, i] else 0.0
            given[LOWER, i], given[UPPER, i] = -most if can_short else 0.0, most
            given[EXPECTED, i], given[COST, i] = expected[row, i], cost[i]
            given[HELD, i] = books[row - 1, i] if row else held[i]
            given[SPECIFIC, i] = scales[row, 0] * specific[i]
        book = solved(given, loadings, scales[row, 1], 1.0, math.inf, max_net, math.inf)[0]
        total += variance_of(book, given[SPECIFIC], loadings, scales[row, 1], scratch)
        for i in range(count):
            books[row, i] = book[i]
    return books, total / rows


def estimates_of(state: State, holding: float, settings: PortfolioSettings) -> Estimates:
    return Estimates(
        *state.risk.covariance(),
        state.risk.is_known,
        state.funding.rates,
        state.funding.weights(),
        holding,
        state.sizing.risk_aversion(settings),
    )
