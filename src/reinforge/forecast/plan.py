"""From forecasts and costs to a no-trade band. All are in units of a pair's volatility.

With a cost c for each fill, the advantage of being long over being flat obeys

    D(t) = forecast(t) - funding + E[clip(D(t + 1), -c, c)],

and it pays to enter above c and to exit below -c. Replacing the clip by its average slope d makes D
a discounted sum of the coming forecasts, in which a slow signal counts for more than a fast one.
That slope is about the chance that D stays within the band for another candle. If one candle's news
moves D by a deviation s, then (1 - d) / d = 1.5 (s / c)**2. That gives the cube-root law for the
band of a slow signal, and a threshold of c for one that lasts a single candle.

Costs are linear, so each slice of a position is its own all-or-nothing problem. Shorts therefore
use the same threshold, and risk acts on a sized position's last slice as funding does.
"""

from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.errors import DataError, SettingsError
from reinforge.forecast import path
from reinforge.forecast.online import OnlineForecast
from reinforge.forecast.signals import kernel_inputs, lag_weights
from reinforge.sim.market import Market

_DISCOUNTS = 1 - 0.5 ** np.arange(12.0)


class Band(NamedTuple):
    """The next position is `np.clip(position, lower, upper)`. Both are (rows,)."""

    lower: np.ndarray
    upper: np.ndarray


class Margins(NamedTuple):
    """Each is (rows,), positive where the action is right, and in units of a typical forecast."""

    enter_long: np.ndarray
    exit_long: np.ndarray
    enter_short: np.ndarray
    exit_short: np.ndarray


class Verdict(NamedTuple):
    """What a plan says of each row. Where it is not `live`, the plan is to be flat."""

    forecasts: np.ndarray  # (rows, horizons)
    signal: np.ndarray  # (rows,) the discounted mean return a candle, less funding
    threshold: np.ndarray  # (rows,) that it must pass
    live: np.ndarray  # (rows,) whether there is a forecast
    scale: float | np.ndarray  # the root mean square of a candle's forecast, at full belief

    def margins(self) -> Margins:
        """How right each action is, for all-or-nothing positions."""
        _, signal, threshold, live, scale = self
        buy, sell = (signal - threshold) / scale, (-signal - threshold) / scale
        return Margins(
            enter_long=np.where(live, buy, -1.0),
            exit_long=np.where(live, sell, 1.0),
            enter_short=np.where(live, sell, -1.0),
            exit_short=np.where(live, buy, 1.0),
        )

    def band(self, risk_aversion: float | np.ndarray, can_short: bool) -> Band:
        """The sized positions that are not worth trading away from, within [-1, 1] or [0, 1].

        The band is centred on forecast over (risk_aversion * variance). The variance is 1 in these
        units, so `risk_aversion` is the forecast a candle that earns a full position.
        """
        if not np.all(np.greater(risk_aversion, 0)):
            raise SettingsError("The risk aversion of sized positions must be positive.")
        edges = (self.signal + side * self.threshold for side in (-1, 1))
        least = -1.0 if can_short else 0.0
        return Band(
            *(np.where(self.live, np.clip(own / risk_aversion, least, 1.0), 0.0) for own in edges)
        )


class Plan:
    """Trades an online forecast without a split, one pair at a time."""

    def __init__(self, forecast: OnlineForecast) -> None:
        (self._layout,), self._forecast = forecast.layouts, forecast
        self._lags = lag_weights(forecast.horizons, tuple(_DISCOUNTS))
        self._rules: dict[int, tuple[path.Rule, np.ndarray]] = {}  # all pairs share them

    def verdict(self, market: Market, cost: np.ndarray, funding: float | np.ndarray) -> Verdict:
        """`cost`, (rows,), is that of one fill. A long expects to pay `funding` for a candle."""
        forecast, count = self._forecast, len(self._forecast.horizons)
        forecast.check(market.features.shape[1], market.rules.candle_minutes)
        if not (np.isfinite(cost).all() and np.isfinite(funding).all()):
            raise DataError("A plan needs finite costs and funding.")
        features, usable = kernel_inputs(market.features, market.candles["usable"])
        features, usable, cost = features[:, None], usable[:, None], np.array(cost, np.float64)
        forecasts, scale = np.zeros((len(cost), count)), np.ones(len(cost))
        signal, threshold = np.zeros((2, len(cost)))
        live = np.zeros(len(cost), np.bool_)
        for index, rows in path.stretches(forecast.starts, market.origin, len(cost)):
            (estimate,) = forecast.steps[index].estimates
            if not estimate.strength:
                continue
            rule, costs = self._rule(index)
            values = path.forecast(self._layout, estimate, rule, features[rows], usable[rows])
            _at_cost(values, cost[rows], costs, signal[rows], threshold[rows])
            forecasts[rows], scale[rows] = values[:, 0, :count], estimate.strength / estimate.size
            live[rows] = True
        return Verdict(forecasts, signal - funding, threshold, live, scale)

    def _rule(self, index: int) -> tuple[path.Rule, np.ndarray]:
        """Return a step's forecasts, and the cost for which each discount is right."""
        if index not in self._rules:
            (estimate,) = self._forecast.steps[index].estimates
            by = path.coefficients(self._layout, estimate, self._lags)
            news = path.innovations(self._layout, estimate, by[:, -len(_DISCOUNTS) :])
            costs = news * np.sqrt(1.5 * _DISCOUNTS / (1 - _DISCOUNTS))
            self._rules[index] = path.Rule.of(by), np.maximum.accumulate(costs) + 1e-12 * _DISCOUNTS
        return self._rules[index]


@exact
def _at_cost(
    values: np.ndarray,
    cost: np.ndarray,
    costs: np.ndarray,
    signal: np.ndarray,
    threshold: np.ndarray,
) -> None:
    """Interpolate between the two discounts whose `costs` are nearest to each row's."""
    first = values.shape[2] - len(costs)
    for row in range(len(cost)):
        below = 0
        while below < len(costs) - 2 and costs[below + 1] <= cost[row]:
            below += 1
        part = min(max((cost[row] - costs[below]) / (costs[below + 1] - costs[below]), 0.0), 1.0)
        for place, share in ((below, 1 - part), (below + 1, part)):
            rate = share * (1 - _DISCOUNTS[place])
            signal[row] += rate * values[row, 0, first + place]
            threshold[row] += rate * cost[row]
