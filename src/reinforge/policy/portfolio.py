"""The Planner of a whole book: an online forecast, traded against risk and costs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from reinforge.data.panel import Panel
from reinforge.forecast import OnlineForecast, SignalPath
from reinforge.policy.protocol import Arrays, BookPolicy, group, grouped
from reinforge.portfolio.allocator import Allocator
from reinforge.portfolio.estimates import Forecast
from reinforge.portfolio.moment import Moment, Targets
from reinforge.portfolio.step import PeriodTerms
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.fields import NonNegative
from reinforge.settings.rl import PLANNER
from reinforge.settings.root import Settings


class PortfolioPlannerSettings(AlgorithmSettings):
    cost_multiple: NonNegative = 1.0
    """Plan as if each fill cost this many times its fee, slippage and impact."""


@dataclass(frozen=True, eq=False)
class PortfolioPlanner(BookPolicy):
    kind = PLANNER
    parameters = PortfolioPlannerSettings

    forecast: OnlineForecast
    allocator: Allocator

    @classmethod
    def fit(cls, panel: Panel, settings: Settings) -> Self:
        rl, algo = settings.rl, settings.algo
        assert rl.portfolio is not None and isinstance(algo, PortfolioPlannerSettings)
        forecast = OnlineForecast.fit(
            panel, rl.forecast, split=True, is_strict=bool(rl.require_edge)
        )
        allocator = Allocator.before(panel, rl.portfolio, algo.cost_multiple)
        return cls(forecast, allocator.partial_fit(panel, _on(panel, forecast, uncut=True)))

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        """The limits and the target are the user's choice of risk, and so are left out."""
        return {"cost_multiple": {"low": 0.7, "high": 3.0, "log": True}}

    def start(self, panel: Panel) -> Callable[[Moment], Targets]:
        return self.allocator.stepping(panel, self.period_terms(panel))

    def period_terms(self, panel: Panel) -> Callable[[int], PeriodTerms]:
        return self.allocator.period_terms(panel, _on(panel, self.forecast))

    def explain(self, panel: Panel, rows: slice) -> tuple[tuple[str, ...], np.ndarray]:
        """Split `Targets.expected` by feature, "drift" and "funding": (rows, pairs, names)."""
        row, stop, _ = rows.indices(panel.n_rows)
        names, prepare = (
            (*panel.feature_names, "drift", "funding"),
            self.period_terms(panel.take(0, stop)),
        )
        found = [np.zeros((0, len(panel.pairs), len(names)), np.float32)]
        while row < stop:
            terms, (own, _) = prepare(row), self.allocator.estimates(panel, row)
            span, discount = slice(row, terms.rows.stop), 1 - 1 / own.holding
            parts = self.forecast.explain(panel, span, discount=discount, betas=own.betas)
            parts *= (panel.candles["usable"][span] * own.is_known / own.holding)[:, :, None]
            found.append(np.dstack([parts, terms.expected - parts.sum(axis=2)]))
            row = span.stop
        return names, np.concatenate(found, dtype=np.float32)

    @property
    def is_flat(self) -> bool:
        """Whether by the latest estimates neither the forecast nor funding pays for a position."""
        return bool(self.allocator.path[-1].risk_aversion == np.inf)

    def signal_path(self) -> SignalPath:
        return self.forecast.signal_path()

    @property
    def updated(self) -> int:
        return self.allocator.updated

    def partial_fit(self, panel: Panel) -> Self:
        forecast = self.forecast.partial_fit(panel)
        allocator = self.allocator.partial_fit(panel, _on(panel, forecast, uncut=True))
        return replace(self, forecast=forecast, allocator=allocator)

    def latest(self, since: int | None = None) -> Self:
        forecast, allocator = self.forecast.latest(since), self.allocator.latest(since)
        return replace(self, forecast=forecast, allocator=allocator)

    def continued_from(self, earlier: Self) -> Self:
        forecast = self.forecast.continued_from(earlier.forecast)
        if forecast is self.forecast or forecast.updated != earlier.updated:
            return self
        own = self.allocator
        allocator = replace(
            earlier.allocator, settings=own.settings, cost_multiple=own.cost_multiple
        )
        return replace(self, forecast=forecast, allocator=allocator)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return grouped(
            {"forecast": self.forecast.to_arrays(), "allocator": self.allocator.to_arrays()}
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        forecast = OnlineForecast.from_arrays(group(arrays, "forecast"))
        return cls(forecast, Allocator.from_arrays(group(arrays, "allocator")))


def _on(panel: Panel, forecast: OnlineForecast, uncut: bool = False) -> Forecast:
    """Weak evidence cuts a forecast. Sizing learns from the `uncut` one, or it would undo that."""

    def predict(start: int, stop: int, discounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = forecast.predict(panel.take(start, stop), horizons=(), discounts=discounts.tolist())
        sizes = np.where(uncut & (found.size > 0), found.size, 1.0)  # of the market, and the rest
        return found.market / sizes[:, :1], found.relative / sizes[:, 1:, None]

    return predict
