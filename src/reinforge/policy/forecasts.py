"""The forecast that an agent carries, and what the agent is shown of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from reinforge.forecast import Forecaster, Plan
from reinforge.policy.protocol import Adaptive
from reinforge.rewards.forecast import EXPECTED_RETURN
from reinforge.sim.market import Market

# The Planner's observation. The first four are in the order of the actions that they speak for.
PLAN_COLUMNS = ("enter_long", "exit_long", "enter_short", "exit_short", "lower", "upper")
# Columns of a market: by how much a candle's expected return exceeds what an entry needs.
LONG_MARGIN, SHORT_MARGIN = "long_margin", "short_margin"

_LIMIT = 10.0  # as for scaled features


class Planning(NamedTuple):
    """The Planner's parameters."""

    cost_multiple: float = 1.0
    position_scale: float = 1.0


@dataclass(frozen=True, eq=False)
class ForecastModel(Adaptive):
    """Turns a market's scaled features into what an agent with a forecast observes."""

    forecaster: Forecaster
    plan: Plan
    sizes: np.ndarray  # (horizons,) the root mean square of each forecast in training, or 1
    volatility: float  # of the median pair
    planning: Planning | None = None  # without it, the agent is shown the forecasts themselves
    # A model of format 2 expects each pair's funding to stay as it was when it trained.
    fixed_funding: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether it found no edge, and so forecasts nothing."""
        return not (self.plan.scale and self.forecaster.predicts)

    @property
    def names(self) -> tuple[str, ...]:
        if self.planning:
            return PLAN_COLUMNS
        return (*(f"forecast_{h}" for h in self.forecaster.horizons), "cost", "funding")

    def observed(self, market: Market) -> Market:
        """Return `market` with the forecast in place of its features, unless it is so already."""
        if market.feature_names == self.names:
            return market
        return self.with_forecasts(market, self.forecaster.predict(market.features))

    def with_forecasts(self, market: Market, forecasts: np.ndarray) -> Market:
        """As `observed`, for given `forecasts`, (rows, horizons)."""
        volatility, rules = market.candles["volatility"], market.rules
        planning, scale = self.planning or Planning(), self.plan.scale or 1.0
        # The next candle's impact is not known, so the last one's stands in for it.
        fill = max(rules.fee + rules.slippage, 0.0) + market.candles["impact"]
        cost = planning.cost_multiple * fill / volatility
        funding = self._funding(market) / volatility
        margins = self.plan.margins(forecasts, cost, funding)
        if self.planning:
            # Forecast over variance: in units of volatility, one volatility is left to divide by.
            aversion = scale * volatility / (self.volatility * planning.position_scale)
            band = self.plan.band(
                forecasts, cost, funding, can_short=rules.can_short, risk_aversion=aversion
            )
            features = np.column_stack([*margins, *band])
        else:
            features = np.column_stack(
                [forecasts / self.sizes, np.log1p(cost / scale), funding / scale]
            ).clip(-_LIMIT, _LIMIT)
        columns = {
            EXPECTED_RETURN: forecasts[:, 0] * volatility,
            LONG_MARGIN: margins.enter_long * scale * volatility,
            SHORT_MARGIN: margins.enter_short * scale * volatility,
        }
        return replace(
            market, features=features.astype(np.float32), columns=columns, feature_names=self.names
        )

    def _funding(self, market: Market) -> float | np.ndarray:
        if not self.fixed_funding:
            return market.candles["expected_funding"]
        usual = float(np.mean(list(self.fixed_funding.values())))
        return self.fixed_funding.get(market.pair, usual)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return plain arrays, which are stored without a pickle."""
        return {
            **self.forecaster.to_arrays(),
            **self.plan.to_arrays(),
            "sizes": self.sizes,
            "volatility": np.array(self.volatility),
            "pairs": np.array(list(self.fixed_funding), dtype=str),
            "funding": np.array(list(self.fixed_funding.values())),
            "planning": np.array(self.planning or ()),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ForecastModel":
        return cls(
            Forecaster.from_arrays(arrays),
            Plan.from_arrays(arrays),
            arrays["sizes"],
            float(arrays["volatility"]),
            Planning(*arrays["planning"].tolist()) if len(arrays["planning"]) else None,
            dict(zip(arrays["pairs"].tolist(), arrays["funding"].tolist(), strict=True)),
        )
