"""The report's statistics. Returns are shares of the capital, and are added unless it is said."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit  # scipy.stats is slow to import

DAYS_A_YEAR = 365
_RESAMPLES = 4000

Statistic = Callable[[np.ndarray], np.ndarray]  # of daily returns, along the last axis
_STRENGTHS = (0.001, "very strong"), (0.01, "strong"), (0.05, "moderate"), (0.15, "weak")


class Test(NamedTuple):
    t_statistic: float
    p_value: float  # one-sided


def total(days: np.ndarray) -> np.ndarray:
    return days.sum(axis=-1)


def compounded(days: np.ndarray) -> np.ndarray:
    return (1 + days).prod(axis=-1) - 1


def sharpe(days: np.ndarray) -> np.ndarray:
    return _annual_ratio(days, days.std(axis=-1, ddof=min(days.shape[-1] - 1, 1)))


def sortino(days: np.ndarray) -> np.ndarray:
    return _annual_ratio(days, np.sqrt(np.mean(days.clip(max=0) ** 2, axis=-1)))


def _annual_ratio(days: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Infinite for a gain without any risk, and 0 for neither."""
    mean = days.mean(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(mean == 0, 0.0, mean / risk * np.sqrt(DAYS_A_YEAR))


def block_length(n_days: int) -> int:
    return max(round(n_days ** (1 / 3)), 1)


def daily(series: pd.Series) -> pd.Series:
    """Sum by day, counted from the first candle, so that no day at the start is a stub."""
    return series.resample("24h", origin="start").sum()


def interval(days: np.ndarray, statistic: Statistic, level: float = 0.9) -> tuple[float, float]:
    """By the circular block bootstrap, which keeps runs of good and of bad days together."""
    tail = expanded_tail((1 - level) / 2, len(days))
    low, high = np.quantile(statistic(resampled(days)), (tail, 1 - tail), method="nearest")
    return float(low), float(high)


def expanded_tail(tail: float, n_days: int) -> float:
    """Return the quantile of the resamples beyond which the truth lies with the chance `tail`.

    Few blocks understate their own spread, and leave it uncertain, so this widens the plain
    percentile interval as Student's t widens a normal one.
    """
    widening, freedom = _few_blocks(n_days)
    return float(ndtr(widening * stdtrit(freedom, tail)))


def t_test(days: np.ndarray) -> Test:
    """Test whether the total is above 0, by the resamples' deviation and Student's t."""
    widening, freedom = _few_blocks(len(days))
    if not (error := widening * total(resampled(days)).std()):
        return Test(0.0, float(days.sum() <= 0))
    return Test(float(days.sum() / error), float(stdtr(freedom, -days.sum() / error)))


def p_in_figures(p_value: float) -> str:
    """Return "p = 0.03", or a bound where more digits would mean nothing."""
    return f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"


def in_words(p_value: float) -> str:
    """Name the strength of the evidence that a p-value stands for."""
    return next((word for level, word in _STRENGTHS if p_value <= level), "none")


def _few_blocks(n_days: int) -> tuple[float, float]:
    """Return by what the resamples' deviation falls short, and its degrees of freedom."""
    blocks = max(n_days / block_length(n_days), 2.0)
    return float(np.sqrt(blocks / (blocks - 1))), blocks - 1


def resampled(days: np.ndarray) -> np.ndarray:
    return days[_resampled_rows(len(days))]


@lru_cache(maxsize=1)
def _resampled_rows(count: int) -> np.ndarray:
    length = block_length(count)
    starts = np.random.default_rng(0).integers(count, size=(_RESAMPLES, -(-count // length), 1))
    return ((starts + np.arange(length)) % count).reshape(_RESAMPLES, -1)[:, :count]


def deflated_sharpe(
    sharpe: float, count: int, skew: float, kurtosis: float, n_trials: int, variance: float
) -> float:
    """The chance that the best trial's Sharpe ratio is above what the best of luck would be.

    After Bailey and López de Prado. Ratios are for one period, of which there are `count`, and
    `variance` is that of all the trials' ratios.
    """
    lucky = 0.0
    if n_trials > 1:
        quantiles = ndtri([1 - 1 / n_trials, 1 - 1 / (n_trials * np.e)])
        lucky = np.sqrt(variance) * quantiles @ [1 - np.euler_gamma, np.euler_gamma]
    spread = np.sqrt(max(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-12) / (count - 1))
    return float(ndtr((sharpe - lucky) / spread))


def variance_of_trials(sharpes: Sequence[float], count: int) -> float:
    """No less than noise alone would give: trials that never trade all score exactly 0."""
    return max(float(np.var(sharpes)), 1 / count)
