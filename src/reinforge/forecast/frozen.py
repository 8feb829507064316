"""The forecasts that earlier releases stored. They learn nothing, and trade as they did."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from reinforge.errors import DamagedFileError, DataError
from reinforge.forecast.plan import Verdict
from reinforge.forecast.signals import gate

_CHUNK = 16_384


@dataclass(frozen=True)
class Trees:
    """A LightGBM model over a few of the features."""

    columns: np.ndarray  # (inputs,) which features it reads
    text: str  # LightGBM's own format

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The output (rows,) for `features` (rows, F)."""
        return self._booster.predict(features[:, self.columns], num_threads=1)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)


@dataclass(frozen=True)
class Forecaster:
    """Expected returns at several horizons, linear in features, interactions and trees."""

    horizons: tuple[int, ...]
    intercept: np.ndarray  # (horizons,)
    linear: np.ndarray  # (F, horizons)
    interactions: np.ndarray  # (K, 2): a feature, and the feature whose gate multiplies it
    interaction_weights: np.ndarray  # (K, horizons)
    trees: Trees | None
    tree_weights: np.ndarray  # (horizons,)

    @property
    def predicts(self) -> bool:
        """Whether it ever forecasts anything but 0."""
        return bool(
            self.intercept.any() or self.linear.any() or self.interactions.size or self.trees
        )

    def predict(self, features: np.ndarray) -> np.ndarray:
        """For `features` (rows, F), the expected sum of the next h returns: (rows, horizons)."""
        if features.ndim != 2 or features.shape[1] != len(self.linear):
            raise DataError(
                f"The forecast was fitted on {len(self.linear)} features, and was given an array "
                f"of shape {features.shape}. Train again after changing the features."
            )
        columns = np.flatnonzero(self.linear.any(axis=1))
        values, gates = self.interactions.T
        forecasts = np.empty((len(features), len(self.horizons)))
        for first in range(0, len(features), _CHUNK):
            rows = features[first : first + _CHUNK]
            part = self.intercept + rows[:, columns] @ self.linear[columns]
            if len(values):
                products = rows[:, values] * gate(rows[:, gates].astype(float))
                part += products @ self.interaction_weights
            if self.trees is not None:
                part += np.outer(self.trees.predict(rows), self.tree_weights)
            forecasts[first : first + _CHUNK] = part
        return forecasts

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, which `np.savez` stores without a pickle."""
        trees = self.trees or Trees(np.zeros(0, np.int64), "")
        return {
            "horizons": np.array(self.horizons),
            "intercept": self.intercept,
            "linear": self.linear,
            "interactions": self.interactions,
            "interaction_weights": self.interaction_weights,
            "tree_columns": trees.columns,
            "tree_text": np.frombuffer(trees.text.encode(), np.uint8),
            "tree_weights": self.tree_weights,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Forecaster":
        """The inverse of `to_arrays`."""
        try:
            text = arrays["tree_text"].tobytes().decode()
            return cls(
                horizons=tuple(arrays["horizons"].tolist()),
                intercept=arrays["intercept"],
                linear=arrays["linear"],
                interactions=arrays["interactions"],
                interaction_weights=arrays["interaction_weights"],
                trees=Trees(arrays["tree_columns"], text) if text else None,
                tree_weights=arrays["tree_weights"],
            )
        except KeyError as error:
            raise DamagedFileError(f"The stored forecast lacks {error}. Train again.") from error


@dataclass(frozen=True)
class PlanTable:
    """A trading rule for each cost."""

    costs: np.ndarray  # (C,) ascending
    weights: np.ndarray  # (C, horizons): turn forecasts into a discounted mean return a candle
    thresholds: np.ndarray  # (C,) for that mean
    scale: float  # the root mean square of a candle's forecast; 0 if there is no edge

    def verdict(
        self, forecasts: np.ndarray, cost: np.ndarray, funding: float | np.ndarray
    ) -> Verdict:
        """As `Plan.verdict`, for `forecasts`, (rows, horizons)."""
        rule = np.minimum(np.searchsorted(self.costs, cost), len(self.costs) - 1)
        signal = (forecasts * self.weights[rule]).sum(axis=1) - funding
        live = forecasts.any(axis=1) & np.isfinite(signal) & (self.scale > 0)
        return Verdict(forecasts, signal, self.thresholds[rule], live, self.scale or 1.0)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays, which `np.savez` stores without a pickle."""
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "PlanTable":
        """The inverse of `to_arrays`."""
        try:
            scale = float(arrays["scale"])
            return cls(arrays["costs"], arrays["weights"], arrays["thresholds"], scale)
        except KeyError as error:
            raise DamagedFileError(f"The stored plan lacks {error}. Train again.") from error
