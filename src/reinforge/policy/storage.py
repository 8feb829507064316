"""The saved agent: a zip of versioned JSON and NumPy arrays.

It holds no pickle, unless a user's own `fit` trained the policy.
"""

import json
import zipfile
from pathlib import Path

import numpy as np

from reinforge.errors import DamagedFileError
from reinforge.io.files import atomic_write, refuse_newer_format
from reinforge.policy.actor import NetworkSpec, Weights
from reinforge.policy.agent import Agent
from reinforge.policy.forecasts import ForecastModel
from reinforge.sim.observations import ObservationSpec

FORMAT_VERSION = 3
_MANIFEST = "reinforge-agent.json"
_LAYOUT_FIELDS = ("n_features", "window", "frames", "state_size")
_PLAIN_FIELDS = ("algorithm", "activation", "settings", "for_user_env", "stands_aside", "notes")


def save_agent(agent: Agent, path: Path) -> None:
    groups = {"weights": agent.weights, "experience": agent.experience}
    groups |= {f"peer{number}": weights for number, weights in enumerate(agent.other_members)}
    if agent.forecast:
        groups["forecast"] = agent.forecast.to_arrays()
    manifest = {
        "format": FORMAT_VERSION,
        **{name: getattr(agent, name) for name in _PLAIN_FIELDS},
        "layout": dict(zip(_LAYOUT_FIELDS, agent.layout, strict=False)),
        "is_sided": agent.layout.is_sided,
        "wiring": agent.network_spec._asdict(),
        "arrays": {group: list(arrays) for group, arrays in groups.items()},
    }
    with atomic_write(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, indent=2))
        for group, arrays in groups.items():
            for name, values in arrays.items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)


def load_agent(path: Path) -> Agent:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            refuse_newer_format(path, manifest["format"], FORMAT_VERSION)
            groups = {
                group: _read(archive, group, names) for group, names in manifest["arrays"].items()
            }
        forecast = groups.pop("forecast", None)
        return Agent(
            forecast=ForecastModel.from_arrays(forecast) if forecast else None,
            layout=ObservationSpec(*(manifest["layout"][name] for name in _LAYOUT_FIELDS))._replace(
                is_sided=manifest.get("is_sided", False)
            ),
            network_spec=NetworkSpec(
                **manifest["wiring"] | {"layers": tuple(manifest["wiring"]["layers"])}
            ),
            weights=groups.pop("weights"),
            experience=groups.pop("experience"),
            other_members=tuple(groups.values()),
            **{name: manifest[name] for name in _PLAIN_FIELDS},
        )
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise DamagedFileError(f"{path} is not a whole Reinforge agent: {error}") from error


def version_1_volatility(path: Path) -> float:
    """Return the volatility that format 1 kept in the agent, and not in the model."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_MANIFEST))["layout"]["volatility"]


def _read(archive: zipfile.ZipFile, group: str, names: list[str]) -> Weights:
    arrays = {}
    for name in names:
        with archive.open(f"{group}/{name}.npy") as member:
            arrays[name] = np.load(member, allow_pickle=False)
    return arrays
