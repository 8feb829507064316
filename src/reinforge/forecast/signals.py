"""The signals that are made of the features, and how long each one lasts.

Each feature gives one signal of each family. Then come a constant, a blend of all features for an
edge that is spread thinly, and a few slots for what `screen` finds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from reinforge.compiled import inlined, vectorised

LAGS = (1, 4, 16, 64)  # at which each feature's autocorrelation is followed
SLOTS = 6
BINS = 14  # of a shape
NO_FEATURE = -1

_BIN_WIDTH = 0.4  # in deviations
_ZERO, _ONE = np.float32(0), np.float32(1)  # a Python float would double the kernels' work
_LIMIT = np.float32(10)  # as for scaled features
_RAMP = np.float32(0.7)  # the deviations over which a tail sets in
_ENOUGH = 0.25  # of the features: if so many are plausible, they share the whole prior
_LONGEST_LIFE = 4.0  # days; a signal that lasts longer is no likelier to pay its costs
# Autocorrelations are worked out at these lags, and interpolated between them.
_GRID = np.unique(np.r_[np.arange(9), np.geomspace(8, 2**17, 57).round()])


class Family(NamedTuple):
    name: str  # a format for the feature's name
    share: float  # of the prior
    power: float = 1.0  # its autocorrelation is about the feature's to this power
    tail: float = 0.0  # it is 0 within this many deviations, and then rises to 1
    window: int = 1  # it is a trailing mean, which shows an effect that comes late


FAMILIES = (
    Family("{}", 0.58),
    Family("{} beyond 1 deviation", 0.05, power=1.6, tail=0.9),
    Family("{} beyond 2 deviations", 0.05, power=2.5, tail=1.55),
    Family("{} over 4 candles", 0.03, window=4),
    Family("{} over 32 candles", 0.03, window=32),
    Family("{} among the pairs", 0.08),  # only for relative returns
)
_SHARES, _POWERS = np.array([(own.share, own.power) for own in FAMILIES]).T
_TAILS = np.array([own.tail for own in FAMILIES[:-1]], np.float32)
_WINDOWS = np.array([own.window for own in FAMILIES])
_DRIFT_SHARE, _BLEND_SHARE, _SLOT_SHARE = 0.04, 0.04, 0.1 / SLOTS


class Recipe(NamedTuple):
    """What turns scaled features into signals."""

    centres: np.ndarray  # (F,) the features' running means
    spreads: np.ndarray  # (F,) and deviations
    blend: np.ndarray  # (F,)
    slots: np.ndarray  # (SLOTS, 2): a feature, and the one whose sign turns it; or NO_FEATURE
    shapes: np.ndarray  # (SLOTS, BINS): the values of a slot that has only one feature


@dataclass(frozen=True)
class Layout:
    """The order of the signals."""

    width: int  # the number of features
    is_relative: bool

    @cached_property
    def families(self) -> tuple[Family, ...]:
        return FAMILIES if self.is_relative else FAMILIES[:-1]

    @cached_property
    def drift(self) -> int:
        return self.width * len(self.families)

    @cached_property
    def blend(self) -> int:
        return self.drift + 1

    @cached_property
    def slots(self) -> slice:
        return slice(self.blend + 1, self.count)

    @cached_property
    def count(self) -> int:
        return self.blend + 1 + SLOTS

    def selected(
        self, recipe: Recipe, features: np.ndarray, usable: np.ndarray, signals: np.ndarray
    ) -> np.ndarray:
        """Return some `signals`, (rows, pairs, any), of scaled `features`, (rows, pairs, F).

        A feature stands in for its trailing means, so no earlier row is needed.
        """
        out = np.empty((*usable.shape, len(signals)), np.float32)
        _select(
            *(standardised(recipe, features, usable), usable, *recipe[2:], signals),
            *(*self.scratch(usable.shape[1]), out),
        )
        return out

    def scratch(self, pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the last two arguments of `fill_row`."""
        totals = np.zeros((len(FAMILIES) + 1, pairs, self.width), np.float32)
        return totals, np.zeros((pairs, self.count), np.float32)

    def decays(self, recipe: Recipe, logs: np.ndarray) -> np.ndarray:
        """Return the signals' log autocorrelations, (LAGS, count), from the features' `logs`."""
        out, powers = np.zeros((len(LAGS), self.count)), _POWERS[: len(self.families), None]
        out[:, : self.drift] = (logs[:, None] * powers).reshape(len(LAGS), -1)
        out[:, self.blend] = np.minimum(np.log(np.exp(logs) @ recipe.blend**2 + 1e-9), 0)
        for slot, (feature, other) in enumerate(recipe.slots.tolist(), self.slots.start):
            if feature != NO_FEATURE:
                turned = logs[:, feature] if other == NO_FEATURE else 1.3 * logs[:, other]
                out[:, slot] = logs[:, feature] + turned
        return out

    def shares(self, recipe: Recipe, days: np.ndarray, plausible: np.ndarray) -> np.ndarray:
        """Split the prior among the signals, given the `days` for which each one lasts.

        Slow features get more of it. A faint edge pays its costs only if it is slow, and a fast one
        that pays is strong enough to be found with little of the prior. So do `plausible` ones,
        (F,); where few are, some of the prior is left unspent.
        """
        lasting = np.minimum(days, _LONGEST_LIFE) ** 0.8
        features = lasting[: self.width].copy()
        features *= plausible / max(features @ plausible, _ENOUGH * features.sum())
        own = _SHARES[: len(self.families), None] * features
        slots = _SLOT_SHARE * (recipe.slots[:, 0] != NO_FEATURE)
        slots *= lasting[self.slots] / lasting[: self.width].max()
        return np.concatenate([own.ravel(), [_DRIFT_SHARE, _BLEND_SHARE], slots])

    def persistence(self, decays: np.ndarray, signals: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Return the coming sums of some `signals`, for each unit that they show now.

        `decays` is (LAGS, signals), and the result (signals, K). `lags`, (families, grid, K), is
        from `lag_weights`.
        """
        curves = np.exp(decays.T @ _interpolation())
        families = np.where(signals < self.drift, signals // self.width, 0)
        return np.einsum("sg,sgk->sk", curves, lags[families])

    def names(self, features: Sequence[str], slots: np.ndarray) -> list[str]:
        def slot_name(feature: int, other: int) -> str:
            if other != NO_FEATURE:
                return f"{features[feature]} times the sign of {features[other]}"
            return "" if feature == NO_FEATURE else f"a shape of {features[feature]}"

        own = [family.name.format(name) for family in self.families for name in features]
        return [*own, "drift", "a blend of all features", *(slot_name(*each) for each in slots)]


def standardised(recipe: Recipe, features: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return `features`, (rows, pairs, F), in running deviations, and 0 where not `usable`.

    The scaler's mean is of the whole training period. A feature that follows the price is above
    that mean only if the price went on to fall, so it would look predictive on pure noise.
    """
    if features.shape != (*usable.shape, len(recipe.centres)):
        raise ValueError(f"Features of the shape {features.shape} for {usable.shape} rows")
    out = np.empty(features.shape, np.float32)
    centres, spreads = recipe.centres.astype(np.float32), recipe.spreads.astype(np.float32)
    _standardise(features, usable, centres, spreads, out)
    return out


def kernel_inputs(features: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both as the one type for which the kernels are compiled."""
    return np.require(features, np.float32, ["C", "W"]), np.require(usable, None, ["C", "W"])


def demeaned(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return `values`, (rows, pairs, any), less each row's mean over its `usable` pairs."""
    return values - pairs_mean(values, usable)


def pairs_mean(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return (rows, 1, any), which is 0 in a row without `usable` pairs."""
    shares = usable / np.maximum(usable.sum(axis=1, keepdims=True), 1)
    return shares.astype(values.dtype)[:, None] @ values


def gate(features: np.ndarray) -> np.ndarray:
    """A soft sign, by which one feature switches the effect of another."""
    return np.tanh(2 * features)


@inlined
def bin_of(standard: float) -> int:
    return int(min(max(standard / _BIN_WIDTH + BINS / 2, 0.0), BINS - 1.0))


@lru_cache(maxsize=64)
def lag_weights(horizons: tuple[int, ...], discounts: tuple[float, ...]) -> np.ndarray:
    """Return (families, grid, K): what sums an autocorrelation over each horizon and discount."""
    reach = max([*horizons, *(min(int(12 / (1 - each)), int(_GRID[-1])) for each in discounts)])
    weights = np.zeros((len(FAMILIES), len(_GRID), len(horizons) + len(discounts)))
    kernels = [*((each, 1.0) for each in horizons), *((reach, each) for each in discounts)]
    for column, (length, discount) in enumerate(kernels):
        _add_lags(int(length), float(discount), column, weights)
    return weights


@cache
def _interpolation() -> np.ndarray:
    """Return (LAGS, grid). Beyond the last lag, the last stretch's rate of decay goes on."""
    knots = np.r_[0, LAGS]
    matrix = np.array([np.interp(_GRID, knots, own) for own in np.eye(len(knots))[1:]])
    matrix[-2:] += np.outer([-1, 1], np.maximum(_GRID - LAGS[-1], 0) / (LAGS[-1] - LAGS[-2]))
    return matrix


@vectorised
def _add_lags(length: int, discount: float, column: int, weights: np.ndarray) -> None:
    """Spread the first `length` powers of `discount` over each family's window, onto the grid."""
    for family in range(len(weights)):
        window, below = _WINDOWS[family], 0
        mass, entering, leaving = 0.0, 1.0, 1.0
        for index in range(length + window - 1):
            if index < length:
                mass, entering = mass + entering, entering * discount
            if index >= window:
                mass, leaving = mass - leaving, leaving * discount
            if index >= window and leaving < 1e-12:
                break
            lag = abs(index + 1 - window)
            while below > 0 and _GRID[below] > lag:
                below -= 1
            while below < len(_GRID) - 2 and _GRID[below + 1] <= lag:
                below += 1
            part = min((lag - _GRID[below]) / (_GRID[below + 1] - _GRID[below]), 1.0)
            weights[family, below, column] += mass / window * (1 - part)
            weights[family, below + 1, column] += mass / window * part


@vectorised
def _standardise(
    features: np.ndarray,
    usable: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        for pair in range(out.shape[1]):
            given, own, is_usable = features[row, pair], out[row, pair], usable[row, pair]
            for feature in range(len(own)):
                value = (given[feature] - centres[feature]) / spreads[feature]
                own[feature] = min(max(value, -_LIMIT), _LIMIT) if is_usable else _ZERO


@vectorised
def _select(
    standard: np.ndarray,
    usable: np.ndarray,
    blend: np.ndarray,
    slots: np.ndarray,
    shapes: np.ndarray,
    signals: np.ndarray,
    totals: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        fill_row(standard, usable, row, blend, slots, shapes, False, totals, values)
        for pair in range(len(values)):
            for place in range(len(signals)):
                out[row, pair, place] = values[pair, signals[place]]


@vectorised
def start_means(standard: np.ndarray, row: int, totals: np.ndarray) -> None:
    """Sum the rows before `row` into the `totals` from which `fill_row` takes trailing means."""
    for family in range(len(_WINDOWS)):
        for earlier in range(row + 1 - _WINDOWS[family], row):
            for pair in range(standard.shape[1]):
                for feature in range(standard.shape[2]):
                    totals[family, pair, feature] += standard[earlier, pair, feature]


@vectorised
def fill_row(
    standard: np.ndarray,
    usable: np.ndarray,
    row: int,
    blend: np.ndarray,
    slots: np.ndarray,
    shapes: np.ndarray,
    with_means: bool,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, (pairs, count), with one row's signals. `with_means`, rows must come in order."""
    width, drift = standard.shape[2], out.shape[1] - SLOTS - 2
    for pair in range(len(out)):
        now = standard[row, pair]
        for family in range(len(_TAILS)):
            own, tail, window = out[pair, family * width :], _TAILS[family], _WINDOWS[family]
            if tail:
                for feature in range(width):
                    beyond = now[feature] - min(max(now[feature], -tail), tail)
                    own[feature] = min(max(beyond / _RAMP, -_ONE), _ONE)
            elif with_means and window > 1:
                total, then = totals[family, pair], standard[row + 1 - window, pair]
                for feature in range(width):
                    own[feature] = (total[feature] + now[feature]) / np.float32(window)
                for feature in range(width):
                    total[feature] += now[feature] - then[feature]
            else:
                for feature in range(width):
                    own[feature] = now[feature]
        blended = _ZERO
        for feature in range(width):
            blended += now[feature] * blend[feature]
        out[pair, drift], out[pair, drift + 1] = 1.0, blended
        for slot in range(SLOTS):
            feature, other, value = slots[slot, 0], slots[slot, 1], 0.0
            if other != NO_FEATURE:
                value = now[feature] * (1 - 2 / (math.exp(4 * now[other]) + 1))  # its `gate`
            elif feature != NO_FEATURE:
                value = shapes[slot, bin_of(now[feature])]
            out[pair, drift + 2 + slot] = value
    if drift > len(_TAILS) * width:
        _among_pairs(standard[row], usable[row], totals[-2, 0], totals[-1, 0], drift - width, out)


@vectorised
def _among_pairs(
    standard: np.ndarray,
    usable: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """One row's z-scores across its pairs. A feature that all pairs share has none."""
    width, count = len(mean), 0
    for feature in range(width):
        mean[feature] = scale[feature] = 0.0
    for pair in range(len(out)):
        count += usable[pair]
        for feature in range(width):
            mean[feature] += standard[pair, feature]
    share = np.float32(1 / max(count, 1))
    for feature in range(width):
        mean[feature] *= share
    for pair in range(len(out)):
        if usable[pair]:
            for feature in range(width):
                scale[feature] += (standard[pair, feature] - mean[feature]) ** 2
    for feature in range(width):
        scale[feature] = 1 / math.sqrt(share * scale[feature] + 1e-3)
    for pair in range(len(out)):
        own = out[pair, first:]
        for feature in range(width):
            own[feature] = (standard[pair, feature] - mean[feature]) * scale[feature]
