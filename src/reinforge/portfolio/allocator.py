"""From forecasts to weights: all that the portfolio's Planner learns but the forecast itself.

It learns risk, funding, the holding period and the size of the book once an update period, from the
market and never from the holdings. It keeps each period's estimates, so that a row is decided with
those that were known before its period began.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reinforge.data.panel import LOOKBACK, Panel, update_period
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.estimates import YEAR, Estimates, Forecast, Rows, State, estimates_of
from reinforge.portfolio.funding import FundingModel
from reinforge.portfolio.holding import SignalSpeed, holding_periods
from reinforge.portfolio.moment import Moment, Targets
from reinforge.portfolio.risk import RiskModel
from reinforge.portfolio.sizing import Sizing
from reinforge.portfolio.step import PeriodTerms, decide, rebalancing_interval
from reinforge.settings.portfolio import PortfolioSettings


@dataclass(frozen=True, eq=False)
class Allocator:
    settings: PortfolioSettings
    cost_multiple: float
    period: int  # candles
    updated: int  # the candle number before which it has learned everything
    pairs: tuple[str, ...]
    state: State
    path: tuple[Estimates, ...]  # of consecutive periods; the last begins at `updated`

    @classmethod
    def before(cls, panel: Panel, settings: PortfolioSettings, cost_multiple: float = 1.0) -> Self:
        """Return one that knows nothing, as the period of the panel's first row begins."""
        period, holdings = (
            update_period(panel.candle_minutes),
            holding_periods(panel.candle_minutes),
        )
        funding = FundingModel.empty(0, len(holdings))
        state = State(RiskModel.empty(0), funding, SignalSpeed.empty(0), Sizing.empty(0))
        first = estimates_of(state, holdings[-1], settings)
        return cls(
            settings, cost_multiple, period, panel.origin // period * period, (), state, (first,)
        )

    def partial_fit(self, panel: Panel, forecast: Forecast) -> Self:
        """Learn every whole period of `panel` after `updated`, and keep each one's estimates."""
        updated = (panel.origin + panel.n_rows) // self.period * self.period
        if updated <= self.updated:
            return self
        absent = zip(self.pairs, self.state.risk.is_forgotten, strict=True)
        others = [pair for pair, is_gone in absent if not (is_gone or pair in panel.pairs)]
        pairs = (*panel.pairs, *others)
        index = self._index(pairs)
        state = self.state.for_pairs(index)
        path = list(self.path if pairs == self.pairs else (e.for_pairs(index) for e in self.path))
        rows = Rows(panel, forecast, len(pairs), self.cost_multiple)

        start = max(self.updated - panel.origin, 0)
        state = rows.with_newcomers(state, max(start - LOOKBACK, 0), start)
        for stop in range(self.updated + self.period, updated + 1, self.period):
            stop, estimates = max(stop - panel.origin, 0), path[-1]
            if stop > start:
                state, estimates = rows.learn(state, estimates, start, stop, self.settings)
            path.append(estimates)
            start = stop
        return replace(self, updated=updated, pairs=pairs, state=state, path=tuple(path))

    def latest(self, since: int | None = None) -> Self:
        """Drop the path, but for what the rows from the candle number `since` need."""
        return replace(self, path=self.path[-1 if since is None else self._place(since) :])

    def estimates(self, panel: Panel, row: int) -> tuple[Estimates, int]:
        """Return those that decide `row`, and the row from which their funding rates go on.

        They know only the pairs that are listed on that row, since a bot's panel has no others.
        """
        place = self._place(panel.origin + row)
        own = self.path[place]
        if panel.pairs != self.pairs or not panel.listed[row].all():
            own = own.for_pairs(np.where(panel.listed[row], self._index(panel.pairs), -1))
        begins = self.updated - (len(self.path) - 1 - place) * self.period - panel.origin
        if begins > row:  # before the path, its rates are still to come
            own, begins = own._replace(rates=np.zeros_like(own.rates)), 0
        return own, max(begins, row - LOOKBACK, 0)

    def period_terms(self, panel: Panel, forecast: Forecast) -> Callable[[int], PeriodTerms]:
        """Return what gives the terms of `panel` from a row to the next period or listing."""
        rows = Rows(panel, forecast, len(panel.pairs), self.cost_multiple)

        def prepare(row: int) -> PeriodTerms:
            own, since = self.estimates(panel, row)
            stop = min(row + self.period - (panel.origin + row) % self.period, panel.n_rows)
            is_other = (panel.listed[row:stop] != panel.listed[row]).any(axis=1)
            stop = row + int(is_other.argmax()) if is_other.any() else stop
            expected, following = rows.expected(own, since, row, stop, np.array([own.holding, 1.0]))
            scales, usual = rows.turbulence(own, row, stop), own.covariance
            return PeriodTerms(
                *(range(row, stop), expected, following),
                *(scales[:, :1] * usual.specific, scales[:, 1], usual.loadings),
                np.full(expected.shape, self.cost_multiple),
                *(own.is_known, float(own.holding), float(own.risk_aversion)),
            )

        return prepare

    def start(self, panel: Panel, forecast: Forecast) -> Callable[[Moment], Targets]:
        """Return its step on `panel`. Rows are prepared a period at a time."""
        return self.stepping(panel, self.period_terms(panel, forecast))

    def stepping(
        self, panel: Panel, prepare: Callable[[int], PeriodTerms]
    ) -> Callable[[Moment], Targets]:
        """Return the step that trades off the terms which `prepare` gives."""
        costs = Costs.of_book(panel.rules, panel.candles)
        proportional, impact = costs.proportional, np.ascontiguousarray(costs.impact)
        target = self.settings.target_volatility**2 * panel.candle_minutes / YEAR
        own: PeriodTerms | None = None
        interval = 1

        def step(moment: Moment) -> Targets:
            nonlocal own, interval
            if own is None or moment.row not in own.rows:
                own = prepare(moment.row)
                interval = rebalancing_interval(own.holding, self.period)
            is_routine = (panel.origin + moment.row) % interval == 0
            return decide(own, moment, proportional, impact[moment.row], target, is_routine)

        return step

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "settings": np.array(self.settings.model_dump_json()),
            "cost_multiple": np.array(self.cost_multiple),
            "clock": np.array([self.period, self.updated]),
            "pairs": np.array(self.pairs, dtype=str),
        }
        path = Estimates._make(map(np.array, zip(*self.path, strict=True)))
        for name, part in (*self.state._asdict().items(), ("path", path)):
            arrays |= {f"{name}.{field}": array for field, array in part._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        *state, path = (
            kind._make(arrays[f"{name}.{field}"] for field in kind._fields)
            for name, kind in (*State.__annotations__.items(), ("path", Estimates))
        )
        period, updated = arrays["clock"].tolist()
        return cls(
            PortfolioSettings.model_validate_json(arrays["settings"].item()),
            float(arrays["cost_multiple"]),
            period,
            updated,
            tuple(arrays["pairs"].tolist()),
            State._make(state),
            tuple(map(Estimates._make, zip(*path, strict=True))),
        )

    def _index(self, pairs: Sequence[str]) -> np.ndarray:
        places = {pair: place for place, pair in enumerate(self.pairs)}
        return np.array([places.get(pair, -1) for pair in pairs], np.int64)

    def _place(self, candle: int) -> int:
        """Rows before the path take its first estimates, and rows after it its last."""
        last = len(self.path) - 1
        return min(max(last + (candle - self.updated) // self.period, 0), last)
