"""Each signal's regression statistics through time, in bins that widen with age.

The statistics add up, so a period is read once, and years of them take about twenty bins.
"""

from functools import lru_cache

import numpy as np

SCORE, INFORMATION, SQUARES = range(3)  # sums of w x y, of w x x, and of each date's score squared

_LEVELS = 10  # the widest bins are of 2**9 periods, so the memory is four to six years of days
_EDGES_A_LEVEL = 4


@lru_cache(maxsize=4096)
def bin_edges(period: int) -> np.ndarray:
    """Return the ascending period numbers that bound the bins, the last of which is `period`.

    They depend on nothing else, and later bins are unions of earlier ones.
    """
    return np.array(
        sorted(
            {
                ((period >> level) - back) << level
                for level in range(_LEVELS)
                for back in range(_EDGES_A_LEVEL)
            }
        )
    )


def rebinned(sums: np.ndarray, period: int, later: int) -> np.ndarray:
    """Return `sums`, (3, bins, signals), in the bins of a `later` period."""
    edges = bin_edges(later)
    places = edges.searchsorted(bin_edges(period)[:-1], side="right") - 1
    return (np.arange(len(edges) - 1)[:, None] == places).astype(float) @ sums
