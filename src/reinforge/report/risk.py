"""How much a run held, and how much its equity moved."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from reinforge.records.run import Run
from reinforge.report.attribution import Attribution
from reinforge.report.statistics import DAYS_A_YEAR
from reinforge.settings.portfolio import PortfolioSettings


@dataclass(frozen=True, eq=False)
class Risk:
    """Volatilities are standard deviations a year, of the candles' returns."""

    DAYS: ClassVar[int] = 30

    exposures: pd.DataFrame  # candles by "gross", "net" and "beta", as shares of equity
    volatility: float
    rolling: pd.Series  # by day, over the last DAYS
    target: float  # a portfolio's, or 0

    @classmethod
    def of(cls, run: Run, attribution: Attribution) -> "Risk":
        weights = run.weights
        exposures = {
            "gross": weights.abs().sum(axis=1),
            "net": weights.sum(axis=1),
            "beta": weights @ attribution.betas,
        }
        squares = (run.net_returns**2).resample("D").agg(["sum", "count"])
        a_year = DAYS_A_YEAR * squares["count"].max()
        recent = squares.rolling(cls.DAYS, min_periods=3).sum()
        rolling = np.sqrt(a_year * recent["sum"] / recent["count"])
        volatility = float(run.net_returns.std() * np.sqrt(a_year))
        return cls(pd.DataFrame(exposures), volatility, rolling, _target(run))


def _target(run: Run) -> float:
    if not run.is_portfolio:
        return 0.0
    given, usual = (
        run.info.settings["rl_config"]["portfolio"],
        PortfolioSettings().target_volatility,
    )
    return given.get("target_volatility", usual) if isinstance(given, dict) else usual
