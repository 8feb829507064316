"""The ladder: generated markets with faint edges, and the best that any policy can do on them.

Each pair has its own unit-variance AR(1) signal, shown in log volume. The signal at a candle's
close moves the next candle's expected simple return, and without it the prices are a fair game. The
noise has fat tails and bursts of volatility, and is correlated between pairs. Policies are scored
by their expected net return, which removes the luck of the traded period.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

START = datetime(2022, 1, 1, tzinfo=UTC)
_USELESS_PERSISTENCES = (0.0, 0.5, 0.8, 0.95, 0.99)
_BURST_PERSISTENCE = 0.98
_LARGEST_MOVE = 0.8  # either way, so that a price stays positive and the game fair


@dataclass(frozen=True)
class LadderMarket:
    """A law for candles. Strengths and the drift are in units of the noise's deviation."""

    strength: float = 0.025  # the next expected return for a signal of 1
    persistence: float = 0.97
    fast_strength: float = 0.0  # the same for a second signal, which lasts one candle
    regime_persistence: float | None = None  # of a signal whose sign turns the first one round
    drift: float = 0.0
    scales_with_bursts: bool = False  # the edge follows the current deviation, not the constant one
    noise: float = 0.012  # the deviation of a candle's return
    noise_ratio: float = 1.0  # of the most volatile pair to the calmest
    correlation: float = 0.6  # of the pairs' shocks
    degrees_of_freedom: float = 5.0  # of the shocks' Student's t distribution
    bursts: float = 0.35  # the deviation of log volatility
    useless_features: int = 15
    pairs: int = 8
    minutes: int = 60
    fee: float = 0.0005
    can_short: bool = False

    def candles_in(self, days: float) -> int:
        return round(days * 1440 / self.minutes)

    def generate(self, count: int, seed: int, start: datetime = START) -> list["LadderPair"]:
        """`count` candles of each pair. A longer run with the same seed begins the same."""
        common = self._shocks(count, (seed, 0, 0))
        common_bursts = _autoregression(count, _BURST_PERSISTENCE, (seed, 0, 1))
        spread = np.linspace(-0.5, 0.5, self.pairs) if self.pairs > 1 else np.zeros(1)
        return [
            self._pair(
                (seed, number), self.noise * self.noise_ratio**power, common, common_bursts, start
            )
            for number, power in enumerate(spread, start=1)
        ]

    def _shocks(self, count: int, key: tuple[int, ...]) -> np.ndarray:
        freedom = self.degrees_of_freedom
        return np.random.default_rng(key).standard_t(freedom, count) * np.sqrt(1 - 2 / freedom)

    def _pair(
        self,
        key: tuple[int, int],
        noise: float,
        common: np.ndarray,
        common_bursts: np.ndarray,
        start: datetime,
    ) -> "LadderPair":
        count = len(common)
        shared, own = np.sqrt(self.correlation), np.sqrt(1 - self.correlation)
        shocks = shared * common + own * self._shocks(count, (*key, 0))
        bursts = shared * common_bursts + own * _autoregression(
            count, _BURST_PERSISTENCE, (*key, 1)
        )
        deviation = np.exp(self.bursts * bursts - self.bursts**2)  # its mean square is 1

        signal = _autoregression(count, self.persistence, (*key, 2))
        features = {"%-log_volume": np.log(1000) + signal / 2}
        slow, fast = self.strength * signal, np.zeros(count)
        if self.regime_persistence is not None:
            features["%-regime"] = _autoregression(count, self.regime_persistence, (*key, 3))
            slow = slow * np.sign(features["%-regime"])
        if self.fast_strength:
            features["%-fast"] = _autoregression(count, 0.0, (*key, 4))
            fast = self.fast_strength * features["%-fast"]
        for index in range(self.useless_features):
            persistence = _USELESS_PERSISTENCES[index % len(_USELESS_PERSISTENCES)]
            features[f"%-noise_{index}"] = _autoregression(count, persistence, (*key, 6 + index))
        if self.scales_with_bursts:
            slow, fast = slow * deviation, fast * deviation

        drift = noise * (self.drift + slow + fast)
        surprises = (noise * deviation * shocks).clip(-_LARGEST_MOVE, _LARGEST_MOVE)
        prices = 100 * np.cumprod(1 + np.r_[0.0, 0.0, (drift + surprises)[:-1]])
        opens, closes = prices[:-1], prices[1:]
        above, below = np.abs(np.random.default_rng((*key, 5)).standard_normal((count, 2))).T
        candles = {
            "date": pd.date_range(start, periods=count, freq=f"{self.minutes}min"),
            "open": opens,
            "high": np.maximum(opens, closes) * np.exp(above * noise / 2),
            "low": np.minimum(opens, closes) * np.exp(-below * noise / 2),
            "close": closes,
            "volume": 1000 * np.exp(signal / 2),
        }
        return LadderPair(self, pd.DataFrame(candles | features), drift, noise * slow, noise)


