"""Reading rows and returns from a panel, also from before its first row."""

import numpy as np

from reinforge.data.panel import Panel
from reinforge.forecast.outcomes import DELAY


def rows_of(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the rows from `start` up to `stop`, with zeros for those before the first."""
    if start >= 0:
        return values[start:stop]
    missing = np.zeros((min(stop, 0) - start, *values.shape[1:]), values.dtype)
    return np.concatenate([missing, values[: max(stop, 0)]])


def usable_of(panel: Panel, start: int, stop: int) -> np.ndarray:
    return np.ascontiguousarray(rows_of(panel.candles["usable"], start, stop))


def returns_of(panel: Panel, start: int, stop: int) -> np.ndarray:
    """Return the simple returns that end at these rows' opens, and NaN where none was decided on.

    The mean log return is lower by half the variance, which is a false reason to go short.
    """
    opens = rows_of(panel.candles["open"], start - 1, stop)
    known = usable_of(panel, start - DELAY, stop - DELAY) & (opens[:-1] > 0) & (opens[1:] > 0)
    return np.divide(opens[1:], opens[:-1], out=np.full(known.shape, np.nan), where=known) - 1


def by_pair(values: np.ndarray, columns: np.ndarray, unknown: float) -> np.ndarray:
    """Return the `values` at `columns`, and `unknown` for pairs that came after they were taken."""
    return np.append(values, np.float32(unknown))[np.minimum(columns, len(values))]
