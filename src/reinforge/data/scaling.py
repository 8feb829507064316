"""Scaling features with a fitted scaler."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

# In standard deviations, with the default pipeline. One wild value must not swamp the network.
FEATURE_LIMIT = 10.0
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


def winsorised(values: np.ndarray) -> np.ndarray:
    """Return `values`, (rows, features), with each feature's wild ones clipped.

    Fitted to one huge spike, a scaler would squeeze all other values to nothing. A normal feature
    is clipped at ten deviations. The commonest value is not counted, so a rare flag is kept whole.
    """
    sample = values[:: len(values) // _SAMPLED_ROWS + 1]
    lower, upper = np.full((2, values.shape[1]), [[-np.inf], [np.inf]])
    for index, column in enumerate(sample.T):
        middle = np.median(column)
        if len(others := np.sort(column[column != middle])) > 2:
            trimmed = max(int(_TRIMMED * len(others)), 1)
            low, high = min(others[trimmed], middle), max(others[-1 - trimmed], middle)
            lower[index], upper[index] = low - 2 * (high - low), high + 2 * (high - low)
    return np.ascontiguousarray(values.clip(lower, upper))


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
    # A user's own steps may look at more than one row.
    size = _BLOCK_VALUES // values.shape[1] if isinstance(scaler, ArrayScaler) else len(values)
    for start in range(0, len(values), size := max(size, 1)):
        block, known = values[start : start + size], usable[start : start + size]
        if known.any():
            scaled = scaler.transform(block if known.all() else block[known], with_noise)
            shown[start : start + size] = with_blank_rows(scaled, known)
    return shown
