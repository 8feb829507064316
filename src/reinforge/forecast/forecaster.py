"""A fitted forecast: from one row of features to expected returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reinforge.errors import DamagedFileError, DataError
from reinforge.forecast.trees import Trees

_CHUNK = 16_384


def gate(features: np.ndarray) -> np.ndarray:
    """A soft sign, by which one feature switches the effect of another."""
    return np.tanh(2 * features)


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

    @classmethod
    def zero(cls, features: int, horizons: tuple[int, ...]) -> "Forecaster":
        """The forecaster of a market without an edge."""
        count = len(horizons)
        return cls(
            horizons=horizons,
            intercept=np.zeros(count),
            linear=np.zeros((features, count)),
            interactions=np.zeros((0, 2), np.int64),
            interaction_weights=np.zeros((0, count)),
            trees=None,
            tree_weights=np.zeros(count),
        )

    @property
    def predicts(self) -> bool:
        """Whether it ever forecasts anything but 0."""
        return bool(self.intercept.any() or len(self.used_features))

    @property
    def used_features(self) -> np.ndarray:
        """The indices of the features that the forecast depends on, ascending."""
        used = np.count_nonzero(self.linear, axis=1) > 0
        used[self.interactions.ravel()] = True
        if self.trees is not None:
            used[self.trees.columns] = True
        return np.flatnonzero(used)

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
