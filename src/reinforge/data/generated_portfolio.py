"""Synthetic perpetuals that move together, with a drift and funding rates planted in them."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

FUNDING_MINUTES = 480

_BURST_PERSISTENCE = 0.98
_LARGEST_MOVE = 0.8  # either way, so that a price stays positive and the game fair


class Noise(NamedTuple):
    """Returns that nothing forecasts, and the one-factor law behind them."""

    returns: np.ndarray  # (rows, pairs) of a position taken at the row's close
    betas: np.ndarray  # (pairs,)
    market_deviation: float
    own_deviations: np.ndarray  # (pairs,)


@dataclass(frozen=True)
class CorrelatedMarket:
    """A law for simple returns with fat tails, bursts of volatility and unequal betas.

    A longer run with the same seed begins the same.
    """

    pairs: int = 16
    minutes: int = 60
    noise: float = 0.01  # the deviation of a typical pair's return in a candle
    correlation: float = 0.7  # of two typical pairs
    beta_spread: float = 0.4  # betas lie evenly within 1 plus or minus this
    noise_ratio: float = 2.5  # of the largest deviation apart from the market to the smallest
    degrees_of_freedom: float = 5.0  # of the shocks' Student's t distribution
    bursts: float = 0.3  # the deviation of log volatility

    def planted(
        self, start: datetime, count: int, seed: int, strength: float = 0.02, funding: float = 2e-4
    ) -> list[pd.DataFrame]:
        """Each pair's candles, where high volume is followed by a gain on the other pairs.

        `strength` is that drift in deviations of the noise, and `funding` the rates' deviation.
        """
        signals = autoregressions(count, self.pairs, 0.99, (seed, 3))
        drift = strength * self.noise * (signals - signals.mean(axis=1, keepdims=True))
        rates = funding * autoregressions(count, self.pairs, 0.999, (seed, 4))
        return self.frames(start, drift + self.draw_noise(count, seed).returns, signals, rates)

    def draw_noise(self, count: int, seed: int) -> Noise:
        rng, spread = np.random.default_rng((seed, 0)), np.linspace(-1, 1, self.pairs)
        betas = 1 + self.beta_spread * rng.permutation(spread)
        own = self.noise_ratio ** (rng.permutation(spread) / 2)
        own *= self.noise * np.sqrt(1 - self.correlation)
        market = self.noise * np.sqrt(self.correlation)

        freedom, shape = self.degrees_of_freedom, (count, 1 + self.pairs)  # the market comes first
        shocks = np.random.default_rng((seed, 1)).standard_t(freedom, shape)
        bursts = autoregressions(*shape, _BURST_PERSISTENCE, (seed, 2))
        bursts[:, 1:] = np.sqrt(0.5) * (bursts[:, :1] + bursts[:, 1:])
        shocks *= np.sqrt(1 - 2 / freedom) * np.exp(self.bursts * bursts - self.bursts**2)
        returns = market * betas * shocks[:, :1] + own * shocks[:, 1:]
        return Noise(returns.clip(-_LARGEST_MOVE, _LARGEST_MOVE), betas, market, own)

    def frames(
        self, start: datetime, returns: np.ndarray, signals: np.ndarray, rates: np.ndarray
    ) -> list[pd.DataFrame]:
        """Each pair's candles in freqtrade's columns, and the `funding_rate` paid at each open.

        The arrays are (rows, pairs). A row's return is that of the next candle, its signal shows
        in log volume, and its rate is for 8 hours.
        """
        dates = pd.date_range(start, periods=len(returns), freq=f"{self.minutes}min")
        prices = 100 * np.cumprod(1 + np.r_[np.zeros((2, self.pairs)), returns[:-1]], axis=0)
        opens, closes = prices[:-1], prices[1:]
        paid = rates * self.payments(dates)[:, None]
        return [
            pd.DataFrame(
                {
                    "date": dates,
                    "open": opens[:, pair],
                    "high": np.maximum(opens, closes)[:, pair] * (1 + self.noise / 4),
                    "low": np.minimum(opens, closes)[:, pair] * (1 - self.noise / 4),
                    "close": closes[:, pair],
                    "volume": 1e5 * np.exp(signals[:, pair] / 2),
                    "funding_rate": paid[:, pair],
                }
            )
            for pair in range(self.pairs)
        ]

    def payments(self, dates: pd.DatetimeIndex) -> np.ndarray:
        """Count the funding payments (rows,) that fall on each candle's open."""
        is_due = dates.as_unit("s").asi8 // 60 % FUNDING_MINUTES == 0
        return is_due * max(self.minutes / FUNDING_MINUTES, 1.0)


def autoregressions(count: int, width: int, persistence: float, key: tuple[int, ...]) -> np.ndarray:
    """Independent stationary AR(1) series of unit variance, (count, width)."""
    shocks = np.random.default_rng(key).standard_normal((count, width))
    shocks[1:] *= np.sqrt(1 - persistence**2)
    return lfilter([1.0], [1.0, -persistence], shocks, axis=0)
