"""Finding the stored runs that a command's arguments name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.records.run import Run
from reinforge.walkforward.runs import load_run


def find_runs(
    config: Sequence[Path] | None,
    userdir: Path | None,
    names: Sequence[str],
    run: str | None = None,
    strategy: str | None = None,
) -> list[tuple[Path, Run]]:
    """Return the run of each name, or else the config's, each with its identifier's folder."""
    if not (config or names):
        raise ReinforgeError("Give an identifier, or --config.")
    given = read_config(config) if config else {"freqai": {}}
    user_dir = user_directory(given, userdir)
    places = [_locate(name, given, user_dir) for name in names]
    places = places or [(models_folder(given, user_dir), None)]
    return [(root, load_run(root, run_id or run, strategy)) for root, run_id in places]


def _locate(name: str, config: Mapping[str, Any], user_dir: Path) -> tuple[Path, str | None]:
    """Return the identifier's folder, and the run's id if `name` has one."""
    root = models_folder({"freqai": {"identifier": name}}, user_dir)
    if root.exists():
        return root, None
    if "@" in name:
        identifier, _, run = name.rpartition("@")
        return models_folder({"freqai": {"identifier": identifier}}, user_dir), run
    homes = [path.parents[1] for path in user_dir.glob("models/*/runs/*") if path.name == name]
    if homes:
        return homes[0], name
    if name in ("live", "backtest") and config["freqai"].get("identifier"):
        return models_folder(config, user_dir), name
    return root, None  # loading it says that there is no such run
