"""Quarantining damaged files of FreqAI's own, on which it would stop at every start."""

import json
import logging
import pickle
import pickletools
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from reinforge.errors import ReinforgeError
from reinforge.io.files import atomic_write, models_folder, quarantine

logger = logging.getLogger(__name__)


def repair_freqai_files(config: Mapping[str, Any]) -> None:
    folder = models_folder(config, Path(config["user_data_dir"]))
    for name in ("metric_tracker.json", "pair_dictionary.json"):
        _keep_if_whole(folder / name, json.loads)
    main, backup = (folder / f"historic_predictions{end}" for end in (".pkl", ".backup.pkl"))
    was_damaged = main.exists() and not _keep_if_whole(main, _unpickled)
    if was_damaged and _keep_if_whole(backup, _unpickled):
        with atomic_write(main) as scratch:
            shutil.copyfile(backup, scratch)
        logger.warning("%s takes its place.", backup.name)


def _keep_if_whole(path: Path, parse: Callable[[bytes], object]) -> bool:
    """Return whether it is whole."""
    if not path.exists():
        return False
    try:
        if isinstance(parse(path.read_bytes()), dict):
            return True
        damage = "it holds something else"
    except ValueError as error:
        damage = f"{type(error).__name__}: {error}"
    except ReinforgeError as error:
        raise ReinforgeError(
            f"{path} is whole, and cannot be loaded: {error}. Install the version of pandas that "
            "wrote it, or move it away to start without the earlier predictions."
        ) from error
    quarantine(path, damage)
    return False


def _unpickled(content: bytes) -> object:
    """Raise ValueError only if the bytes are no complete pickle."""
    try:
        return pickle.loads(content)
    except Exception as error:  # a pickle can raise anything
        for _ in pickletools.genops(content):  # it reads the format, and runs nothing
            pass
        raise ReinforgeError(f"{type(error).__name__}: {error}") from error
