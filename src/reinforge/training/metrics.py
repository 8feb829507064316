"""What a run of steps earned."""

from collections.abc import Sequence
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
    # Of one candle's log return.
    sharpe: float
    skew: float
    kurtosis: float


@dataclass(frozen=True, eq=False)
class Returns:
    log_returns: np.ndarray  # one for each candle, after fees
    n_trades: int

    @classmethod
    def of(cls, steps: Sequence[np.ndarray], markets: Sequence[Market]) -> "Returns":
        """Average each market's steps by date, as an equal stake for each pair would."""
        starts = np.array([market.origin + market.first_row for market in markets])
        starts -= starts.min()
        total = np.zeros(max(start + len(own) for start, own in zip(starts, steps, strict=True)))
        for start, own in zip(starts, steps, strict=True):
            total[start : start + len(own)] += own["log_return"]
        return cls(total / len(steps), sum(int(np.count_nonzero(own["entered"])) for own in steps))

    @property
    def net_return(self) -> float:
        """The return with every trade compounded, and an open one valued as if it were closed."""
        return float(np.expm1(self.log_returns.sum()))

    def metrics(self) -> Metrics:
        returns = self.log_returns
        deviation = max(returns.std(), _LEAST_RISK)
        scaled = (returns - returns.mean()) / deviation
        squares = scaled * scaled
        return Metrics(
            net_return=self.net_return,
            n_trades=self.n_trades,
            candles=len(returns),
            sharpe=returns.mean() / deviation,
            skew=(squares * scaled).mean(),
            kurtosis=(squares * squares).mean(),
        )

    def value(self, objective: Objective, candle_minutes: float) -> float:
        """Return the objective. The three ratios are annualised, and made of log returns."""
        if objective == "net_return":
            return self.net_return
        returns, candles_a_year = self.log_returns, _MINUTES_A_YEAR / candle_minutes
        if objective == "calmar":
            equity = np.r_[0.0, returns.cumsum()]
            risk = -np.expm1((equity - np.maximum.accumulate(equity)).min())
        else:
            deviations = returns - returns.mean() if objective == "sharpe" else returns.clip(max=0)
            risk = np.sqrt(np.mean(deviations**2) * candles_a_year)
        return float(returns.mean() * candles_a_year / max(risk, _LEAST_RISK))