@dataclass(frozen=True)
class LadderPair:
    """One pair's candles, and the truth behind them."""

    market: LadderMarket
    candles: pd.DataFrame  # freqtrade's columns, and the "%" features
    drift: np.ndarray  # (rows,) the expected return of a position taken at the row's close
    slow_drift: np.ndarray  # (rows,) the persistent signal's part of it
    noise: float

    def optimal_positions(self, first: int = 0) -> np.ndarray:
        """The best positions from row `first` on, starting flat, knowing the law but no future.

        It plans as if the present regime and level of volatility would last, so with either it is
        a little short of the true optimum.
        """
        market = self.market
        cost = market.fee / self.noise
        grid, future = _continuation(market, cost)
        advantages = self.drift / self.noise + np.interp(self.slow_drift / self.noise, grid, future)
        least = -1.0 if market.can_short else 0.0
        wanted = np.select([advantages > cost, advantages < -cost], [1.0, least], np.nan)
        return pd.Series(wanted[first:]).ffill().fillna(0.0).to_numpy()

    def expected_return(self, positions: np.ndarray, first: int = 0) -> float:
        """The expected net return of `positions` from row `first` on, flat before and after."""
        fills = np.abs(np.diff(positions, prepend=0.0, append=0.0)).sum()
        return float(positions @ self.drift[first:] - self.market.fee * fills)


def share_of_optimum(pairs: list[LadderPair], positions: list[np.ndarray], first: int = 0) -> float:
    """The expected net return of each pair's `positions` from row `first`, over the optimum's."""
    earned = sum(p.expected_return(held, first) for p, held in zip(pairs, positions, strict=True))
    best = sum(pair.expected_return(pair.optimal_positions(first), first) for pair in pairs)
    if best <= 0:
        raise ValueError("The optimum earns nothing on this market. Count the trades instead.")
    return earned / best


def count_trades(positions: list[np.ndarray]) -> int:
    """How often a position is opened or turned round, over all pairs."""
    sides = [np.sign(held) for held in positions]
    return sum(int(((side != 0) & (np.diff(side, prepend=0) != 0)).sum()) for side in sides)


@cache
def _continuation(market: LadderMarket, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid of slow drifts, and what holding one more unit is worth from the next candle on.

    Value iteration on the difference between the values of two positions a unit apart, which obeys
    D = drift + E[clip(D', -cost, cost)]. All are in units of the noise's deviation.
    """
    signals = np.linspace(-6, 6, 601)
    edges = np.r_[-np.inf, (signals[1:] + signals[:-1]) / 2, np.inf]
    spread = np.sqrt(1 - market.persistence**2)
    moves = np.diff(ndtr((edges - market.persistence * signals[:, None]) / spread), axis=1)
    fast, chances = np.polynomial.hermite_e.hermegauss(21)
    grid = abs(market.strength) * signals
    drifts = market.drift + grid[:, None] + market.fast_strength * fast
    future = np.zeros_like(grid)
    for _ in range(100_000):
        previous = future
        future = moves @ (np.clip(drifts + future[:, None], -cost, cost) @ chances) / chances.sum()
        if np.abs(future - previous).max() < 1e-9:
            return grid, future
    raise RuntimeError(f"Value iteration did not converge for {market}.")


def _autoregression(count: int, persistence: float, key: tuple[int, ...]) -> np.ndarray:
    """A stationary AR(1) series of unit variance."""
    shocks = np.random.default_rng(key).standard_normal(count)
    shocks[1:] *= np.sqrt(1 - persistence**2)
    return lfilter([1.0], [1.0, -persistence], shocks)


_FAINT = LadderMarket()
LADDER = {
    "faint": _FAINT,
    "moderate": replace(_FAINT, strength=0.045),
    "many_features": replace(_FAINT, useless_features=200),
    "regime": replace(_FAINT, strength=0.08, regime_persistence=0.998),
    # A round trip costs 3.3 deviations of the fast signal.
    "fast_and_slow": replace(_FAINT, fast_strength=0.025),
    "one_pair": replace(_FAINT, strength=0.045, pairs=1),
    "none": replace(_FAINT, strength=0.0),
}
