"""Finding the columns that tell more of the next candles than a real feature could.

It works on normal scores of ranks, and
counts only what the earlier returns and the volume leave unexplained. Of a long period it takes
the first span, the last, and those where a column foretells more than elsewhere.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from reinforge.data.cuts import BLOCK, suspect_blocks
from reinforge.data.halts import market_returns

SOUND, DOUBTFUL, LEAKING = range(3)

_LONG_SPAN, _SHORT_SPAN, _FEWEST_MOVES = 4096, 384, 100  # rows
_NEAR = 32  # candles ahead, whose returns count together
_PAST = (*range(1, 9), 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # candles behind
_HORIZONS, _BINS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24), 16
_SIGNIFICANT, _COUNTED = 6.5, 4.0  # standard errors: of the best return, and of any that counts
_DOUBTFUL_CORRELATION = 0.3  # with one return. Real features reach about a third of it
# Shares of a column's variance that later returns explain. A forecast of the volatility knows
# something of their size, so a relation of any shape must explain more than a linear one.
_LEAKING_SHARE, _LEAKING_SHAPE = 0.5, 0.7
_FLOOR = 0.02  # of a variance. What is left below it is rounding
_TINY = 1e-12


def foresight(candles: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """Return SOUND, DOUBTFUL or LEAKING for each column of `values`, (rows, columns)."""
    returns = market_returns(candles)
    volumes = pd.to_numeric(candles.get("volume", pd.Series(0, candles.index)), errors="coerce")
    found = np.full(values.shape[1], SOUND)
    closes = candles["close"].to_numpy(np.float64)
    with threadpool_limits(1):  # more only wait for each other on matrices this small
        for rows in _spans(values, closes):
            if np.count_nonzero(returns[rows]) >= _FEWEST_MOVES:
                span = np.where(np.isfinite(values[rows]), values[rows], np.nan)
                for grades in _grades(span, returns[rows], volumes.to_numpy(np.float64)[rows]):
                    found = np.maximum(found, grades)
    return found


def _spans(values: np.ndarray, closes: np.ndarray) -> Iterator[slice]:
    """Yield the start and the end, and short spans for a leak that begins late or ends early."""
    yield slice(-_LONG_SPAN, None)
    if len(values) > _LONG_SPAN:
        yield slice(_LONG_SPAN)
    if len(values) > _SHORT_SPAN:
        yield slice(-_SHORT_SPAN, None)
        for row, _ in suspect_blocks(values, closes):
            first = max(row - (_SHORT_SPAN - BLOCK) // 2, 0)
            yield slice(first, first + _SHORT_SPAN)


def _grades(values: np.ndarray, returns: np.ndarray, volumes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each column's grade by several tests."""
    n_rows, n_columns = values.shape
    moves, known = _scores(returns[:, None])[:, 0], _known(returns, volumes)
    # A later price, and the far end of a later window, show only in a column's changes.
    views = _scores(np.hstack([values, np.diff(values, axis=0, prepend=np.nan)]))
    own = _unexplained(views, known)

    # Each later return less what those before it tell, so that their shares add up.
    ahead = sliding_window_view(np.r_[moves[1:], np.zeros(_NEAR)], _NEAR)
    later, _ = np.linalg.qr(_unexplained(ahead, known))
    products = later.T @ own
    scores = np.abs(products) / (np.sqrt((later**2).T @ own**2) + _TINY)
    # A flag cannot correlate fully with anything continuous.
    normal = ndtri((np.arange(n_rows) + 0.5) / n_rows) / np.sqrt(n_rows)
    ceilings = normal @ np.sort(views, axis=0) / (np.linalg.norm(views, axis=0) + _TINY)
    shares = (products / (ceilings + _TINY)) ** 2 * (scores > _COUNTED)
    is_clear = scores > _SIGNIFICANT
    is_leaking = is_clear.any(axis=0) & (shares.sum(axis=0) > _LEAKING_SHARE)
    yield from LEAKING * is_leaking.reshape(2, -1)
    yield from DOUBTFUL * (is_clear & (shares > _DOUBTFUL_CORRELATION**2)).any(axis=0).reshape(
        2, -1
    )

    yield LEAKING * (_far_correlations(own[:, n_columns:], moves) ** 2 > _LEAKING_SHARE)
    prices = pd.Series(np.log1p(np.nan_to_num(returns)).cumsum())
    for horizon in _HORIZONS:
        if n_rows >= 64 * max(horizon, 3):
            quantiles = np.ceil((prices.shift(-horizon) - prices).rank(pct=True) * _BINS).to_numpy()
            members = (quantiles == np.arange(1, _BINS + 1)[:, None]).astype(np.float64)
            sums, counts = members @ own[:, :n_columns], np.maximum(members.sum(axis=1), 1)
            yield LEAKING * ((1 / counts) @ sums**2 > _LEAKING_SHAPE)


def _scores(values: np.ndarray) -> np.ndarray:
    """Return each column's normal scores, with a mean of 0, and 0 where it has no value."""
    table = pd.DataFrame(values)
    scores = ndtri((table.rank() - 0.5) / table.count().clip(lower=1))
    return (scores - scores.mean()).fillna(0.0).to_numpy()


def _known(returns: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, (rows, vectors), of what the candles show at each close."""
    prices = pd.Series(np.log1p(np.nan_to_num(returns)).cumsum())
    past = [prices - prices.shift(lag, fill_value=0.0) for lag in _PAST if 8 * lag < len(prices)]
    sizes = [pd.Series(each).shift(lag) for each in (abs(returns), volumes) for lag in range(3)]
    columns = np.c_[np.ones(len(prices)), _scores(np.column_stack([*past, *sizes]))]
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, lengths > 1e-6 * lengths[0]]


def _unexplained(columns: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return what `known` leaves of each column, as a unit vector unless it is next to none."""
    left = columns - known @ (known.T @ columns)
    squares = np.maximum((left**2).sum(axis=0), _FLOOR * (columns**2).sum(axis=0))
    return left / (np.sqrt(squares) + _TINY)


def _far_correlations(changes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return each unit vector's highest correlation with one return beyond the near ones."""
    size = 2 * len(moves)
    spectrum = np.fft.rfft(moves / (np.linalg.norm(moves) + _TINY), size)[:, None]
    products = np.fft.irfft(np.conj(np.fft.rfft(changes, size, axis=0)) * spectrum, size, axis=0)
    return np.abs(products[_NEAR : len(moves) // 2]).max(axis=0, initial=0)
