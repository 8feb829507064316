"""The signals that are made of the features, and how long each one lasts.

Each feature gives one signal of each family. Then come a constant, a blend of all features for an
edge that is spread thinly, and a few slots for what `screen` finds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from reinforge.compiled import vectorised

LAGS = (1, 4, 16, 64)  # at which each feature's autocorrelation is followed
SLOTS = 6
BINS = 14  # of a shape
NO_FEATURE = -1

_BIN_WIDTH = 0.4  # in deviations
_LIMIT = 10.0  # as for scaled features
_RAMP = 0.7  # the deviations over which a tail sets in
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
_TAILS = np.array([own.tail for own in FAMILIES[:-1]])
_WINDOWS = np.array([own.window for own in FAMILIES[:-1]])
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

    def values(
        self, recipe: Recipe, standard: np.ndarray, usable: np.ndarray, rows: int | None = None
    ) -> np.ndarray:
        """Return the signals, (rows, pairs, count), of `standard` features, (rows, pairs, F).

        With `rows`, only that many at the end are made, and the earlier ones give their trailing
        means. Without, the feature stands in for its means, as it does in a forecast.
        """
        now = standard if rows is None else standard[-rows:]
        values = np.zeros((*now.shape[:2], self.count), np.float32)
        windows = _WINDOWS if rows is not None else np.ones_like(_WINDOWS)
        _fill_families(standard, _TAILS, windows, np.empty(self.width), values)
        if self.is_relative:
            own = _among_pairs(now, usable[-len(now) :])
            values[..., self.drift - self.width : self.drift] = own
        values[..., self.drift], values[..., self.blend] = 1.0, now @ recipe.blend
        for slot, (feature, other) in enumerate(recipe.slots.tolist(), self.slots.start):
            if other != NO_FEATURE:
                values[..., slot] = now[..., feature] * gate(now[..., other])
            elif feature != NO_FEATURE:
                values[..., slot] = recipe.shapes[
                    slot - self.slots.start, bin_of(now[..., feature])
                ]
        return values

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
    values = (features - recipe.centres.astype(np.float32)) / recipe.spreads.astype(np.float32)
    values = np.ascontiguousarray(values)
    values[~usable] = 0
    return np.minimum(np.maximum(values, -_LIMIT, out=values), _LIMIT, out=values)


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


def bin_of(standard: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(standard / _BIN_WIDTH + BINS / 2, 0), BINS - 1).astype(np.intp)


@lru_cache(maxsize=64)
def lag_weights(horizons: tuple[int, ...], discounts: tuple[float, ...]) -> np.ndarray:
    """Return (families, grid, K): what sums an autocorrelation over each horizon and discount."""
    reach = max([*horizons, *(min(int(12 / (1 - each)), int(_GRID[-1])) for each in discounts)])
    ahead = np.arange(reach)
    kernels = [1.0 * (ahead < each) for each in horizons] + [each**ahead for each in discounts]
    weights = np.zeros((len(FAMILIES), len(_GRID), len(kernels)))
    for own, family in zip(weights, FAMILIES, strict=True):
        lags = np.abs(np.arange(1 - family.window, reach))
        place = np.interp(lags, _GRID, np.arange(len(_GRID))).clip(max=len(_GRID) - 1 - 1e-9)
        below, part = place.astype(int), place % 1
        for column, kernel in enumerate(kernels):
            mass = np.convolve(kernel, np.ones(family.window) / family.window)
            own[:, column] = np.bincount(below, mass * (1 - part), len(_GRID))
            own[:, column] += np.bincount(below + 1, mass * part, len(_GRID))
    return weights


@cache
def _interpolation() -> np.ndarray:
    """Return (LAGS, grid). Beyond the last lag, the last stretch's rate of decay goes on."""
    knots = np.r_[0, LAGS]
    matrix = np.array([np.interp(_GRID, knots, own) for own in np.eye(len(knots))[1:]])
    matrix[-2:] += np.outer([-1, 1], np.maximum(_GRID - LAGS[-1], 0) / (LAGS[-1] - LAGS[-2]))
    return matrix


@vectorised
def _fill_families(
    standard: np.ndarray, tails: np.ndarray, windows: np.ndarray, total: np.ndarray, out: np.ndarray
) -> None:
    """Fill the rows of `out` from as many at the end of `standard`. `total`, (F,), is scratch."""
    lead, width = len(standard) - len(out), standard.shape[2]
    for pair in range(standard.shape[1]):
        for family, tail in enumerate(tails):
            window = windows[family]
            for feature in range(width):
                total[feature] = 0.0
            for row in range(1 - window, 0):
                for feature in range(width):
                    total[feature] += standard[lead + row, pair, feature]
            for row in range(len(out)):
                now, then = standard[lead + row, pair], standard[lead + row + 1 - window, pair]
                own = out[row, pair, family * width :]
                if tail:
                    for feature in range(width):
                        beyond = now[feature] - min(max(now[feature], -tail), tail)
                        own[feature] = min(max(beyond / _RAMP, -1.0), 1.0)
                else:
                    for feature in range(width):
                        own[feature] = (total[feature] + now[feature]) / window
                        total[feature] += now[feature] - then[feature]


def _among_pairs(standard: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Each row's z-scores across its pairs. A feature that all pairs share has none."""
    centred = demeaned(standard, usable)
    return centred / np.sqrt(pairs_mean(centred**2, usable) + np.float32(1e-3))
