"""Carrying a regression's state over to a newly trained model, whose scaling is another."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from reinforge.forecast.regressor import RECENT_PERIODS, Estimate, Regressor
from reinforge.forecast.signals import NO_FEATURE, Layout

_TOLERANCE = 0.1  # in deviations, between two scalings of one feature's mean over a period


class Match(NamedTuple):
    """Each new feature is `stretch` times the earlier one at `source`, plus `shift`."""

    source: np.ndarray  # (F,) NO_FEATURE for one that is new
    stretch: np.ndarray
    shift: np.ndarray


def match_features(new: Regressor, earlier: Regressor, source: np.ndarray) -> Match | None:
    """Find the two scalings' relation from the periods that both have seen, if there are any.

    `source` matches the features by name. One whose values differ all the same counts as new, as
    a principal component may.
    """
    lead = new.period - earlier.period
    if abs(lead) >= RECENT_PERIODS:
        return None
    ours = new.recent[max(-lead, 0) : RECENT_PERIODS - max(lead, 0)]
    theirs = earlier.recent[max(lead, 0) : RECENT_PERIODS - max(-lead, 0)][..., source]
    counts = ours[:, 0, 0], theirs[:, 0, 0]
    shared = (counts[0] > 0) & (counts[1] > 0)
    if not shared.any():
        return None
    same_rows = shared & (counts[0] == counts[1])
    periods = same_rows if same_rows.any() else shared
    ours, theirs = ours[periods], theirs[periods]

    (mean, spread), (earlier_mean, earlier_spread) = _moments(ours), _moments(theirs)
    usual, earlier_usual = new.estimate.spreads, earlier.estimate.spreads[source]
    varies = (spread > 1e-3 * usual) & (earlier_spread > 1e-3 * earlier_usual)
    stretch = np.where(varies, spread, usual) / np.where(varies, earlier_spread, earlier_usual)
    shift = mean - stretch * earlier_mean
    if same_rows.any():
        errors = ours[:, 1] / ours[:, 0] - stretch * theirs[:, 1] / theirs[:, 0] - shift
        source = np.where(np.abs(errors).max(axis=0) < _TOLERANCE * usual, source, NO_FEATURE)
    return Match(source, stretch, shift)


def continued(
    new: Regressor, earlier: Regressor, layouts: tuple[Layout, Layout], match: Match
) -> Regressor:
    """Return `earlier` in the terms of `new`, which gives the history of features that are new.

    If there are such, `new` must not be ahead.
    """
    new, known = deepcopy(new), match.source != NO_FEATURE
    if new.period < earlier.period:
        new.age(earlier.period)
    elif new.period > earlier.period:
        new.edges, new.history = (
            earlier.edges,
            np.zeros((*earlier.history.shape[:2], len(new.seen))),
        )
    slots = _slots(earlier.estimate.slots, match, layouts[1].width)
    signals = _signal_sources(layouts, match, slots[:, 0] != NO_FEATURE)
    kept = np.flatnonzero(signals != NO_FEATURE)

    means = new.mean_gram()
    own = layouts[0].slots
    means[own] = means[:, own] = new.history[..., own] = new.seen[own] = 0
    theirs = earlier.mean_gram()
    means[np.ix_(kept, kept)] = theirs[np.ix_(signals[kept], signals[kept])]
    new.seen[kept] = earlier.seen[signals[kept]]
    new.gram = (means * np.maximum(np.minimum.outer(new.seen, new.seen), 1)).astype(np.float32)
    new.history[..., kept] = earlier.history[..., signals[kept]]

    source = match.source
    new.moments = np.where(known, _rescaled(earlier.moments, match), new.moments)
    new.recent = np.where(known, _rescaled(earlier.recent, match), new.recent)
    new.lagged = np.where(known, earlier.lagged[..., source], new.lagged)
    new.slotted, new.record = earlier.slotted.copy(), earlier.record.copy()
    if known.all():
        new.screen.products = earlier.screen.products[np.ix_(source, source)]
        new.screen.spreads = earlier.screen.spreads[:, source]
        new.screen.bins = earlier.screen.bins[:, source]
    for state in (new, new.screen):  # the kernels are compiled for one layout
        for name, own in vars(state).items():
            if isinstance(own, np.ndarray):
                setattr(state, name, np.ascontiguousarray(own))
    new.estimate = translated(earlier.estimate, new.estimate, layouts, match)
    return new


def translated(
    earlier: Estimate, new: Estimate, layouts: tuple[Layout, Layout], match: Match
) -> Estimate:
    """Return the same forecast from the new features, less the signals of any that are gone."""
    known, source = match.source != NO_FEATURE, match.source
    slots = _slots(earlier.slots, match, layouts[1].width)
    signals = _signal_sources(layouts, match, slots[:, 0] != NO_FEATURE)
    is_kept = signals != NO_FEATURE
    return earlier._replace(
        centres=np.where(known, match.stretch * earlier.centres[source] + match.shift, new.centres),
        spreads=np.where(known, match.stretch * earlier.spreads[source], new.spreads),
        blend=earlier.blend[source] * known,
        slots=slots,
        decays=np.where(known, earlier.decays[:, source], new.decays),
        weights=earlier.weights[signals] * is_kept,
        deviations=earlier.deviations[signals] * is_kept,
        scales=earlier.scales[signals] * is_kept,
    )


def _moments(periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, total, squares = periods.sum(axis=0)
    return total / count, np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))


def _rescaled(moments: np.ndarray, match: Match) -> np.ndarray:
    """`moments` is (..., 3, earlier features)."""
    count, total, squares = np.moveaxis(moments[..., match.source], -2, 0)
    _, stretch, shift = match
    squares = stretch**2 * squares + 2 * stretch * shift * total + shift**2 * count
    return np.stack([count, stretch * total + shift * count, squares], axis=-2)


def _slots(slots: np.ndarray, match: Match, earlier_width: int) -> np.ndarray:
    """Return the slots by the new features' places. One that has lost a feature is empty."""
    places = np.full(earlier_width + 1, NO_FEATURE)
    places[match.source] = np.arange(len(match.source))
    places[NO_FEATURE] = NO_FEATURE
    is_lost = ((places[slots] == NO_FEATURE) & (slots != NO_FEATURE)).any(axis=1, keepdims=True)
    return np.where(is_lost, NO_FEATURE, places[slots])


def _signal_sources(layouts: tuple[Layout, Layout], match: Match, filled: np.ndarray) -> np.ndarray:
    new, earlier = layouts
    by_family = match.source + earlier.width * np.arange(len(new.families))[:, None]
    own = np.where(match.source == NO_FEATURE, NO_FEATURE, by_family).ravel()
    slots = np.where(filled, np.arange(earlier.slots.start, earlier.count), NO_FEATURE)
    return np.r_[own, earlier.drift, earlier.blend, slots]
