"""The held-out evidence for each of DirectRL's networks, as t-statistics."""

import numpy as np

_BLOCKS = 40  # of candles, taken as independent of each other
_SHORTEST_BLOCK = 4
_FIRST_WEIGHT = 0.3


def t_statistic(values: np.ndarray) -> float:
    """Return that of the mean of consecutive `values`, by blocks. It is 0 for too few.

    Later ones count for more: their network is nearer to the final one, and so is their market.
    """
    if len(values) < _BLOCKS * _SHORTEST_BLOCK:
        return 0.0
    blocks = np.array([block.mean() for block in np.array_split(values, _BLOCKS)])
    blocks *= np.linspace(_FIRST_WEIGHT, 1, _BLOCKS)
    return float(blocks.mean() / (blocks.std(ddof=1) / np.sqrt(_BLOCKS) or np.inf))


def trust(t: float, least: float) -> float:
    """It begins at the `least` t-statistic, and is full at one more."""
    return min(max(t - least, 0.0), 1.0)


def sharpe_terms(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return each candle's part in the Sharpe ratio of a candle, by the delta method.

    Their mean is that ratio, which is 0 for a book that holds nothing.
    """
    if not variances.any():
        return np.zeros(len(means))
    scaled = means / np.sqrt(variances.mean())
    return scaled - scaled.mean() / 2 * (variances / variances.mean() - 1)
