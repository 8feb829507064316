"""The Planner's terms for many rows at once, as the agents of a whole book see them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from reinforge.data.panel import Panel
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.estimates import YEAR
from reinforge.portfolio.funding import payments
from reinforge.portfolio.risk import candle_returns
from reinforge.portfolio.step import PeriodTerms

INPUTS = ("relative_forecast", "market_forecast", "risk", "market_risk", "cost", "last_return")
HOLDING_INPUTS = ("tradable", "weight", "common_exposure", "gross", "net")

# An action that is x beyond the resting size moves a weight by 0.15 x + x**3 `units`. So exploring
# costs little, and a large move is still in reach.
_RESTING, _SLOPE = 0.15, 0.15
_LARGEST_INPUT = 6.0
_TYPICAL_ORDER = 0.1  # of a levered stake


@dataclass(frozen=True, eq=False)
class RowTerms:
    """Each array but `loadings` has one entry for each of `rows`. See also `PeriodTerms`."""

    target_volatility: float  # of a year
    target: float  # the same, of a candle
    loadings: np.ndarray  # (periods, pairs, factors)
    rows: np.ndarray  # of the panel
    period: np.ndarray  # an index into `loadings`
    holding: np.ndarray
    risk_aversion: np.ndarray  # infinite without an edge
    common: np.ndarray
    # These are (rows, pairs).
    tradable: np.ndarray  # it has its features and a risk
    expected: np.ndarray
    next_returns: np.ndarray
    specific: np.ndarray
    cost_multiples: np.ndarray
    market: np.ndarray  # the covariance with the equal-weighted book, over that one's volatility
    cost: np.ndarray  # of a typical order, as a ratio
    last_return: np.ndarray  # 0 where it is not known

    @classmethod
    def of(
        cls, periods: Sequence[PeriodTerms], panel: Panel, target_volatility: float
    ) -> "RowTerms":
        """Join consecutive periods of `panel`."""
        start, stop = periods[0].rows.start, periods[-1].rows.stop
        period = np.repeat(np.arange(len(periods)), [len(own.rows) for own in periods])
        width = max(own.loadings.shape[1] for own in periods)
        loadings = np.zeros((len(periods), len(panel.pairs), width))
        for target, own in zip(loadings, periods, strict=True):
            target[:, : own.loadings.shape[1]] = own.loadings

        names = "common", "expected", "next_returns", "specific", "cost_multiples"
        joined = {name: np.concatenate([getattr(own, name) for own in periods]) for name in names}
        known, holding, aversion = (
            np.array([getattr(own, name) for own in periods])
            for name in ("is_known", "holding", "risk_aversion")
        )
        shared = np.einsum("tik,tk->ti", loadings, loadings.sum(axis=1))[period]
        exposures = known[period] * (joined["specific"] + joined["common"][:, None] * shared)
        candles = panel.candles[start:stop]
        orders = _TYPICAL_ORDER * np.array([own.stake * own.leverage for own in panel.rules])
        returns = candle_returns(panel.candles[np.arange(start - 1, stop).clip(0)])
        return cls(
            target_volatility,
            target_volatility * (panel.candle_minutes / YEAR) ** 0.5,
            *(loadings, np.arange(start, stop), period, holding[period], aversion[period]),
            tradable=known[period] & candles["usable"],
            market=exposures / np.sqrt(exposures.sum(axis=1, keepdims=True).clip(1e-300)),
            cost=Costs.of_book(panel.rules, candles).ratio(orders),
            last_return=np.nan_to_num(returns),
            **joined,
        )

    def take(self, index: np.ndarray | slice) -> "RowTerms":
        own = {field.name: getattr(self, field.name)[index] for field in fields(self)[3:]}
        taken = replace(self, **own)
        vars(taken).update(shares=self.shares[index], units=self.units[index])
        vars(taken).update(inputs=self.inputs[index])  # not to be worked out again for each step
        return taken

    @property
    def has_edge(self) -> np.ndarray:
        return np.isfinite(self.risk_aversion)

    @cached_property
    def shares(self) -> np.ndarray:
        """(rows, pairs): what takes a mean over the tradable pairs."""
        return self.tradable / self.tradable.sum(axis=1, keepdims=True).clip(1)

    @cached_property
    def units(self) -> np.ndarray:
        """(rows, pairs): each pair's typical weight in a hedged book at the target volatility."""
        counts = self.tradable.sum(axis=1, keepdims=True).clip(1)
        return self.target / np.sqrt(counts * self.specific)

    @cached_property
    def inputs(self) -> np.ndarray:
        """(rows, pairs, INPUTS), each of a size near 1, and 0 for a pair that is not tradable."""

        def mean(values: np.ndarray) -> np.ndarray:
            return (self.shares * values).sum(axis=1, keepdims=True)

        aims, risk = self.expected / self.risk_aversion[:, None], np.log(self.specific) / 2
        market = mean(aims) / mean(self.market).clip(1e-300)
        deviation = np.sqrt(self.specific + self.market**2)
        columns = (
            (aims - market * self.market) / (self.specific * self.units),
            market / self.target,
            2 * (risk - mean(risk)),
            np.log(self.common)[:, None],
            np.log1p(10 * self.cost / deviation),
            self.last_return / deviation,
        )
        return self._joined(columns)

    def observations(self, features: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
        """Join any `features` of the panel, INPUTS and HOLDING_INPUTS: (rows, pairs, all).

        `weights` (rows, pairs) are those that are held.
        """
        loadings = self.loadings[self.period]
        directions = loadings / np.sqrt((loadings**2).sum(axis=2, keepdims=True)).clip(1e-300)
        columns = (
            self.tradable,
            weights / self.units,
            np.einsum("tik,tk->ti", directions, self.exposures(weights)) / self.target,
            np.abs(weights).sum(axis=1, keepdims=True),
            weights.sum(axis=1, keepdims=True),
        )
        shown = [] if features is None else [features[self.rows]]
        return np.concatenate(
            [*shown, self.inputs, self._joined(columns)], axis=2, dtype=np.float32
        )

    def moved(self, weights: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the weights after `actions` from -1 to 1. Those near 0 place no order."""
        actions = actions.astype(np.float64).clip(-1, 1) * self.tradable
        excess = actions - actions.clip(-_RESTING, _RESTING)
        return weights + self.units * (_SLOPE * excess + excess**3)

    def exposures(self, weights: np.ndarray) -> np.ndarray:
        """Return (rows, factors): the volatility that `weights` take from each factor."""
        exposures = np.einsum("ti,tik->tk", weights, self.loadings[self.period])
        return exposures * np.sqrt(self.common)[:, None]

    def _joined(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.empty((*self.tradable.shape, len(columns)), np.float32)
        for place, column in enumerate(columns):
            joined[:, :, place] = self.tradable * column
        return joined.clip(-_LARGEST_INPUT, _LARGEST_INPUT)


def periods_of(
    panel: Panel, prepare: Callable[[int], PeriodTerms], row: int = 0
) -> Iterator[PeriodTerms]:
    """Yield the terms of `panel` from `row` on."""
    while row < panel.n_rows:
        yield (period := prepare(row))
        row = period.rows.stop


def outcomes(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Return the return and the funding (rows - 1, pairs) of a long, from each close to the next.

    Both are ratios, and 0 where they are not known.
    """
    return np.nan_to_num(candle_returns(panel.candles)), np.nan_to_num(payments(panel.candles[1:]))
