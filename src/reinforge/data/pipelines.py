"""Fitting a datasieve pipeline, and turning it into a scaler."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from datasieve import transforms
from datasieve.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from reinforge.data.scaling import ArrayScaler, Scaler
from reinforge.errors import SettingsError
from reinforge.settings.freqai import FeatureSettings


def default_pipeline(settings: FeatureSettings) -> Pipeline:
    """Return FreqAI's pipeline, and standardise after it: min-max scaling squeezes heavy tails."""

    def to_unit_range() -> transforms.SKLearnWrapper:
        return transforms.SKLearnWrapper(MinMaxScaler(feature_range=(-1, 1)))

    steps = [("const", transforms.VarianceThreshold(threshold=0)), ("scaler", to_unit_range())]
    if settings.principal_component_analysis:
        steps += [("pca", transforms.PCA(n_components=0.999)), ("post-pca-scaler", to_unit_range())]
    if settings.noise_standard_deviation:
        steps += [("noise", transforms.Noise(sigma=settings.noise_standard_deviation))]
    return Pipeline([*steps, ("standardise", transforms.SKLearnWrapper(StandardScaler()))])


@dataclass(frozen=True, eq=False)
class PipelineScaler:
    """A fitted pipeline with steps of the user's own. It is stored as a pickle."""

    pipeline: Pipeline
    names: tuple[str, ...]

    def transform(self, values: np.ndarray, with_noise: bool = False) -> np.ndarray:
        n_rows, names, values = len(values), self.pipeline.feature_list, values.copy()
        for name, step in self.pipeline.steps:
            if with_noise and isinstance(step, transforms.Noise):
                values = values + np.random.normal(step.mu, step.sigma, values.shape)
            options = {
                "sample_weight": None,
                "outlier_check": False,
                **self.pipeline.fitparams[name],
            }
            values, _, _, names = step.transform(values, None, feature_list=names, **options)
        return _all_rows(values, n_rows)

    def dropped_as_constant(self, n_inputs: int) -> np.ndarray:
        first = self.pipeline.steps[0][1]
        is_threshold = isinstance(first, transforms.VarianceThreshold)
        return ~first.mask if is_threshold else np.zeros(n_inputs, dtype=np.bool_)

    def save(self, path: Path) -> None:
        path.write_bytes(cloudpickle.dumps(self.pipeline))


def fit_scaler(
    pipeline: Pipeline, values: np.ndarray, columns: Sequence[str]
) -> tuple[Scaler, np.ndarray]:
    """Fit to `values`, (rows, columns), and also return them scaled, with any feature noise.

    The noise comes from NumPy's global generator.
    """
    scaled, _, _ = pipeline.fit_transform(pd.DataFrame(values, columns=columns))
    for _, step in pipeline.steps:
        if isinstance(step, transforms.Noise):
            step.noise = np.empty(0)  # as large as the data, and never read again
    return _as_scaler(pipeline, tuple(scaled.columns)), _all_rows(scaled.to_numpy(), len(values))


def unpickle_scaler(path: Path, names: Sequence[str] | None) -> Scaler:
    """Format 1 stored no `names`, so the pipeline is asked for them."""
    pipeline = pickle.loads(path.read_bytes())
    if names is None:
        blank = pd.DataFrame(0.0, index=range(2), columns=pipeline.features_in)
        names = pipeline.transform(blank)[0].columns
    return _as_scaler(pipeline, tuple(names))


def _as_scaler(pipeline: Pipeline, names: tuple[str, ...]) -> Scaler:
    steps = [arrays for _, step in pipeline.steps if (arrays := _as_arrays(step))]
    is_standard = len(steps) == len(pipeline.steps)
    return ArrayScaler(steps, names) if is_standard else PipelineScaler(pipeline, names)


def _as_arrays(step: Any) -> tuple[str, np.ndarray] | None:
    """Return a standard step's kind and parameters, or None for any other."""
    fitted = getattr(step, "_skl", None)
    if type(step) is transforms.VarianceThreshold:
        return "select", step.mask
    if type(step) is transforms.Noise:
        return "noise", np.array([step.mu, step.sigma])
    if fitted is None:
        return None
    if type(step) is transforms.PCA and not fitted.whiten:
        return "project", np.vstack([fitted.mean_, fitted.components_])
    if type(step) is not transforms.SKLearnWrapper:
        return None
    if type(fitted) is MinMaxScaler and not fitted.clip:
        return "rescale", np.array([fitted.scale_, fitted.min_])
    if type(fitted) is StandardScaler and fitted.with_mean and fitted.with_std:
        return "standardise", np.array([fitted.mean_, fitted.scale_])
    return None


def _all_rows(scaled: np.ndarray, n_rows: int) -> np.ndarray:
    if len(scaled) != n_rows:
        raise SettingsError(
            "The feature pipeline removed rows, and an agent needs every candle in its place. "
            "Take outlier removal out of define_data_pipeline."
        )
    return scaled
