"""The estimates of successive periods, and the forecasts that they make."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reinforge.forecast.regressor import Estimate
from reinforge.forecast.signals import Layout, demeaned

_MOST_SHOWN = 24  # signals in a path
_BLOCK_VALUES = 2**20  # signals that are made at a time


class Step(NamedTuple):
    """What acts from one candle on."""

    start: int
    estimates: tuple[Estimate, ...]  # for each part
    market_unit: float
    scales: np.ndarray  # (2, pairs): the betas and relative units of the pairs that were known


class SignalPath(NamedTuple):
    """Each signal's weight through time, for the signals that ever mattered."""

    candles: np.ndarray  # (periods,) the first row that each estimate acts on
    names: tuple[str, ...]
    # (periods, signals): the next return, in deviations of its noise, for a typical signal's value
    mean: np.ndarray
    error: np.ndarray  # the posterior deviation of that
    belief: np.ndarray  # (periods,) from 0 to 1
    claimed: np.ndarray  # (periods,) whether an edge is said to exist
    is_open: np.ndarray  # (periods,) whether the forecast is other than 0


def stretches(starts: Sequence[int], origin: int, rows: int) -> Iterator[tuple[int, slice]]:
    """Yield each estimate's index, and the rows that it acts on. The ends serve all rows beyond."""
    index, start = max(bisect_right(starts, origin) - 1, 0), 0
    while start < rows:
        stop = min(starts[index + 1] - origin, rows) if index + 1 < len(starts) else rows
        yield index, slice(start, stop)
        index, start = index + 1, stop


def coefficients(layout: Layout, estimate: Estimate, lags: np.ndarray) -> np.ndarray:
    """Return (signals, K): the forecast for each unit of a signal, summed by `lags`."""
    used = np.flatnonzero(estimate.weights)
    decays = layout.decays(estimate.recipe, estimate.decays)[:, used]
    result = np.zeros((layout.count, lags.shape[2]))
    result[used] = estimate.weights[used, None] * layout.persistence(decays, used, lags)
    return estimate.gain * result


class Rule(NamedTuple):
    """K sums of the few signals that an estimate uses."""

    signals: np.ndarray  # (used,)
    by: np.ndarray  # (used, K)

    @classmethod
    def of(cls, by: np.ndarray) -> "Rule":
        """From the coefficients of all signals, (signals, K)."""
        signals = np.flatnonzero(by.any(axis=1))
        return cls(signals, by[signals])

    @classmethod
    def by_feature(cls, layout: Layout, estimate: Estimate, by: np.ndarray) -> "Rule":
        """Split one forecast, (signals,), into F + 1 sums. The last is the drift.

        A product counts for the feature that is turned.
        """
        width, by = layout.width, by.astype(np.float32)
        by[:width] += by[layout.blend] * estimate.blend
        by[layout.blend] = 0
        signals = np.flatnonzero(by)
        owners = np.concatenate(
            [np.arange(layout.drift) % width, [width] * 2, estimate.slots[:, 0]]
        )
        return cls(signals, by[signals, None] * (owners[signals, None] == np.arange(width + 1)))


def forecast(
    layout: Layout, estimate: Estimate, rule: Rule, features: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """Return (rows, pairs, K), in units. Features and `usable` are `signals.kernel_inputs`."""
    step = max(_BLOCK_VALUES // (usable.shape[1] * layout.count), 1)
    if len(usable) > step:
        blocks = (slice(first, first + step) for first in range(0, len(usable), step))
        return np.concatenate(
            [forecast(layout, estimate, rule, features[rows], usable[rows]) for rows in blocks]
        )
    values = layout.selected(estimate.recipe, features, usable, rule.signals)
    sums = values.reshape(usable.size, len(rule.signals)) @ rule.by
    sums = sums.reshape(*usable.shape, rule.by.shape[1])
    return (demeaned(sums, usable) if layout.is_relative else sums) * usable[..., None]


def innovations(layout: Layout, estimate: Estimate, by: np.ndarray) -> np.ndarray:
    """Return (K,): the deviation of the news that one candle brings to each forecast of `by`."""
    persistence = np.exp(layout.decays(estimate.recipe, estimate.decays)[0].astype(float))
    scales = estimate.scales.astype(float)
    for index, family in enumerate(layout.families):
        if family.window > 1:  # a forecast reads the feature in its place
            scales[index * layout.width : (index + 1) * layout.width] = scales[: layout.width]
    news = np.sqrt((scales**2 * (1 - persistence**2)) @ by**2)
    # Correlated signals add up to more or to less than independent ones.
    apart = estimate.gain * np.linalg.norm(estimate.weights * estimate.scales)
    return news * estimate.strength / max(apart, 1e-30)


def weight_paths(
    layout: Layout, path: Sequence[Estimate], features: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return (2, periods), the mean and its error, by the name of each signal that mattered.

    That is one which was at some time a quarter as large as the largest, in a forecast that acted.
    """
    sizes = np.array([(own.weights, own.deviations) for own in path])
    blended = sizes[..., layout.blend, None] * np.array([own.blend for own in path])[:, None]
    sizes[:, 0, : layout.width] += blended[:, 0]  # the blend is shown as its features
    sizes[:, 1, : layout.width] = np.hypot(sizes[:, 1, : layout.width], blended[:, 1])
    sizes[..., layout.blend] = 0
    sizes *= np.array([own.scales for own in path])[:, None]
    acting = np.abs(sizes[:, 0]) * np.array([own.size for own in path])[:, None]
    matters = acting > 0.25 * acting.max(axis=1, keepdims=True)
    matters[:, np.argsort(-acting.sum(axis=0), kind="stable")[_MOST_SHOWN:]] = False
    slots = np.array([own.slots for own in path])
    found: dict[str, np.ndarray] = {}
    for signal in np.flatnonzero(matters.any(axis=0)):
        slot = signal - layout.slots.start
        # A slot holds one signal after another.
        holds = slots[:, slot] if slot >= 0 else np.zeros((len(path), 1))
        for held in np.unique(holds[matters[:, signal]], axis=0):
            periods = (holds == held).all(axis=1)
            name = layout.names(features, slots[periods.argmax()])[signal]
            own = found.setdefault(name, np.zeros((2, len(path))))
            own[:, periods] += sizes[periods, :, signal].T
    return found
