"""The ladder's markets, and the forecast and plan together on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import planted
from benchmarks.ladder_markets import LADDER, START, LadderMarket, count_trades, share_of_optimum
from tests.support.forecasts import train_and_trade

pytestmark = pytest.mark.slow

TRAINING, TRADING = 365 * 24, 180 * 24


def climb(name):
    market = LADDER[name]
    pairs = market.generate(TRAINING + TRADING, seed=0)
    return pairs, train_and_trade([pair.candles for pair in pairs], TRAINING, market.fee)[1]


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("faint", 0.95),
        ("many_features", 0.95),
        ("regime", 0.85),
        ("fast_and_slow", 0.95),
        ("one_pair", 0.9),
    ],
)
def test_most_of_the_optimum_is_found(name, least):
    assert least < share_of_optimum(*climb(name), TRAINING) < 1.03


def test_nothing_is_traded_without_an_edge():
    assert count_trades(climb("none")[1]) == 0


@pytest.mark.parametrize("name", ["slow", "fast"])
def test_a_huge_edge_is_found_whole(name):
    market = planted.MARKETS[name]
    candles = market.candles(START, 2 * 8640, seed=0)
    frame = pd.concat([candles, planted.features(candles)], axis=1)
    _, (positions,) = train_and_trade([frame], 8640, planted.FEE, minutes=5)
    fills = np.abs(np.diff(positions[:-1], prepend=0, append=0)).sum()
    net = positions[:-1] @ candles["close"][8640:].pct_change()[1:] - planted.FEE * fills
    assert net / planted.optimal_return(market, candles[8640:]) == pytest.approx(1, abs=0.06)


def test_candles_follow_their_law():
    market = LadderMarket(strength=0.2, pairs=2, noise_ratio=4, useless_features=0)
    calm, wild = market.generate(100_000, seed=0)
    returns = [(p.candles["close"] / p.candles["open"] - 1).to_numpy()[1:] for p in (calm, wild)]
    assert np.polyfit(calm.drift[:-1], returns[0], 1)[0] == pytest.approx(1, abs=0.05)
    assert returns[1].std() == pytest.approx(2 * market.noise, rel=0.06)
    assert np.corrcoef(*returns)[0, 1] > 0.5
    assert pd.Series(returns[0]).kurt() > 3
    pd.testing.assert_frame_equal(market.generate(50, seed=0)[0].candles, calm.candles[:50])


def test_no_fixed_band_beats_the_optimum():
    (pair,) = replace(LADDER["faint"], pairs=1, useless_features=0).generate(200_000, seed=0)
    shares = []
    for width in np.linspace(0, 1, 21) * pair.drift.std():
        wanted = pd.Series(np.where(np.abs(pair.drift) > width, pair.drift > 0, np.nan))
        shares.append(share_of_optimum([pair], [wanted.ffill().fillna(0).to_numpy()]))
    assert max(shares) == pytest.approx(1, abs=0.003)
