"""What a run of steps earned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from reinforge.settings.search import Objective
from reinforge.sim.market import Market

_MINUTES_A_YEAR = 365 * 24 * 60
_LEAST_RISK = 1e-6  # a ratio stays finite, and is 0 for an agent that never trades


class Metrics(BaseModel, frozen=True):
    net_return: float
    n_trades: int
    candles: int
    # Of one candle's gain.
    sharpe: float
    skew: float
    kurtosis: float
    mean: float | None = None  # None where an earlier release compounded log returns instead


@dataclass(frozen=True, eq=False)
class Returns:
    """A wallet with one fixed stake for each pair, as in freqtrade. Its gains add up."""

    gains: np.ndarray  # one for each candle, after all costs, as a share of the starting wallet
    n_trades: int

    @classmethod
    def of(cls, steps: Iterable[np.ndarray], markets: Sequence[Market]) -> "Returns":
        """Sum each market's steps by date. It keeps none of them, so they may come one by one."""
        starts = np.array([market.origin + market.first_row for market in markets])
        total, n_trades = np.zeros(0), 0
        for start, own in zip(starts - starts.min(), steps, strict=True):
            total = np.pad(total, (0, max(start + len(own) - len(total), 0)))
            total[start : start + len(own)] += own["wallet_gain"]
            n_trades += int(np.count_nonzero(own["entered"]))
        return cls(total / len(markets), n_trades)

    @property
    def net_return(self) -> float:
        """An open trade is valued as if it were closed."""
        return float(self.gains.sum())

    def metrics(self) -> Metrics:
        mean, deviation = self.gains.mean(), max(self.gains.std(), _LEAST_RISK)
        scaled = (self.gains - mean) / deviation
        squares = scaled * scaled
        return Metrics(
            net_return=self.net_return,
            n_trades=self.n_trades,
            candles=len(self.gains),
            sharpe=mean / deviation,
            skew=(squares * scaled).mean(),
            kurtosis=(squares * squares).mean(),
            mean=mean,
        )

    def value(self, objective: Objective, candle_minutes: float) -> float:
        """Return the objective. The three ratios are annualised."""
        if objective == "net_return":
            return self.net_return
        gains, candles_a_year = self.gains, _MINUTES_A_YEAR / candle_minutes
        if objective == "calmar":
            equity = 1 + np.r_[0.0, gains.cumsum()]
            risk = 1 - (equity / np.maximum.accumulate(equity)).min()
        else:
            deviations = gains - gains.mean() if objective == "sharpe" else gains.clip(max=0)
            risk = np.sqrt(np.mean(deviations**2) * candles_a_year)
        return float(gains.mean() * candles_a_year / max(risk, _LEAST_RISK))
