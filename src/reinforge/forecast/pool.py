"""The rows of all pairs as one weighted sample, aligned in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reinforge.errors import DataError
from reinforge.forecast.instruments import Instruments, find_instruments

_VARIANCE_DECAY = 0.96
_VARIANCE_FLOOR = 0.15  # added to the recent variance, so that a lull cannot take all the weight
# Only against a bad print. Clipping real squeezes would make a short look better than it is.
_CLIP_DEVIATIONS = 30.0


@dataclass(frozen=True)
class PairRows:
    """One pair's consecutive candles."""

    features: np.ndarray  # (rows, F), standardised over the pool; ignored where not usable
    returns: np.ndarray  # (rows,) what a position taken at the row's close earns; NaN if unknown
    usable: np.ndarray  # (rows,) bool
    origin: int = 0  # the candle number of row 0, on a clock that all pairs share


@dataclass(frozen=True)
class Pool:
    """The pairs' rows, one pair after another."""

    features: np.ndarray  # (rows, F) float32; 0 where not usable
    returns: np.ndarray  # (rows,) winsorised; 0 where the weight is
    weights: np.ndarray  # (rows,) 0 where the row is not usable or its return is unknown
    usable: np.ndarray  # (rows,) bool
    dates: np.ndarray  # (rows,) candles since the pool's first
    pairs: tuple[slice, ...]  # the rows of each pair
    instruments: Instruments

    @classmethod
    def join(cls, pairs: Sequence[PairRows], half_life: float | None) -> "Pool":
        """Weigh each row by the inverse of its pair's recent variance, and by its age."""
        _check(pairs)
        first = min(pair.origin for pair in pairs)
        dates = np.concatenate([p.origin - first + np.arange(len(p.returns)) for p in pairs])
        usable = np.concatenate([pair.usable for pair in pairs]).astype(bool)
        features = np.concatenate([pair.features for pair in pairs], dtype=np.float32)
        features[~usable] = 0
        if not np.isfinite(features.sum()):
            raise DataError("A usable row has a feature that is not finite. Mark it as unusable.")

        returns = np.concatenate([pair.returns for pair in pairs], dtype=np.float64)
        known = usable & np.isfinite(returns)
        if not known.any():
            raise DataError("No usable row has a known return. Train on more candles.")
        variance = np.concatenate([_recent_variance(pair.returns) for pair in pairs])
        limit = _CLIP_DEVIATIONS * np.sqrt(variance)
        weights = known / variance
        if half_life is not None:
            weights *= 0.5 ** (np.maximum(dates[known].max() - dates, 0) / half_life)
        ends = np.cumsum([0] + [len(pair.returns) for pair in pairs]).tolist()
        rows = tuple(slice(*bounds) for bounds in pairwise(ends))
        returns = np.nan_to_num(np.clip(returns, -limit, limit))
        return cls(
            features=features,
            returns=returns * known,
            weights=weights / weights[known].mean(),
            usable=usable,
            dates=dates,
            pairs=rows,
            instruments=find_instruments(features, returns, usable, rows),
        )

    def sum_ahead(self, values: np.ndarray, count: int) -> np.ndarray:
        """Sum `values` (rows,) over each row and the next `count` - 1 of the same pair."""
        return np.concatenate([trailing_sum(values[p][::-1], count)[::-1] for p in self.pairs])

    def sum_behind(self, values: np.ndarray, count: int) -> np.ndarray:
        """Sum `values` (rows,) over each row and the previous `count` - 1 of the same pair."""
        return np.concatenate([trailing_sum(values[pair], count) for pair in self.pairs])

    def t_statistic(self, scores: np.ndarray, block: int = 1) -> float:
        """Test whether `scores` (rows,) have a mean of 0. Each `block` of dates counts once.

        A score test: the variance is taken about 0, which understates a strong effect a little.
        """
        sums = np.bincount(self.dates // block, scores)
        spread = np.sqrt(sums @ sums)
        return float(sums.sum() / spread) if spread > 0 else 0.0


def trailing_sum(values: np.ndarray, count: int) -> np.ndarray:
    """Sum each row and the `count` - 1 before it, as far as there are any."""
    totals = np.cumsum(values, axis=0)
    totals[count:] = totals[count:] - totals[:-count]
    return totals


def _recent_variance(returns: np.ndarray) -> np.ndarray:
    """An exponential average of the squared returns before each row, plus the floor."""
    from scipy.signal import lfilter  # it would add a third to the start of `reinforge report`

    # The cap stops one wild candle from silencing the weeks after it.
    squares = np.minimum(np.where(np.isfinite(returns), returns, 1.0) ** 2, 100.0)
    average, _ = lfilter([0, 1 - _VARIANCE_DECAY], [1, -_VARIANCE_DECAY], squares, zi=[1.0])
    return average + _VARIANCE_FLOOR


def _check(pairs: Sequence[PairRows]) -> None:
    if not pairs:
        raise DataError("A forecast needs at least one pair.")
    for number, pair in enumerate(pairs):
        rows = len(pair.returns)
        shapes = (pair.features.shape, pair.returns.shape, pair.usable.shape)
        if rows == 0 or shapes != ((rows, pairs[0].features.shape[-1]), (rows,), (rows,)):
            raise DataError(
                f"Pair {number} has features, returns and usable rows of shapes {shapes}. "
                "They need the same number of rows, at least one, and every pair the same features."
            )
