"""Putting models into a bot's identifier, and taking them out again. None is ever deleted."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reinforge.errors import ReinforgeError
from reinforge.models.store import ModelFiles, stored_models, stored_names
from reinforge.records.training import TrainingRecord, record_path

Promoted = tuple[ModelFiles, TrainingRecord | None]
_REPLACED, _WITHDRAWN = "replaced", "withdrawn"


def deploy(models: Sequence[Promoted], target: Path) -> None:
    """Make each the only model of its name in `target`. Those before it are kept for `go_back`."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        staged = Path(scratch, target.name)
        for files, record in models:
            shutil.copytree(files.folder, replace(files, root=staged).folder)
            if record:
                place = record_path(staged, files.name, files.train_end)
                record.model_copy(update={"out_of_sample": None}).save(place)
        if not target.exists():
            staged.rename(target)
            return
        shelf = _new_shelf(target / _REPLACED)
        for files, _ in models:
            for earlier in stored_models(target, files.name):
                _move(earlier, shelf)
            _move(replace(files, root=staged), target)


def go_back(target: Path, names: Sequence[str] | None) -> list[ModelFiles]:
    """Withdraw the newest model of each name, and return those that trade in their place.

    That is the one trained before it, or else the one that a promotion replaced with it.
    """
    shelves = sorted((target / _REPLACED).glob("[0-9]*"), reverse=True)
    plans = []
    for name in names or stored_names(target):
        present = stored_models(target, name)
        shelved = next(filter(None, (stored_models(shelf, name) for shelf in shelves)), [])
        if len(present) < 2 and not shelved:
            raise ReinforgeError(
                f"{target.name} has no earlier model for {name}, and nothing was changed. Choose "
                "others with --pairs, or promote an earlier backtest with --replace --run."
            )
        plans.append((name, present[:1], shelved if len(present) < 2 else []))
    if not plans:
        raise ReinforgeError(f"{target} has no models. Check the identifier and --userdir.")
    withdrawn = _new_shelf(target / _WITHDRAWN)
    for _, newest, restored in plans:
        for files in newest:
            _move(files, withdrawn)
        for files in restored:
            _move(files, target)
    return [stored_models(target, name)[0] for name, _, _ in plans]


def _new_shelf(folder: Path) -> Path:
    return folder / str(time.time_ns())


def _move(files: ModelFiles, root: Path) -> None:
    """Its record is copied, since a bot's report reads those of all the models that traded."""
    root.mkdir(parents=True, exist_ok=True)
    if record := TrainingRecord.load(record_path(files.root, files.name, files.train_end)):
        record.save(record_path(root, files.name, files.train_end))
    files.folder.rename(replace(files, root=root).folder)
