"""A policy that needs two pairs at once. Importing this file adds it to the registry."""

from dataclasses import dataclass

import numpy as np

from reinforge.policy.protocol import BookPolicy
from reinforge.policy.registry import POLICIES
from reinforge.portfolio.moment import Targets


@dataclass(frozen=True)
class LongTheStronger(BookPolicy):
    """Long the pair that has risen the most in `candles`, and short the one that rose the least."""

    kind = "LongTheStronger"

    candles: int = 12

    @classmethod
    def fit(cls, panel, settings):
        return cls()

    def start(self, panel):
        closes = panel.candles["close"]

        def step(moment):
            weights = np.zeros(len(panel.pairs))
            rises = closes[moment.row] / closes[max(moment.row - self.candles, 0)]
            if np.isfinite(rises).sum() >= 2:
                weights[np.nanargmax(rises)] += 0.2
                weights[np.nanargmin(rises)] -= 0.2
            # It trades only when the ranking changes.
            is_held = (np.sign(weights) == np.sign(moment.weights)).all()
            return Targets(moment.weights if is_held else weights)

        return step


POLICIES.append(LongTheStronger)
