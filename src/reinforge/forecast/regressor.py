"""The online regression of one kind of return on the signals, a period at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import ssyrk

from reinforge.forecast import sums
from reinforge.forecast.history import bin_edges, rebinned
from reinforge.forecast.outcomes import Outcomes
from reinforge.forecast.posterior import Prior, infer, mean_square
from reinforge.forecast.screen import Screen
from reinforge.forecast.signals import (
    BINS,
    LAGS,
    NO_FEATURE,
    SLOTS,
    Layout,
    Recipe,
    demeaned,
    kernel_inputs,
    standardised,
)

REACH = LAGS[-1]  # the rows that are read before a period's first
RECENT_PERIODS = 32  # whose features' moments are kept, to match two scalings

# Between these the forecast grows from 0 to its whole. A claim needs the second, and ends at the
# first.
_LEAST_BELIEF, _FULL_BELIEF = 0.3, 0.7
_LAGS = np.array(LAGS)
_DISCOUNT = 0.5 ** (1 / 256)  # a period, of all but the history
_GRAM_ROWS = 128  # of a period, at most
_SCREEN_EVERY, _PROBATION = 4, 60  # periods; a slot is kept for the second at least
_MATURE_DAYS = 180  # of history, until which the prior odds of an edge grow
_SMALL = 0.01  # of the largest signal's size; a smaller one is dropped


class Rules(NamedTuple):
    years: float  # that a period lasts
    days: float  # that a candle lasts
    prior_odds: float
    claim: float  # the log of the Bayes factor that a claim needs
    plausible: np.ndarray  # (F,) from 0 to 1: how far each feature bears on this kind of return
    interactions: bool
    is_strict: bool  # the forecast is 0 unless an edge is claimed


class Estimate(NamedTuple):
    """A forecast for one period."""

    centres: np.ndarray  # the first five are a `Recipe`
    spreads: np.ndarray
    blend: np.ndarray
    slots: np.ndarray
    shapes: np.ndarray
    decays: np.ndarray  # (LAGS, F) the features' log autocorrelations
    weights: np.ndarray  # (signals,) the posterior means
    deviations: np.ndarray  # (signals,) of the weights
    scales: np.ndarray  # (signals,) the root mean square of each
    gain: float = 0.0  # the forecast is this times the weighted signals
    strength: float = 0.0  # its root mean square
    size: float = 0.0  # the share of its whole that the evidence earns
    belief: float = 0.0
    log_evidence: float = 0.0  # the log of the odds of an edge, over their prior
    claimed: bool = False

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.centres, self.spreads, self.blend, self.slots, self.shapes)


@dataclass(eq=False)
class Regressor:
    """The state. All sums but the history's are discounted."""

    edges: np.ndarray  # of the history's bins
    history: np.ndarray  # (3, bins, signals)
    gram: np.ndarray  # (signals, signals) float32, of which only the lower triangle counts
    seen: np.ndarray  # (signals,) the rows in each one's Gram sums
    moments: np.ndarray  # (3, F): the features' count, sum and sum of squares
    recent: np.ndarray  # (RECENT_PERIODS, 3, F) the same for single periods, oldest first
    lagged: np.ndarray  # (2, LAGS, F): sums of lagged products, and of squares
    slotted: np.ndarray  # (SLOTS,) the period in which each was filled
    record: np.ndarray  # the sum of the forecasts' own scores, of their squares, the rows and dates
    screen: Screen
    estimate: Estimate

    @classmethod
    def empty(cls, layout: Layout, period: int) -> "Regressor":
        width, count, edges = layout.width, layout.count, bin_edges(period)
        slots = np.full((SLOTS, 2), NO_FEATURE)
        blend, shapes = np.zeros(width, np.float32), np.zeros((SLOTS, BINS), np.float32)
        decays, nothing = np.zeros((len(LAGS), width), np.float32), np.zeros(count, np.float32)
        estimate = Estimate(
            *Recipe(np.zeros(width), np.ones(width), blend, slots, shapes),
            decays,
            weights=nothing,
            deviations=nothing,
            scales=nothing,
        )
        return cls(
            edges,
            np.zeros((3, len(edges) - 1, count)),
            np.zeros((count, count), np.float32),
            np.zeros(count),
            np.zeros((3, width)),
            np.zeros((RECENT_PERIODS, 3, width)),
            np.zeros((2, len(LAGS), width)),
            np.zeros(SLOTS, np.int64),
            np.zeros(4),
            Screen.empty(width),
            estimate,
        )

    @property
    def period(self) -> int:
        """The number of the first period that it has not learned."""
        return int(self.edges[-1])

    def age(self, period: int) -> None:
        """Let time pass until `period` begins."""
        if period == self.period:
            return
        passed = min(period - self.period, RECENT_PERIODS)
        self.history, self.edges = rebinned(self.history, self.period, period), bin_edges(period)
        self.recent = np.concatenate([self.recent[passed:], np.zeros_like(self.recent[:passed])])

    def learn(
        self,
        layout: Layout,
        features: np.ndarray,
        usable: np.ndarray,
        outcomes: Outcomes,
        rules: Rules,
    ) -> None:
        """Learn the next period. `features`, (rows, pairs, F), begin REACH rows before it."""
        self.age(self.period + 1)
        for each in (self.seen, self.moments, self.lagged):
            each *= _DISCOUNT
        self.screen.discount(_DISCOUNT)

        features, usable = kernel_inputs(features, usable)
        recipe, found = self.estimate.recipe, np.zeros((3, layout.count))
        standard = standardised(recipe, features, usable)
        given = np.array([each for each in outcomes if each is not None])
        sampled = _sampled(outcomes.precisions > 0, self.period)
        sample = np.empty((np.count_nonzero(sampled), layout.count), np.float32)
        dated = np.empty((3, layout.count), np.float32)
        sums.add_scores(
            *(standard, usable, recipe[2:], given, self.estimate.weights, sampled),
            *((*layout.scratch(usable.shape[1]), dated), found, self.record, sample),
        )
        self.history[:, -1] += found
        self.screen.add(standard[REACH:], given[0], rules.interactions)
        self.gram = ssyrk(1.0, sample.T, _DISCOUNT, self.gram.T, overwrite_c=True).T
        self.seen += len(sample)

        sums.add_moments(features[REACH:], usable[REACH:], self.recent[-1])
        self.moments += self.recent[-1]
        own = demeaned(standard, usable) if layout.is_relative else standard
        sums.add_lagged(own, usable, _LAGS, dated, self.lagged)
        self.estimate = self._estimate(layout, rules)

    def _estimate(self, layout: Layout, rules: Rules) -> Estimate:
        recipe, decays = self._recipe(layout), np.empty((len(LAGS), layout.width), np.float32)
        sums.log_autocorrelations(self.lagged, _LAGS, decays)
        lives = 1 / (1e-4 - np.expm1(layout.decays(recipe, decays)[0], dtype=float))
        shares = layout.shares(recipe, lives * rules.days, rules.plausible)
        widths = rules.years * np.diff(self.edges)
        dates = self.record[3] * self.seen / max(self.seen.max(), 1)
        slower, is_product = np.zeros(len(lives)), recipe.slots[:, 1] != NO_FEATURE
        slower[layout.slots] = is_product * lives[recipe.slots].max(axis=1)
        # A short history hardly moves the odds, so the prior alone would size a book. Waiting for
        # a claim already guards against that.
        age = 1 if rules.is_strict else min((self.record[3] + 1) * rules.days / _MATURE_DAYS, 1)
        prior = Prior(age * rules.prior_odds, shares, layout.blend)
        # A slot that was filled within a bin has other rows there than the signals beside it.
        history = self.history.copy()
        history[..., layout.slots] *= self.edges[:-1, None] >= self.slotted
        lives = np.array([lives, slower])
        found = infer(history, widths, self.gram, self.seen, dates, lives, prior)

        scales = np.sqrt(self.gram.diagonal() / np.maximum(self.seen, 1), dtype=np.float32)
        sizes = np.abs(found.weights) * scales
        weights = np.where(sizes >= _SMALL * sizes.max(), found.weights, 0).astype(np.float32)
        size = min(max((found.belief - _LEAST_BELIEF) / (_FULL_BELIEF - _LEAST_BELIEF), 0), 1)
        claimed = (
            size > 0 if self.estimate.claimed else size == 1 and found.log_evidence >= rules.claim
        )
        size *= claimed or not rules.is_strict
        gain = size / max(found.alive, size, 1e-9)
        strength = gain * np.sqrt(max(mean_square(weights, self.gram, self.seen), 0))
        return Estimate(
            *recipe,
            decays,
            weights,
            found.deviations.astype(np.float32),
            scales,
            gain=float(gain),
            strength=float(strength),
            size=float(size),
            belief=float(found.belief),
            log_evidence=float(found.log_evidence),
            claimed=bool(claimed),
        )

    def _recipe(self, layout: Layout) -> Recipe:
        count, total, squares = self.moments
        centres = total / np.maximum(count, 1e-9)
        variances = np.maximum(squares / np.maximum(count, 1e-9) - centres**2, 0)
        # The first rows understate how far a slow feature ranges, so the scaler's unit stands in.
        early = np.exp(-self.record[3] / 100)
        spreads = np.sqrt((1 - early) * variances + early + 1e-8 * (1 + centres**2))

        score, _, squares = self.history[:, :, : layout.width].sum(axis=1)
        # Capped, so that it is not just the best feature again.
        blend = np.minimum(np.maximum(score / np.sqrt(squares + 1e-30), -2), 2)
        blend = (blend / (np.sqrt(blend @ blend) + 1e-30)).astype(np.float32)
        slots, shapes = self.estimate.slots, self.estimate.shapes
        if self.period % _SCREEN_EVERY == 0:
            slots, shapes = self._refilled(layout, slots.copy(), shapes.copy())
        return Recipe(centres, spreads, blend, slots, shapes)

    def _refilled(
        self, layout: Layout, slots: np.ndarray, shapes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the screen's proposal an empty slot, or one that has had its time and is unused."""
        sizes = np.abs(self.estimate.weights) * self.estimate.scales
        is_used = sizes[layout.slots] * self.estimate.size > 0.1 * sizes.max()
        is_free = ~is_used & (self.slotted <= self.period - _PROBATION)
        is_free |= slots[:, 0] == NO_FEATURE
        # A shape that is in use may be refined by another.
        taken = slots[(slots[:, 1] != NO_FEATURE) | ~is_used]
        if is_free.any() and (proposal := self.screen.propose(taken)):
            slot = np.flatnonzero(is_free)[self.slotted[is_free].argmin()]
            slots[slot], shapes[slot], self.slotted[slot] = proposal[:2], proposal[2], self.period
            signal = layout.slots.start + slot
            self.history[..., signal] = self.seen[signal] = 0
            self.gram[signal] = self.gram[:, signal] = 0
        return slots, shapes

    def mean_gram(self) -> np.ndarray:
        seen = np.maximum(self.seen, 1).astype(np.float32)
        lower = np.tril(self.gram)
        return (lower + np.tril(lower, -1).T) / np.minimum.outer(seen, seen)


def _sampled(known: np.ndarray, period: int) -> np.ndarray:
    """Keep about _GRAM_ROWS of the `known` rows, by the golden ratio so as to follow no cycle."""
    if known.size <= _GRAM_ROWS:
        return known
    turns = (period - 1 + known.cumsum()) * 0.6180339887
    return known & (turns - np.floor(turns) < _GRAM_ROWS / known.size).reshape(known.shape)
