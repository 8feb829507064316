"""The saved agent: a zip of versioned JSON and NumPy arrays.

It holds no pickle, unless a user's own `fit` trained the policy.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from reinforge.errors import DamagedFileError, ReinforgeError
from reinforge.io.files import atomic_write, refuse_newer_format
from reinforge.policy.actor import NetworkSpec
from reinforge.policy.agent import Agent
from reinforge.policy.forecasts import ForecastModel
from reinforge.policy.network import NetworkPolicy, SchedulePolicy
from reinforge.policy.pickled import PickledPolicy
from reinforge.policy.protocol import Arrays, Policy
from reinforge.policy.registry import policy_kinds
from reinforge.sim.observations import ObservationSpec

FORMAT_VERSION = 4
_MANIFEST = "reinforge-agent.json"
_LAYOUT_FIELDS = ("n_features", "window", "frames", "state_size")
_LAYOUT_FLAGS = ("is_sided", "scales_age")  # older formats lack them
_PLAIN_FIELDS = ("algorithm", "settings", "for_user_env", "stands_aside", "notes")


def save_agent(agent: Agent, path: Path) -> None:
    groups = {"policy": agent.policy.to_arrays(), "experience": agent.experience}
    if agent.forecast:
        groups["forecast"] = agent.forecast.to_arrays()
    manifest = {
        "format": FORMAT_VERSION,
        **{name: getattr(agent, name) for name in _PLAIN_FIELDS},
        "layout": dict(zip(_LAYOUT_FIELDS, agent.layout, strict=False)),
        **{name: getattr(agent.layout, name) for name in _LAYOUT_FLAGS},
        "policy": agent.policy.kind,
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
        forecast, experience = groups.pop("forecast", None), groups.pop("experience")
        read_policy = _policy if manifest["format"] >= 4 else _version_3_policy
        return Agent(
            forecast=ForecastModel.from_arrays(forecast) if forecast else None,
            layout=ObservationSpec(*(manifest["layout"][name] for name in _LAYOUT_FIELDS))._replace(
                **{name: manifest.get(name, False) for name in _LAYOUT_FLAGS}
            ),
            policy=read_policy(manifest, groups),
            experience=experience,
            **{name: manifest[name] for name in _PLAIN_FIELDS},
        )
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise DamagedFileError(f"{path} is not a whole Reinforge agent: {error}") from error


def version_1_volatility(path: Path) -> float:
    """Return the volatility that format 1 kept in the agent, and not in the model."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_MANIFEST))["layout"]["volatility"]


def _policy(manifest: dict[str, Any], groups: dict[str, Arrays]) -> Policy:
    if not (kind := policy_kinds().get(manifest["policy"])):
        raise ReinforgeError(
            f"The model's policy is a {manifest['policy']!r}, which this Reinforge does not have. "
            "Install the version that trained it, or use a new freqai.identifier."
        )
    return kind.from_arrays(groups["policy"])


def _version_3_policy(manifest: dict[str, Any], groups: dict[str, Arrays]) -> Policy:
    """Up to format 3, every policy was stored as a network."""
    spec, weights = NetworkSpec.from_json(manifest["wiring"]), groups.pop("weights")
    if spec.network == "sb3_policy":
        return PickledPolicy(weights[spec.network], spec.n_outputs, bool(spec.lstm))
    executes = manifest["settings"].get("rl_config", {}).get("action_space") == "execution"
    kind = SchedulePolicy if executes else NetworkPolicy
    return kind(spec, manifest["activation"], weights, tuple(groups.values()))


def _read(archive: zipfile.ZipFile, group: str, names: list[str]) -> Arrays:
    arrays = {}
    for name in names:
        with archive.open(f"{group}/{name}.npy") as member:
            arrays[name] = np.load(member, allow_pickle=False)
    return arrays
