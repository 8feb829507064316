import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import CircularBlockBootstrap
from freqtrade.data import metrics
from scipy.signal import lfilter

from reinforge.report import statistics

DAYS = lfilter([1], [1, -0.5], np.random.default_rng(1).normal(0.001, 0.01, 200))


@pytest.mark.parametrize(
    ("n_trials", "skew", "kurtosis", "expected"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_the_deflated_sharpe_ratio_of_bailey_and_lopez_de_prados_example(
    n_trials, skew, kurtosis, expected
):
    found = statistics.deflated_sharpe(2.5 / 250**0.5, 1250, skew, kurtosis, n_trials, 0.5 / 250)

    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("statistic", [statistics.total, statistics.sharpe, statistics.sortino])
def test_intervals_are_those_of_the_arch_library(statistic):
    reference = CircularBlockBootstrap(statistics.block_length(len(DAYS)), DAYS, seed=0)
    size = 1 - 2 * statistics.expanded_tail(0.05, len(DAYS))
    low, high = reference.conf_int(statistic, 4000, "percentile", size).ravel()

    assert statistics.interval(DAYS, statistic) == pytest.approx((low, high), abs=(high - low) / 20)


def test_intervals_cover_the_truth_on_as_few_days_as_a_verdict_takes():
    noise = np.random.default_rng(0).standard_normal((800, 14))

    ends = [statistics.interval(days, statistics.total) for days in noise]

    assert np.mean([low <= 0 <= high for low, high in ends]) == pytest.approx(0.9, abs=0.03)


def test_the_sharpe_ratio_is_freqtrades():
    dates = pd.date_range("2024-01-01", periods=201, freq="D", tz="UTC")
    wallet = pd.DataFrame({"date": dates, "total_quote": np.r_[1, np.cumprod(1 + DAYS)]})

    assert statistics.sharpe(DAYS) == pytest.approx(
        metrics.calculate_sharpe_from_balance(wallet), rel=0.005
    )
