"""Generated portfolios on which a plan's assumptions fail, and the best book that knows why.

Each has the slow relative edge of the market `relative`, and one thing more:

- `crashes`: the second feature warns that a pair may jump. A premium keeps the game fair.
- `liquidity`: the second feature tells which of the next candles are thin, and fills pay impact.
- `leader`: the other pairs follow the last move of one pair, which the second feature marks.
- `regimes`: the second feature, which all pairs share, sets the sign of the edge.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.portfolio_markets import PlantedBook, PortfolioMarket
from reinforge.data.generated_portfolio import autoregressions
from reinforge.portfolio.simulator import Problems, Rollout

WALLET = 1e6
TARGET = 0.15  # the volatility of every book here, as impact depends on the size

_DECAY = 0.5 ** (1 / 48)  # of the best book's volatilities, a candle


@dataclass(frozen=True)
class FailingMarket(PortfolioMarket):
    failure: Literal["crashes", "liquidity", "leader", "regimes"] = "crashes"
    strength: float = 0.008
    warning: float = 1.0  # "crashes": the feature's level above which a pair may jump
    warning_persistence: float = 0.99
    crash_chance: float = 0.01  # in each warned candle
    crash: float = 0.15
    impact: float = 0.0  # `rl_config.impact`
    volume: float = 1e6  # "liquidity": of a typical candle, in the stake currency
    thinness: float = 1.5  # the deviation of log volume
    lead: float = 0.25  # "leader": the share of its own move that the others follow

    def generate(self, seed: int) -> "FailingBook":
        book, rng = super().generate(seed), np.random.default_rng((seed, 6))
        features, drift, noise = book.features, book.drift, book.noise
        volumes, variances = np.full(drift.shape, self.volume), np.zeros(drift.shape)
        fast = np.zeros(drift.shape)
        features[:, :, 1] = told = autoregressions(
            *drift.shape, self.warning_persistence, (seed, 7)
        )
        if self.failure == "crashes":
            chances = self.crash_chance * (told > self.warning)
            jumps = self.crash * (chances - (rng.random(drift.shape) < chances))
            noise = noise._replace(returns=(noise.returns + jumps).clip(-0.8, 0.8))
            variances = self.crash**2 * chances * (1 - chances)
        elif self.failure == "liquidity":
            volumes[1:] *= np.exp(self.thinness * told[:-1])
        elif self.failure == "regimes":
            features[:, :, 1] = told[:, :1]
            drift = drift * np.sign(told[:, :1])
        else:
            is_leader = np.arange(self.pairs) == rng.integers(self.pairs)
            features[:, :, 1] = 0.3 * told + 3 * is_leader  # as a log of the volume would
            moves = noise.returns - np.outer(noise.returns.mean(axis=1), noise.betas)
            fast[1:] = self.lead * moves[:-1, is_leader] * noise.betas * ~is_leader
            features[1:, :, 2] = noise.returns[:-1] / self.noise
        truth = book.noise.returns, volumes, variances, fast
        return FailingBook(self, features, drift + fast, book.rates, noise, book.first, *truth)


@dataclass(frozen=True, eq=False)
class FailingBook(PlantedBook):
    calm_returns: np.ndarray  # (rows, pairs) the noise without crashes
    volumes: np.ndarray  # (rows, pairs) of each candle, in the stake currency
    crash_variances: np.ndarray  # (rows, pairs) of the next candle
    fast_drift: np.ndarray  # (rows, pairs) the part of `drift` that lasts one candle

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        frames = PlantedBook.frames.func(self)
        for frame, volumes in zip(frames.values(), self.volumes.T, strict=True):
            frame["volume"] = volumes / frame["open"]
        return frames

    @cached_property
    def impacts(self) -> np.ndarray:
        """(rows, pairs): what a fill of the whole wallet pays after each row, as a ratio."""
        depths = np.roll(self.volumes, -1, axis=0) / WALLET
        return self.market.impact * self.returns.std(axis=0) / np.sqrt(depths)

    def fees(self, weights: np.ndarray) -> np.ndarray:
        """With impact, at the starting wallet."""
        returns = self.returns[self.first :]
        drifted = weights * (1 + returns) / (1 + (weights * returns).sum(axis=1, keepdims=True))
        trades = np.abs(weights - np.r_[np.zeros_like(weights[:1]), drifted[:-1]])
        return (self.market.fee * trades + self.impacts[self.first :] * trades**1.5).sum(axis=1)

    def sharpe(self, weights: np.ndarray) -> float:
        """That of the book at the target volatility, so that a smaller one gains nothing."""
        if self.market.impact and weights.any():
            weights = weights * TARGET / self.volatility(weights)
        return super().sharpe(weights)

    def optimal_weights(self) -> np.ndarray:
        """A convex step that knows the drift, the crashes' variance and the next candle's impact.

        Its holding period and its weights on impact and on the fast drift are the best in
        hindsight. Ordinary volatilities are followed as for the other markets. No limit binds.
        """
        _, betas, market, own = self.noise
        rows, fast = slice(self.first, None), self.fast_drift
        factor = self.calm_returns @ (betas / own**2) / (betas**2 / own**2).sum()
        squares = np.c_[factor, self.calm_returns - np.outer(factor, betas)] ** 2
        recent = lfilter([0, 1 - _DECAY], [1, -_DECAY], squares / squares.mean(axis=0), axis=0)
        variances = (np.r_[market, own] ** 2 * (0.3 + 0.7 * recent))[rows]
        specific = variances[:, 1:] + self.crash_variances[rows]
        loadings = (np.sqrt(variances[:, :1]) * betas)[:, :, None]
        unbounded, none = np.full(specific.shape, np.inf), np.zeros((1, len(betas)))

        def solve(choice):
            holding, aversion, patience, haste = np.exp(choice)
            problems = Problems(
                (self.net_drift + (haste / holding - 1) * fast)[rows] / aversion,
                np.full(specific.shape, self.market.fee / holding / aversion),
                self.impacts[rows] * patience / holding / aversion,
                *(-unbounded, unbounded, specific, loadings, np.full((len(specific), 3), 1e9)),
            )
            return Rollout(problems, self.returns[rows], none).weights

        choice = np.log([16.0, 30.0, 1.0, 1.0])
        choice[1] += np.log(self.volatility(solve(choice)) / TARGET)
        best = self.sharpe(solve(choice))
        free = [0, *[2] * bool(self.market.impact), *[3] * bool(fast.any())]
        for step, index in itertools.product((0.7, 0.3), free):  # a coordinate search
            for move in (step * np.eye(4)[index], -step * np.eye(4)[index]):
                while (found := self.sharpe(solve(choice + move))) > best + 1e-3:
                    choice, best = choice + move, found
        return solve(choice)


_CRASHES = FailingMarket()
FAILING = {
    "crashes": _CRASHES,
    "liquidity": replace(
        _CRASHES, failure="liquidity", impact=1.0, fee=0.0002, warning_persistence=0.0
    ),
    "leader": replace(_CRASHES, failure="leader"),
    "regimes": replace(_CRASHES, failure="regimes", strength=0.015, warning_persistence=0.998),
}
