"""An online forecast's state and path as plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from reinforge.errors import DamagedFileError
from reinforge.forecast.outcomes import Tracker
from reinforge.forecast.path import Step
from reinforge.forecast.reading import by_pair
from reinforge.forecast.regressor import Estimate, Regressor
from reinforge.forecast.screen import Screen

FORMAT = 1


def to_arrays(
    parts: Sequence[str], regressors: Sequence[Regressor], tracker: Tracker, steps: Sequence[Step]
) -> dict[str, np.ndarray]:
    columns = np.arange(len(tracker.pairs))
    scales = [(by_pair(s.scales[0], columns, 1), by_pair(s.scales[1], columns, 0)) for s in steps]
    arrays = {
        "format": np.array(FORMAT),
        "starts": np.array([step.start for step in steps]),
        "market_units": np.array([step.market_unit for step in steps]),
        "scales": np.array(scales),
        **_arrays_of(tracker, "tracker."),
    }
    for index, (part, own) in enumerate(zip(parts, regressors, strict=True)):
        arrays |= _arrays_of(own, f"{part}.") | _arrays_of(own.screen, f"{part}.screen.")
        for place, name in enumerate(Estimate._fields):
            arrays[f"{part}.path.{name}"] = np.array([s.estimates[index][place] for s in steps])
    return arrays


def from_arrays(
    parts: Sequence[str], arrays: Mapping[str, np.ndarray]
) -> tuple[tuple[Regressor, ...], Tracker, tuple[Step, ...]]:
    if arrays["format"] > FORMAT:
        raise DamagedFileError("A newer Reinforge stored this forecast. Upgrade to read it.")
    regressors, paths = [], []
    for part in parts:
        columns = [arrays[f"{part}.path.{name}"] for name in Estimate._fields]
        paths.append(path := [Estimate(*own) for own in zip(*columns, strict=True)])
        screen = _built(Screen, arrays, f"{part}.screen.")
        regressors.append(_built(Regressor, arrays, f"{part}.", screen=screen, estimate=path[-1]))
    starts, units = arrays["starts"].tolist(), arrays["market_units"].tolist()
    steps = tuple(map(Step, starts, zip(*paths, strict=True), units, arrays["scales"]))
    return tuple(regressors), _built(Tracker, arrays, "tracker."), steps


def _arrays_of(state: Any, prefix: str) -> dict[str, np.ndarray]:
    values = {prefix + field.name: getattr(state, field.name) for field in fields(state)}
    return {name: own for name, own in values.items() if isinstance(own, np.ndarray)}


def _built(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str, **given: Any) -> Any:
    names = [field.name for field in fields(kind) if field.name not in given]
    return kind(**{name: arrays[prefix + name] for name in names}, **given)
