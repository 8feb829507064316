"""From forecasts and costs to a no-trade band.

With a cost c for each fill, the advantage of being long over being flat obeys

    D(t) = forecast(t) - funding + E[clip(D(t + 1), -c, c)],

and it pays to enter above c and to exit below -c. Replacing the clip by its average slope makes D
a discounted sum of the coming forecasts, in which a slow signal counts for more than a fast one.
So a policy is a discount and a threshold. For each cost, the plan keeps the two that net the most
along the out-of-fold forecasts. Those stand in for the returns, so luck plays little part, and no
law is assumed for how the signals move.

Costs are linear, so each slice of a position is its own all-or-nothing problem. Shorts therefore
use the same threshold, and risk acts on a sized position's last slice as funding does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from reinforge.errors import DamagedFileError, DataError, SettingsError

_COSTS = np.r_[0.0, np.geomspace(1e-4, 100, 241)]
_THRESHOLDS = np.r_[0.0, np.geomspace(0.02, 6, 36)]  # in root mean squares of the signal
_TOLERANCE = 0.01  # the share of the net return within which a shorter outlook is preferred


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


@dataclass(frozen=True)
class Plan:
    """A table of trading rules by cost.

    The methods take `forecasts` (rows, horizons), the `cost` of one fill, and the `funding` that a
    long expects to pay for a candle. The last two are scalars or (rows,), in units of volatility.
    Where all of a row's forecasts are 0 or one is NaN, nothing pays for the risk, and the plan is
    to be flat. It is so everywhere if the out-of-fold forecasts were all 0.
    """

    costs: np.ndarray  # (C,) ascending
    weights: np.ndarray  # (C, horizons): turn forecasts into a discounted mean return a candle
    thresholds: np.ndarray  # (C,) for that mean
    scale: float  # the root mean square of a candle's forecast; 0 if there is no edge

    def margins(
        self, forecasts: np.ndarray, cost: float | np.ndarray, funding: float | np.ndarray = 0.0
    ) -> Margins:
        """How right each action is, for all-or-nothing positions."""
        signal, threshold, live = self._look_up(forecasts, cost, funding)
        scale = self.scale or 1.0
        buy, sell = (signal - threshold) / scale, (-signal - threshold) / scale
        return Margins(
            enter_long=np.where(live, buy, -1.0),
            exit_long=np.where(live, sell, 1.0),
            enter_short=np.where(live, sell, -1.0),
            exit_short=np.where(live, buy, 1.0),
        )

    def band(
        self,
        forecasts: np.ndarray,
        cost: float | np.ndarray,
        funding: float | np.ndarray = 0.0,
        *,
        can_short: bool = False,
        risk_aversion: float | np.ndarray | None = None,
    ) -> Band:
        """The positions that are not worth trading away from, within [-1, 1] or [0, 1].

        They are all or nothing, unless a `risk_aversion` centres the band on forecast over
        (risk_aversion * variance). The variance is 1 in these units; to allow for a row's own,
        multiply it in. So risk_aversion is the forecast a candle that earns a full position.
        """
        signal, threshold, live = self._look_up(forecasts, cost, funding)
        if risk_aversion is None:
            lower = np.where(signal > threshold, 1.0, -1.0)
            upper = np.where(signal < -threshold, -1.0, 1.0)
        elif np.all(np.greater(risk_aversion, 0)):
            lower = (signal - threshold) / risk_aversion
            upper = (signal + threshold) / risk_aversion
        else:
            raise SettingsError("The risk aversion of sized positions must be positive.")
        least = -1.0 if can_short else 0.0
        return Band(*(np.where(live, np.clip(edge, least, 1.0), 0.0) for edge in (lower, upper)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, which `np.savez` stores without a pickle."""
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Plan":
        """The inverse of `to_arrays`."""
        try:
            scale = float(arrays["scale"])
            return cls(arrays["costs"], arrays["weights"], arrays["thresholds"], scale)
        except KeyError as error:
            raise DamagedFileError(f"The stored plan lacks {error}. Train again.") from error

    def _look_up(
        self, forecasts: np.ndarray, cost: float | np.ndarray, funding: float | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's signal net of funding, its threshold, and whether it has a forecast."""
        _check_shape(forecasts, self.weights.shape[1])
        if not (np.isfinite(cost).all() and np.isfinite(funding).all()):
            raise DataError("A plan needs finite costs and funding.")
        rule = np.minimum(np.searchsorted(self.costs, cost), len(self.costs) - 1)
        signal = (forecasts * self.weights[rule]).sum(axis=1) - funding
        live = forecasts.any(axis=1) & np.isfinite(signal) & (self.scale > 0)
        return signal, self.thresholds[rule], live


def fit_plan(forecasts: Sequence[np.ndarray], horizons: Sequence[int]) -> Plan:
    """Plan for every cost, from each pair's consecutive out-of-fold forecasts (rows, horizons)."""
    for path in forecasts:
        _check_shape(path, len(horizons))
        if not np.isfinite(path).all():
            raise DataError("A plan needs finite forecasts. Give 0 for rows that have none.")
    paths = [path[path.any(axis=1)] for path in forecasts if path.any()]
    if not paths:
        return Plan(np.zeros(1), np.zeros((1, len(horizons))), np.zeros(1), 0.0)
    rows = np.concatenate(paths)
    discounted = _discount_weights(horizons)
    total = _total_return(paths, horizons)
    ends = np.cumsum([len(path) for path in paths])

    nets, thresholds = [], []
    for weights in discounted:
        signal = rows @ weights
        size = max(np.sqrt(np.mean(signal**2)), 1e-12)
        levels = size * _THRESHOLDS
        gross, fills = _backtest(signal, rows[:, 0], ends, levels)
        # An entry must expect to earn its cost in the end. A rule that asks less won by luck.
        floors = _COSTS / max(np.mean(signal * total) / size**2, 1.0)
        net = np.where(levels >= floors[:, None], gross - _COSTS[:, None] * fills, -np.inf)
        best, pays = net.argmax(axis=1), net.max(axis=1) > 0
        nets.append(np.maximum(net.max(axis=1), 0.0))
        thresholds.append(np.where(pays, levels[best], np.maximum(levels[-1], 2 * floors)))
    # With one signal, all discounted trade alike. The shortest is right about funding and risk.
    choice = np.argmax(np.array(nets) >= (1 - _TOLERANCE) * np.max(nets, axis=0), axis=0)
    return Plan(
        costs=_COSTS,
        weights=discounted[choice],
        thresholds=np.array(thresholds)[choice, np.arange(len(_COSTS))],
        scale=float(np.sqrt(np.mean((rows / horizons) ** 2, axis=0)).max()),
    )


def _discount_weights(horizons: Sequence[int]) -> np.ndarray:
    """Weights (discounts, horizons) that turn forecasts into discounted mean returns a candle."""
    edges = np.r_[0, horizons]
    discounts = 1 - 0.5 ** np.arange(int(np.log2(horizons[-1])) + 1)
    masses = -np.diff(discounts[:, None] ** edges, axis=1)
    masses /= masses.sum(axis=1, keepdims=True)
    # The forecast between two horizons is their difference, spread evenly over its candles.
    return -np.diff(masses / np.diff(edges), axis=1, append=0.0)


def _total_return(paths: list[np.ndarray], horizons: Sequence[int]) -> np.ndarray:
    """Each row's longest forecast, extended at the rate at which its last stretch decays."""
    longest = horizons[-1]
    length = np.diff(np.r_[0, horizons])[-1]
    rates = [np.diff(path, axis=1, prepend=0.0)[:, -1] / length for path in paths]
    power = sum(rate @ rate for rate in rates)
    lagged = sum(rate[longest:] @ rate[:-longest] for rate in rates)
    decay = np.clip(lagged / power, 0.0, 0.999) if power > 0 else 0.0
    beyond = longest * np.sqrt(decay) / (1 - decay)
    return np.concatenate([path[:, -1] for path in paths]) + beyond * np.concatenate(rates)


def _backtest(
    signal: np.ndarray, returns: np.ndarray, ends: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gross return and the number of fills for each of the ascending `thresholds`.

    The rule holds the side on which `signal` last passed the threshold. Each pair starts flat and
    closes at its row in `ends`.
    """
    # Within a run of one sign, only a new extreme can be the first to pass a threshold.
    sides = np.sign(signal)
    pairs = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    runs = np.cumsum((np.diff(sides, prepend=0) != 0) | (np.diff(pairs, prepend=0) != 0))
    passed = np.searchsorted(thresholds, np.abs(signal))
    records = np.maximum.accumulate(runs * (len(thresholds) + 1) + passed)
    rows = np.flatnonzero(np.diff(records, prepend=-1))

    totals = np.r_[0.0, np.cumsum(returns)]
    remaining = totals[ends[pairs]] - totals[:-1]
    gross, fills = np.zeros((2, len(thresholds)))
    for index in range(len(thresholds)):
        rows = rows[passed[rows] > index]
        held = sides[rows]
        opens = np.diff(pairs[rows], prepend=-1) != 0
        trades = np.where(opens, held, np.diff(held, prepend=0))
        gross[index], fills[index] = trades @ remaining[rows], np.abs(trades).sum() + opens.sum()
    return gross, fills


def _check_shape(forecasts: np.ndarray, horizons: int) -> None:
    if forecasts.ndim != 2 or forecasts.shape[1] != horizons:
        raise DataError(
            f"The plan needs forecasts at {horizons} horizons, "
            f"and was given an array of shape {forecasts.shape}."
        )
