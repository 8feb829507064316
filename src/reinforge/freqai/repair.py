"""Quarantining damaged files of FreqAI's own, on which it would stop at every start."""

import json
import logging
import pickle
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from reinforge.io.files import atomic_write, models_folder, quarantine

logger = logging.getLogger(__name__)


def repair_freqai_files(config: Mapping[str, Any]) -> None:
    folder = models_folder(config, Path(config["user_data_dir"]))
    for name in ("metric_tracker.json", "pair_dictionary.json"):
        _keep_if_whole(folder / name, json.loads)
    main, backup = (folder / f"historic_predictions{end}" for end in (".pkl", ".backup.pkl"))
    was_damaged = main.exists() and not _keep_if_whole(main, pickle.loads)
    if was_damaged and _keep_if_whole(backup, pickle.loads):
        with atomic_write(main) as scratch:
            shutil.copyfile(backup, scratch)
        logger.warning("%s takes its place.", backup.name)


def _keep_if_whole(path: Path, parse: Callable[[bytes], object]) -> bool:
    """Return whether it is whole. A pickle that needs other library versions raises instead."""
    if not path.exists():
        return False
    try:
        if isinstance(parse(path.read_bytes()), dict):
            return True
        damage = "it holds something else"
    except (EOFError, IndexError, ValueError, pickle.UnpicklingError) as error:
        damage = f"{type(error).__name__}: {error}"
    quarantine(path, damage)
    return False
