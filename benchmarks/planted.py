"""The planted markets, the features shown on them, and the best that any policy can do."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from reinforge.data.generated import PlantedMarket

FEE = 0.0005
MARKETS = {
    "slow": PlantedMarket(persistence=0.95, strength=0.0004),
    "fast": PlantedMarket(persistence=0.0, strength=0.003),
    "none": PlantedMarket(persistence=0.95, strength=0.0),
}


def features(candles):
    """Log volume and 15 useless features, from white noise to slow drift.

    Indicators of price would leak the signal, so the useless ones are noise, seeded by the date.
    """
    columns = {"%-log_volume": np.log(candles["volume"])}
    for index, persistence in enumerate([0.0, 0.5, 0.8, 0.95, 0.99] * 3):
        dates = candles["date"].dt.as_unit("s").astype("int64").to_numpy()
        bits = pd.util.hash_array(pd.util.hash_array(dates + index) ^ _bits(candles["volume"]))
        noise = pd.Series(norm.ppf((bits + 0.5) / 2.0**64), index=candles.index)
        columns[f"%-noise_{index}"] = noise.ewm(alpha=1 - persistence).mean()
    return pd.DataFrame(columns)


def _bits(values):
    return values.to_numpy(dtype="float64").view("uint64")


def optimal_return(market, candles):
    """The stakes that the best long-only policy nets, knowing the market's law but no future."""
    grid = np.linspace(-5, 5, 401)
    spread = np.sqrt(1 - market.persistence**2)
    moves = norm.pdf(grid[None, :], market.persistence * grid[:, None], spread)
    moves /= moves.sum(axis=1, keepdims=True)

    flat = long = np.zeros_like(grid)
    for _ in range(2000):  # relative value iteration, undiscounted
        stay_out, stay_in = moves @ flat, market.strength * grid + moves @ long
        flat, long = np.maximum(stay_out, stay_in - FEE), np.maximum(stay_out - FEE, stay_in)
        flat, long = flat - flat[0], long - flat[0]

    signal = 2 * np.log(candles["volume"].to_numpy() / 1000)
    preference = np.interp(signal, grid, stay_in - stay_out)
    opens = candles["open"].to_numpy()[1:]
    wanted = np.select([preference > FEE, preference <= -FEE], [1.0, 0.0], np.nan)[:-2]
    changes = np.diff(pd.Series(wanted).ffill().fillna(0.0), prepend=0.0, append=0.0)
    growth = opens[changes < 0] / opens[changes > 0]
    return float((growth * (1 - FEE) - (1 + FEE)).sum())
