"""Panels of given features and returns."""

import numpy as np
from scipy.signal import lfilter

from reinforge.data.panel import Panel
from reinforge.sim.market import CANDLE, make_rules

UNIT = 0.01  # the candles' volatility
ORIGIN = 480_000  # a midnight


def draw(rows=8000, persistences=(0.9, 0.0, 0.5, 0.99), pairs=1, seed=0):
    """AR(1) features of unit variance, (rows, pairs, F), and noise, (rows, pairs)."""
    rng = np.random.default_rng(seed)
    columns = [
        lfilter([np.sqrt(1 - p**2)], [1, -p], rng.standard_normal((rows, pairs)), axis=0)
        for p in persistences
    ]
    return np.stack(columns, axis=2).astype("f4"), rng.standard_normal((rows, pairs))


def panel_of(features, returns, usable=None, minutes=60, origin=ORIGIN, names=None):
    """`returns` are in UNITs, of a position taken at each row's close."""
    rows, pairs, width = features.shape
    candles = np.zeros((rows, pairs), CANDLE)
    growth = np.r_[np.ones((2, pairs)), 1 + np.clip(UNIT * returns[:-1], -0.95, None)]
    prices = 100 * np.cumprod(growth, axis=0)
    candles["open"], candles["close"], candles["volatility"] = prices[:-1], prices[1:], UNIT
    candles["usable"] = True if usable is None else usable
    return Panel(
        tuple(f"P{number}/USDT" for number in range(pairs)),
        (make_rules(fee=0.0005, candle_minutes=minutes, can_short=True),) * pairs,
        origin,
        candles,
        np.ones((rows, pairs), bool),
        (features * candles["usable"][..., None]).astype("f4"),
        tuple(names or (f"%-x{number}" for number in range(width))),
    )
