"""Scaling features with a fitted scaler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from reinforge.compiled import exact
from reinforge.data.features import feature_values
from reinforge.sim.market import read_only

# In standard deviations, with the default pipeline. One wild value must not swamp the network.
FEATURE_LIMIT = 10.0
_MOST_CLIPPED = 0.05  # of a feature's values, before its scaling no longer fits
_DEFAULT_STEPS = ["select", "rescale", "standardise"]
_BLOCK_VALUES = 2**16  # scaled at a time, so that the steps' results stay in the cache
_TRIMMED, _SAMPLED_ROWS = 0.025, 20_000  # at either end of a feature, and of how many rows at most


class Scaler(Protocol):
    @property
    def names(self) -> tuple[str, ...]:
        """The outputs' names."""

    def transform(self, values: np.ndarray, with_noise: bool = False) -> np.ndarray: ...

    def dropped_as_constant(self, n_inputs: int) -> np.ndarray: ...

    def save(self, path: Path) -> None: ...


@dataclass(frozen=True, eq=False)
class ArrayScaler:
    """A fitted pipeline whose steps are all standard ones. It needs only NumPy."""

    steps: Sequence[tuple[str, np.ndarray]]  # each one's kind and its parameters
    names: tuple[str, ...]  # of the outputs

    def transform(self, values: np.ndarray, with_noise: bool = False) -> np.ndarray:
        for kind, parameters in self.steps:
            if kind == "select":
                values = values if parameters.all() else values[:, parameters]
            elif kind == "rescale":
                values = values * parameters[0] + parameters[1]
            elif kind == "standardise":
                values = (values - parameters[0]) / parameters[1]
            elif kind == "project":
                values = (values - parameters[0]) @ parameters[1:].T
            elif with_noise:
                values = values + np.random.normal(parameters[0], parameters[1], values.shape)
        return values

    @property
    def is_by_feature(self) -> bool:
        """Whether each output is one input, shifted and stretched."""
        return all(kind != "project" for kind, _ in self.steps)

    def dropped_as_constant(self, n_inputs: int) -> np.ndarray:
        if self.steps and self.steps[0][0] == "select":
            return ~self.steps[0][1]
        return np.zeros(n_inputs, dtype=np.bool_)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {f"step{n}": values for n, (_, values) in enumerate(self.steps)}
        with path.open("wb") as file:
            np.savez(file, kinds=[kind for kind, _ in self.steps], names=self.names, **arrays)

    @classmethod
    def load(cls, path: Path) -> "ArrayScaler":
        with np.load(path, allow_pickle=False) as stored:
            steps = [(str(kind), stored[f"step{n}"]) for n, kind in enumerate(stored["kinds"])]
            return cls(steps, tuple(stored["names"].tolist()))


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """Stands in for a pair's scaled features, and scales them only when NumPy asks for them.

    A forecast reads them a stretch at a time, so a large pool's are never all in memory.
    """

    frame: pd.DataFrame
    columns: Sequence[str]
    usable: np.ndarray
    scaler: Scaler

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.scaler.names)

    def __len__(self) -> int:
        return len(self.usable)

    def __getitem__(self, rows: slice) -> "ScaledRows":
        return replace(self, frame=self.frame.iloc[rows], usable=self.usable[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        scaled = scale_rows(self.scaler, feature_values(self.frame, self.columns), self.usable)
        return scaled.astype(dtype or scaled.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the array, which is half the size of the frame."""
        return np.asarray, (np.asarray(self),)


def outgrown_features(scaler: Scaler, features: Sequence[str], values: np.ndarray) -> list[str]:
    """List those that an earlier `scaler` clips often, or drops although they now vary."""
    is_clipped = (np.abs(scaler.transform(values)) > FEATURE_LIMIT).mean(axis=0) > _MOST_CLIPPED
    is_revived = scaler.dropped_as_constant(len(features)) & (np.ptp(values, axis=0) > 0)
    return [*compress(scaler.names, is_clipped), *compress(features, is_revived)]


def winsorised(values: np.ndarray) -> np.ndarray:
    """Return `values`, (rows, features), with each feature's wild ones clipped.

    Fitted to one huge spike, a scaler would squeeze all other values to nothing. A normal feature
    is clipped at ten deviations. The commonest value is not counted, so a rare flag is kept whole.
    """
    sample = values[:: len(values) // _SAMPLED_ROWS + 1]
    lower, upper = np.full((2, values.shape[1]), [[-np.inf], [np.inf]])
    for index, column in enumerate(np.ascontiguousarray(sample.T)):
        middle = np.median(column)
        if len(others := np.sort(column[column != middle])) > 2:
            trimmed = max(int(_TRIMMED * len(others)), 1)
            low, high = min(others[trimmed], middle), max(others[-1 - trimmed], middle)
            lower[index], upper[index] = low - 2 * (high - low), high + 2 * (high - low)
    return values.clip(lower, upper, out=np.empty(values.shape))


def with_blank_rows(scaled: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return float32 features for all rows, clipped, given those of the `usable` ones."""
    with np.errstate(over="ignore"):  # what float32 cannot hold is clipped next
        values = scaled.astype(np.float32, order="C")
    values.clip(-FEATURE_LIMIT, FEATURE_LIMIT, out=values)
    if usable.all():
        return values
    every = np.zeros((len(usable), scaled.shape[1]), dtype=np.float32)
    every[usable] = values
    return every


def scale_rows(
    scaler: Scaler, values: np.ndarray, usable: np.ndarray, with_noise: bool = False
) -> np.ndarray:
    """Return what an agent is shown of `values`: scaled and clipped, and 0 in unusable rows."""
    shown = np.zeros((len(values), len(scaler.names)), dtype=np.float32)
    steps = scaler.steps if isinstance(scaler, ArrayScaler) else ()
    if [kind for kind, _ in steps] == _DEFAULT_STEPS:
        (_, is_kept), *others = steps
        if values.shape != (len(usable), len(is_kept)):
            raise ValueError(f"Features of the shape {values.shape} for {len(usable)} rows")
        terms = np.concatenate([own for _, own in others], dtype=np.float64)
        columns, usable = read_only(values.T, np.float64), read_only(usable, np.bool_)
        _scale_columns(columns, np.flatnonzero(is_kept), terms, usable, shown)
        return shown
    # A user's own steps may look at more than one row.
    size = _BLOCK_VALUES // values.shape[1] if isinstance(scaler, ArrayScaler) else len(values)
    for start in range(0, len(values), size := max(size, 1)):
        block, known = values[start : start + size], usable[start : start + size]
        if known.any():
            scaled = scaler.transform(block if known.all() else block[known], with_noise)
            shown[start : start + size] = with_blank_rows(scaled, known)
    return shown


@exact
def _scale_columns(
    columns: np.ndarray, kept: np.ndarray, terms: np.ndarray, usable: np.ndarray, out: np.ndarray
) -> None:
    """The default pipeline, to the bit. It turns pandas' columns into rows, a tile at a time."""
    for first in range(0, len(out), 64):
        rows, is_usable = out[first : first + 64], usable[first : first + 64]
        for place, source in enumerate(kept):
            factor, offset, mean, deviation = (
                terms[0, place],
                terms[1, place],
                terms[2, place],
                terms[3, place],
            )
            column = columns[source, first:]
            for row in range(len(rows)):
                value = (column[row] * factor + offset - mean) / deviation
                rows[row, place] = (
                    min(max(value, -FEATURE_LIMIT), FEATURE_LIMIT) if is_usable[row] else 0.0
                )
