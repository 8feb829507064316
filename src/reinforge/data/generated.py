"""Synthetic candles, with or without an edge planted in them."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from scipy.signal import lfilter


@dataclass(frozen=True)
class PlantedMarket:
    """A unit-variance AR(1) signal shows in log volume, and moves the next candle's price."""

    persistence: float = 0.95
    strength: float = 0.0004  # the next expected return for a signal of 1; 0 leaves a fair game
    noise: float = 0.002  # the deviation of the rest of that return
    drift: float = 0.0  # added to every expected return

    def candles(
        self, start: datetime, count: int, seed: int, minutes: int = 5, decimals: int = 4
    ) -> pd.DataFrame:
        """Candles in freqtrade's columns. A longer run with the same seed begins the same."""
        shocks, noise, above, below = np.random.default_rng(seed).standard_normal((count, 4)).T
        shocks[1:] *= np.sqrt(1 - self.persistence**2)
        signal = lfilter([1.0], [1.0, -self.persistence], shocks)
        returns = self.drift + self.noise * noise + self.strength * np.r_[0.0, signal[:-1]]
        # Without the half variance, holding would gain that much on every candle.
        prices = 100 * np.exp(np.r_[0.0, (returns - self.noise**2 / 2).cumsum()])
        opens, closes = prices[:-1], prices[1:]
        frame = pd.DataFrame(
            {
                "open": opens,
                "high": np.maximum(opens, closes) * (1 + np.abs(above) * self.noise / 2),
                "low": np.minimum(opens, closes) * (1 - np.abs(below) * self.noise / 2),
                "close": closes,
            }
        ).round(decimals)
        frame.insert(0, "date", pd.date_range(start, periods=count, freq=f"{minutes}min"))
        # NumPy's exp differs in the last bit with AVX-512, and noise features hash these bits.
        frame["volume"] = [1000 * math.exp(half) for half in (signal / 2).tolist()]
        return frame
