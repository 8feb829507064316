"""Where to cut the candles off, so that a look-ahead shows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import PRICES
from reinforge.data.signals import SIGNALS

TILTED_CANDLES = 100  # that follow a tilted cut
_TILT = 0.1  # the log return of the first of them. Later ones add less
_GOLDEN = 0.618  # spreads the pairs' cuts evenly over the period
_STRETCH = 1000  # rows, among which a cut is chosen
_MOST_CUTS, _MOST_TILTED, _MOST_AIMED = 6, 2, 2
BLOCK, _AIMED_ABOVE = 256, 4.0  # rows, and standard errors


class Cut(NamedTuple):
    """The candles up to the one dated `last`. With a `tilt`, made-up ones follow: see `tilted`."""

    last: pd.Timestamp
    tilt: int = 0


def tilted(candles: pd.DataFrame, is_later: np.ndarray, tilt: int) -> pd.DataFrame:
    """Return a copy in which the later candles rise steeply, or with a `tilt` of -1, fall."""
    steps = np.cumsum(is_later)
    after, before = (np.exp(tilt * _TILT * np.sqrt(each)) for each in (steps, steps - is_later))
    factors = before, np.maximum(before, after), np.minimum(before, after), after
    changed = {
        name: candles[name] * factor.astype(np.float32)  # which keeps the column's own type
        for name, factor in zip(PRICES, factors, strict=True)
    }
    return candles.assign(**changed)


def choose_cuts(whole: pd.DataFrame, closes: np.ndarray, first: int, pair_index: int) -> list[Cut]:
    """Return cuts within the period, at its end, and where needed; for the first pair, early too.

    A rare signal, a backfill and an unfinished candle give themselves away only on a row where
    they take a new value, so each column gets such a row, if a few can do that.
    """
    values = whole.to_numpy(dtype=np.float64)
    has_values = np.isfinite(values)
    warm = int(has_values.argmax(axis=0).max(initial=0))
    start = max(warm + min(_STRETCH, (len(values) - warm) // 4), min(first, _STRETCH), 1)
    stop = len(values) - 1
    if start >= stop:
        return []
    resting = whole.iloc[:: len(whole) // 2000 * 2 + 1].median().to_numpy()
    is_new = has_values & (values != resting)
    is_new[1:] &= values[1:] != values[:-1]
    weights = 1 / np.maximum(is_new[start:stop].sum(axis=0), 1)

    def best(low: int, high: int) -> int:
        scores = is_new[low:high] @ weights
        return low + int(np.flatnonzero(scores == scores.max())[-1])

    width = min(max((stop - start) // 20, 1), _STRETCH)
    middle = start + int((pair_index + 1) * _GOLDEN % 1 * (stop - start - width))
    rows = [best(low, low + width) for low in (start, middle, stop - width)[bool(pair_index) :]]
    rare = np.flatnonzero(~is_new[rows].any(axis=0))
    rows += [start + row for row in _covering(is_new[start:stop, rare], _MOST_CUTS - len(rows))]
    for low, column in suspect_blocks(values[warm:], closes[warm:]):
        block = slice(warm + low + BLOCK // 4, min(warm + low + BLOCK, stop))
        rows.append(block.start + int(is_new[block, column].argmax()))
    cuts = [Cut(whole.index[row]) for row in sorted(set(rows))]

    # "Unless the price falls" is as true without later candles as before a rise.
    flags = values[start:stop, [name.split()[0] in SIGNALS for name in whole]] == 1
    flags = flags[:, ~flags.all(axis=0)]
    ahead = np.minimum(np.arange(start, stop) + 3, stop)
    for tilt in (-1, 1):
        is_opposed = tilt * (closes[ahead] - closes[start:stop]) < 0
        chosen = _covering(flags & is_opposed[:, None], _MOST_TILTED)
        cuts += [Cut(whole.index[start + row], tilt) for row in chosen]
    return cuts


def _covering(flags: np.ndarray, most: int) -> Iterator[int]:
    """Yield early rows, until each column of `flags` is set in one. The rarest come first."""
    weights = 1 / np.maximum(flags.sum(axis=0), 1)
    for _ in range(most):
        if not (scores := flags @ weights).any():
            return
        yield (row := int(scores.argmax()))
        weights = weights * ~flags[row]


def suspect_blocks(values: np.ndarray, closes: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the first row of a block and a column that there foretells much more than elsewhere."""
    if (count := (len(values) - 1) // BLOCK) < 2 or not values.size:
        return
    moves = np.sign(np.diff(closes))[: count * BLOCK].reshape(count, BLOCK).astype(np.float32)
    scores = np.zeros((count, values.shape[1]))
    for index, column in enumerate(values.T):
        blocks = column[: count * BLOCK].reshape(count, BLOCK)
        if not np.isfinite(blocks).all():
            blocks = np.where(np.isfinite(blocks), blocks, 0.0)
        sample = np.sort(blocks[:, ::8])
        medians = (sample[:, BLOCK // 16 - 1, None] + sample[:, BLOCK // 16, None]) / 2
        signs = (blocks > medians).view(np.int8) - (blocks < medians).view(np.int8)
        signs = signs.astype(np.float32)
        counts = np.einsum("ij,ij->i", signs, signs).astype(np.float64)
        scores[:, index] = np.einsum("ij,ij->i", signs, moves) / np.sqrt(counts.clip(1))
    excess = np.abs(scores - np.median(scores, axis=0))
    for _ in range(_MOST_AIMED):
        index, column = divmod(int(excess.argmax()), excess.shape[1])
        if excess[index, column] < _AIMED_ABOVE:
            return
        yield index * BLOCK, column
        excess[:, column] = 0
