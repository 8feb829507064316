"""Finding the columns that tell more of the next candles than a real feature could.

It works on normal scores of ranks, and
counts only what the earlier returns and the volume leave unexplained. Of a long period it takes
the first span, the last, and those where a column foretells more than elsewhere.
"""

from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.sparse import csc_array
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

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
_TINY, _SIGN = 1e-12, np.iinfo(np.int64).min


def foresight(candles: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """Return SOUND, DOUBTFUL or LEAKING for each column of `values`, (rows, columns)."""
    returns = market_returns(candles)
    volumes = pd.to_numeric(candles.get("volume", pd.Series(0, candles.index)), errors="coerce")
    found = np.full(values.shape[1], SOUND)
    closes = candles["close"].to_numpy(np.float64)
    with _thread_pools().limit(limits=1):  # more only wait for each other on matrices this small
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
    views = _scores(np.vstack([values.T, np.diff(values.T, prepend=np.nan)]).T)
    own = _unexplained(views, known)

    # Each later return less what those before it tell, so that their shares add up.
    ahead = sliding_window_view(np.r_[moves[1:], np.zeros(_NEAR)], _NEAR)
    later, _ = np.linalg.qr(_unexplained(ahead, known))
    products = later.T @ own
    scores = np.abs(products) / (np.sqrt((later**2).T @ own**2) + _TINY)
    # A flag cannot correlate fully with anything continuous.
    normal = _normal_quantiles(n_rows)[::2] / np.sqrt(n_rows)
    ceilings = (
        np.sort(views.T.astype(np.float32))
        @ normal
        / (np.sqrt(np.einsum("ij,ij->j", views, views)) + _TINY)
    )
    shares = (products / (ceilings + _TINY)) ** 2 * (scores > _COUNTED)
    is_clear = scores > _SIGNIFICANT
    is_leaking = is_clear.any(axis=0) & (shares.sum(axis=0) > _LEAKING_SHARE)
    yield from LEAKING * is_leaking.reshape(2, -1)
    yield from DOUBTFUL * (is_clear & (shares > _DOUBTFUL_CORRELATION**2)).any(axis=0).reshape(
        2, -1
    )

    yield LEAKING * (_far_correlations(own[:, n_columns:], moves) ** 2 > _LEAKING_SHARE)
    prices, levels = np.log1p(np.nan_to_num(returns)).cumsum(), own[:, :n_columns].copy(order="C")
    for horizon in _HORIZONS:
        if n_rows >= 64 * max(horizon, 3):
            order, ranks = _ranked(prices[horizon:] - prices[:-horizon])
            bins = np.empty_like(order)
            bins[order] = ((ranks + 2) * _BINS - 1) // (2 * len(order))
            members = csc_array(
                (np.ones(len(bins)), bins, np.arange(len(bins) + 1)), (_BINS, len(bins))
            )
            sums, counts = members @ levels[:-horizon], np.bincount(bins, minlength=_BINS).clip(1)
            yield LEAKING * ((1 / counts) @ sums**2 > _LEAKING_SHAPE)


def _scores(values: np.ndarray) -> np.ndarray:
    """Return each column's normal scores, with a mean of 0, and 0 where it has no value."""
    scores = np.zeros(values.shape[::-1])
    for own, column in zip(scores, np.ascontiguousarray(values.T), strict=True):
        order, ranks = _ranked(column)
        if len(order):
            table = _normal_quantiles(len(order))[ranks]
            own[order] = table - table.sum() / len(table)
    return scores.T


def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in ascending order, without NaN, and twice their ranks counted from 0.

    Values that agree in twelve digits are ties, and share their mean rank. Each row's number takes
    the place of its last bits, since one sort is several times as fast as `argsort`.
    """
    rows, width = np.arange(len(values)), len(values).bit_length()
    bits = (values + 0.0).view(np.int64)
    keys = (np.where(bits < 0, ~bits ^ _SIGN, bits) >> width << width | rows)[values == values]
    keys.sort()
    order, levels = keys & (1 << width) - 1, keys >> width
    is_new = levels[1:] != levels[:-1]
    if is_new.all():
        return order, 2 * rows[: len(keys)]
    edges = np.concatenate([[0], is_new.nonzero()[0] + 1, [len(keys)]])
    return order, np.repeat(edges[:-1] + edges[1:] - 1, edges[1:] - edges[:-1])


@lru_cache(maxsize=256)
def _normal_quantiles(count: int) -> np.ndarray:
    """Return the normal score of each whole and half rank among `count` values."""
    return ndtri(np.arange(1, 2 * count) / (2 * count))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # which searches all loaded libraries


def _known(returns: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, (rows, vectors), of what the candles show at each close."""
    prices = np.log1p(np.nan_to_num(returns)).cumsum()
    past = [prices - _lagged(prices, lag, 0.0) for lag in _PAST if 8 * lag < len(prices)]
    sizes = [_lagged(each, lag, np.nan) for each in (abs(returns), volumes) for lag in range(3)]
    columns = np.c_[np.ones(len(prices)), _scores(np.array([*past, *sizes]).T)]
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, lengths > 1e-6 * lengths[0]]


def _lagged(values: np.ndarray, lag: int, fill: float) -> np.ndarray:
    return np.concatenate([np.full(lag, fill), values[: len(values) - lag]])


def _unexplained(columns: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return what `known` leaves of each column, as a unit vector unless it is next to none."""
    parts, whole = columns.T @ known, np.einsum("ij,ij->j", columns, columns)
    squares = np.maximum(whole - (parts**2).sum(axis=1), _FLOOR * whole)
    left = columns.T - parts @ known.T
    left /= np.sqrt(squares)[:, None] + _TINY
    return left.T


def _far_correlations(changes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return each unit vector's highest correlation with one return beyond the near ones."""
    size = fft.next_fast_len(3 * len(moves) // 2 + 1, real=True)  # no wanted lag wraps round
    unit = (moves / (np.linalg.norm(moves) + _TINY)).astype(np.float32)
    spectra = np.conj(fft.rfft(changes.T.astype(np.float32), size)) * fft.rfft(unit, size)
    return np.abs(fft.irfft(spectra, size)[:, _NEAR : len(moves) // 2]).max(axis=1, initial=0)
