from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import noise, random_run
from reinforge.records.run import Run, RunInfo
from reinforge.report.verdict import EDGE, LEAK, NO_EVIDENCE, TOO_LITTLE, Verdict


def verdict(choose, days=30, drift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    returns = rng.normal(drift, 0.002, days * 288)
    held = choose(returns, rng).astype(float)
    fees = 0.0001 * np.abs(np.diff(held, prepend=0))
    dates = pd.date_range("2024-01-01", periods=len(held), freq="5min", tz="UTC")
    columns = {"market_return": returns, "held": held, "gain": held * returns - fees, "fees": fees}
    candles = pd.DataFrame({"date": dates, **columns})
    trades = pd.DataFrame({"open_date": dates[np.diff(held, prepend=0) > 0]})
    return Verdict.of(Run("test", RunInfo.starting(), {"A/B": candles}, trades, []))


def skilled(returns, rng):
    return returns + rng.normal(0, 0.01, len(returns)) > 0


def unskilled(returns, rng):
    return np.repeat(rng.random(len(returns) // 24) < 0.7, 24)


@pytest.mark.parametrize(
    ("found", "headline", "reason"),
    [
        (lambda: verdict(skilled), EDGE, "random agents"),
        (lambda: verdict(skilled, days=5), TOO_LITTLE, "needs 14 days"),
        (lambda: verdict(lambda returns, rng: returns < 1, drift=1e-3), TOO_LITTLE, "20 trades"),
        (lambda: verdict(lambda returns, rng: returns > 1), NO_EVIDENCE, "opened no trade"),
        (lambda: verdict(unskilled, drift=-1e-4), NO_EVIDENCE, "cash did better"),
    ],
)
def test_the_verdict_gives_its_reason(found, headline, reason):
    assert found().headline == headline and reason in found().reason


def test_riding_a_rising_market_is_rarely_called_an_edge():
    found = [verdict(unskilled, drift=2e-4, seed=seed) for seed in range(40)]

    assert min(each.net_return.low for each in found) > 0
    assert sum(each.headline == EDGE for each in found) <= 4


@pytest.mark.slow
def test_the_best_of_twenty_runs_on_noise_is_rarely_called_an_edge():
    rng, alone, allowed = np.random.default_rng(0), 0, 0
    for _ in range(60):
        returns = noise(rng)
        best = max((random_run(returns, rng) for _ in range(20)), key=lambda run: run.gains.sum())
        alone += Verdict.of(best).headline == EDGE
        allowed += Verdict.of(best, n_tried=20).headline == EDGE

    assert allowed <= 4 < alone


def test_a_strong_edge_survives_many_tries_but_not_a_leak():
    found = verdict(skilled)

    assert replace(found, n_tried=20).headline == EDGE
    leaky = replace(found, leaks=("%-peek",))
    assert leaky.headline == LEAK and "%-peek" in leaky.reason
