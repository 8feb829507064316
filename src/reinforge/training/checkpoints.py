"""Saving a training now and then, so that the same command goes on from there after a kill."""

import io
import logging
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from reinforge.io.files import atomic_write, quarantine, refuse_newer_format
from reinforge.training.callbacks import Training, TrainingCallback
from reinforge.training.evaluation import MaskableEvalCallback

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2


class CheckpointCallback(TrainingCallback):
    """It must be the first callback, so that on resuming the others do what they were about to."""

    def __init__(self, folder: Path, evaluation: MaskableEvalCallback) -> None:
        self._folder, self._evaluation = folder, evaluation

    def on_training_start(self, training: Training) -> None:
        for path in reversed(self._files()):
            if saved := load_checkpoint(path):
                training.learner.load_state_dict(saved)
                if saved["judge"]:  # the stored name of the evaluation's state
                    self._evaluation.load_state_dict(saved["judge"], training)
                logger.info("Resuming from %s.", path)
                break
        self._last_steps, self._last_time = training.learner.steps, time.monotonic()

    def before_update(self, training: Training) -> bool:
        rl = training.job.settings.rl
        steps, minutes = rl.checkpoint_steps, rl.checkpoint_minutes
        if (steps and training.learner.steps - self._last_steps >= steps) or (
            minutes and time.monotonic() - self._last_time >= 60 * minutes
        ):
            self._save(training)
        return True

    def _save(self, training: Training) -> None:
        saved = training.learner.state_dict()
        saved |= {"format": FORMAT_VERSION, "judge": self._evaluation.state_dict()}
        # By way of memory, since PyTorch would report a full disk as an obscure RuntimeError.
        with (
            io.BytesIO() as content,
            atomic_write(self._folder / f"{training.learner.steps:012}.pt") as scratch,
        ):
            torch.save(saved, content)
            scratch.write_bytes(content.getvalue())
        for path in self._files()[: -training.job.settings.rl.checkpoints_kept]:
            path.unlink()
        self._last_steps, self._last_time = training.learner.steps, time.monotonic()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.pt"))


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():  # PyTorch does not check
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        saved = torch.load(path, map_location="cpu", weights_only=True)
        refuse_newer_format(path, saved["format"], FORMAT_VERSION)
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, KeyError, TypeError) as error:
        quarantine(path, f"{type(error).__name__}: {error}")
        return None
    return saved
