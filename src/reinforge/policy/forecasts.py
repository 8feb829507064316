"""The forecast that an agent carries, and what the agent is shown of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from reinforge.data.panel import Panel
from reinforge.forecast import OnlineForecast, Plan, SignalPath, Verdict
from reinforge.forecast.frozen import Forecaster, PlanTable
from reinforge.policy.protocol import Adaptive, Arrays, group, grouped
from reinforge.portfolio.costs import Costs
from reinforge.rewards.forecast import EXPECTED_RETURN
from reinforge.sim.market import Market

# The Planner's observation. The first four are in the order of the actions that they speak for.
PLAN_COLUMNS = ("enter_long", "exit_long", "enter_short", "exit_short", "lower", "upper")
# Columns of a market: by how much a candle's expected return exceeds what an entry needs.
LONG_MARGIN, SHORT_MARGIN = "long_margin", "short_margin"
# Another, for an agent that has no plan: 1 on the rows without a forecast, where it is to be flat.
NO_FORECAST = "no_forecast"

_LIMIT = 10.0  # as for scaled features


class Planning(NamedTuple):
    """The Planner's parameters."""

    cost_multiple: float = 1.0
    position_scale: float = 1.0


@dataclass(frozen=True, eq=False)
class FrozenForecast:
    """As an earlier release stored it."""

    forecaster: Forecaster
    table: PlanTable
    # A model of format 2 expects each pair's funding to stay as it was when it trained.
    fixed_funding: Mapping[str, float] = field(default_factory=dict)

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.forecaster.horizons

    @property
    def is_empty(self) -> bool:
        return not (self.table.scale and self.forecaster.predicts)

    def funding(self, market: Market) -> float | np.ndarray:
        if not self.fixed_funding:
            return market.candles["expected_funding"]
        usual = float(np.mean(list(self.fixed_funding.values())))
        return self.fixed_funding.get(market.pair, usual)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            **self.forecaster.to_arrays(),
            **self.table.to_arrays(),
            "pairs": np.array(list(self.fixed_funding), dtype=str),
            "funding": np.array(list(self.fixed_funding.values())),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        funding = dict(zip(arrays["pairs"].tolist(), arrays["funding"].tolist(), strict=True))
        return cls(Forecaster.from_arrays(arrays), PlanTable.from_arrays(arrays), funding)


@dataclass(frozen=True, eq=False)
class ForecastModel(Adaptive):
    """Turns a market's scaled features into what an agent with a forecast observes."""

    source: OnlineForecast | FrozenForecast
    # (horizons,) the root mean square of each forecast in training, or 1. For an online one, in
    # units of a candle's typical forecast, which changes as it learns.
    sizes: np.ndarray
    volatility: float  # of the median pair
    planning: Planning | None = None  # without it, the agent is shown the forecasts themselves

    @property
    def online(self) -> OnlineForecast | None:
        return self.source if isinstance(self.source, OnlineForecast) else None

    @property
    def is_empty(self) -> bool:
        """Whether its latest estimates forecast nothing."""
        return self.source.is_empty

    @property
    def names(self) -> tuple[str, ...]:
        if self.planning:
            return PLAN_COLUMNS
        return (*(f"forecast_{h}" for h in self.source.horizons), "cost", "funding")

    @property
    def updated(self) -> int | None:
        return self.online.updated if self.online else None

    def partial_fit(self, panel: Panel) -> Self:
        return self._changed(lambda online: online.partial_fit(panel))

    def latest(self, since: int | None = None) -> Self:
        return self._changed(lambda online: online.latest(since))

    def continued_from(self, earlier: Self) -> Self:
        before = earlier.online
        return self._changed(lambda online: online.continued_from(before)) if before else self

    def signal_path(self) -> SignalPath | None:
        return self.online.signal_path() if self.online else None

    def observed(self, market: Market) -> Market:
        """Return `market` with the forecast in place of its features, unless it is so already."""
        if market.feature_names == self.names:
            return market
        volatility, rules = market.candles["volatility"], market.rules
        planning = self.planning or Planning()
        # The next candle's impact is not known, so the last one's stands in for it.
        fill = Costs.of_pair(rules, market.candles).ratio(1.0)
        cost = planning.cost_multiple * fill / volatility
        verdict, funding = self._verdict(market, cost)
        margins, forecasts, scale = verdict.margins(), verdict.forecasts, verdict.scale
        columns = {
            EXPECTED_RETURN: forecasts[:, 0] * volatility,
            LONG_MARGIN: margins.enter_long * scale * volatility,
            SHORT_MARGIN: margins.enter_short * scale * volatility,
        }
        if self.planning:
            # Forecast over variance: in units of volatility, one volatility is left to divide by.
            aversion = scale * volatility / (self.volatility * planning.position_scale)
            features = np.column_stack([*margins, *verdict.band(aversion, rules.can_short)])
        else:
            if self.online:
                forecasts, columns[NO_FORECAST] = forecasts / np.c_[scale], 1.0 * ~verdict.live
            features = np.column_stack(
                [forecasts / self.sizes, np.log1p(cost / scale), funding / scale]
            ).clip(-_LIMIT, _LIMIT)
        return replace(
            market, features=features.astype(np.float32), columns=columns, feature_names=self.names
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return plain arrays, which are stored without a pickle."""
        own = self.source.to_arrays()
        return {
            **(grouped({"online": own}) if self.online else own),
            "sizes": self.sizes,
            "volatility": np.array(self.volatility),
            "planning": np.array(self.planning or ()),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        online = group(arrays, "online")
        return cls(
            OnlineForecast.from_arrays(online) if online else FrozenForecast.from_arrays(arrays),
            arrays["sizes"],
            float(arrays["volatility"]),
            Planning(*arrays["planning"].tolist()) if len(arrays["planning"]) else None,
        )

    def _changed(self, change: Callable[[OnlineForecast], OnlineForecast]) -> Self:
        return replace(self, source=change(self.online)) if self.online else self

    def _verdict(self, market: Market, cost: np.ndarray) -> tuple[Verdict, float | np.ndarray]:
        """Also return the funding that it expects. All are in units of volatility."""
        source, candles = self.source, market.candles
        if isinstance(source, FrozenForecast):
            funding = source.funding(market) / candles["volatility"]
            forecasts = source.forecaster.predict(market.features)
            return source.table.verdict(forecasts, cost, funding), funding
        funding = candles["expected_funding"] / candles["volatility"]
        return self._plan.verdict(market, cost, funding), funding

    @cached_property
    def _plan(self) -> Plan:
        assert self.online
        return Plan(self.online)
