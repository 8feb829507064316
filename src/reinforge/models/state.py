"""What a model has learned since its training, on disk: one small file of NumPy arrays."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reinforge.io.files import atomic_write, quarantine, refuse_newer_format
from reinforge.models.model import TrainedModel
from reinforge.models.updating import learned_until, recent
from reinforge.policy.protocol import group, grouped

FORMAT_VERSION = 1


class StoredState(NamedTuple):
    arrays: dict[str, np.ndarray]  # for `TrainedModel.with_state`
    until: int  # the timestamp before which it has seen the candles
    fingerprint: str  # of its model


def save_state(path: Path, model: TrainedModel) -> None:
    notes = {"format": FORMAT_VERSION, "until": learned_until(model), "model": model.fingerprint}
    arrays = grouped({"state": recent(model).state()})
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **notes, **arrays)  # type: ignore[arg-type]


def load_state(path: Path) -> StoredState | None:
    """Return the state, or None without a file. A damaged one is quarantined."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            refuse_newer_format(path, int(stored["format"]), FORMAT_VERSION)
            return StoredState(group(stored, "state"), int(stored["until"]), str(stored["model"]))
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        quarantine(path, f"{type(error).__name__}: {error}")
        return None
