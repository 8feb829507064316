"""A training's metrics, for TensorBoard and for the terminal."""

import io
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import hparams

from reinforge.learners.job import Job
from reinforge.settings.root import Settings
from reinforge.training.callbacks import Training, TrainingCallback

_RECORDS = 16  # in one training


def make_logger(job: Job) -> Logger:
    writers: list[KVWriter] = []
    if job.tensorboard_folder:
        writers.append(_EventFile(job.tensorboard_folder, job.settings))
    if job.settings.algo.verbose:
        writers.append(HumanOutputFormat(sys.stdout))
    return Logger(folder=None, output_formats=writers)


class LoggingCallback(TrainingCallback):
    """Has the learner write its metrics now and then."""

    def __init__(self) -> None:
        self._written = 0

    def before_update(self, training: Training) -> bool:
        throttle = training.job.settings.rl.tensorboard_throttle
        every = training.budget.total_steps * throttle / _RECORDS
        has_picture = "eval/new_best" in training.logger.name_to_value
        if has_picture or training.learner.steps // every > self._written // every:
            self._write(training)
        return True

    def on_training_end(self, training: Training) -> None:
        self._write(training)

    def _write(self, training: Training) -> None:
        if training.logger.output_formats:
            training.learner.write_logs()
            self._written = training.learner.steps


class _EventFile(KVWriter):
    """Writes one event for all of a step's metrics, on the caller's thread.

    SB3's writer is slower (see `benchmarks.tensorboard_libraries`), and on a full disk its thread
    prints a traceback of its own.
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._records = RecordWriter((folder / f"events.out.tfevents.{time.time_ns()}").open("wb"))
        self._add(file_version="brain.Event:2")
        given = settings.algo.model_dump() | settings.algo.policy_kwargs.model_dump()
        given |= {"model_type": settings.rl.model_type, "net_arch": settings.layers.model_dump()}
        shown = {
            name: value if isinstance(value, int | float | str) else json.dumps(value)
            for name, value in given.items()
            if name != "policy_kwargs"
        }
        for summary in hparams(shown, {"eval/net_return": 0.0}):
            self._add(summary=summary)

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0
    ) -> None:
        values = [
            _summary_value(name, value)
            for name, value in key_values.items()
            if "tensorboard" not in key_excluded[name] and isinstance(value, _SHOWN)
        ]
        self._add(step=step, summary=Summary(value=values))
        self._records.flush()

    def close(self) -> None:
        self._records.close()

    def _add(self, **content: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **content).SerializeToString())


_SHOWN = (int, float, np.number, Image)


def _summary_value(name: str, value: Any) -> Any:
    if not isinstance(value, Image):
        return Summary.Value(tag=name, simple_value=float(value))
    with io.BytesIO() as png:
        value.save(png, "png", compress_level=1)
        size = {"width": value.width, "height": value.height, "colorspace": 3}
        return Summary.Value(
            tag=name, image=Summary.Image(encoded_image_string=png.getvalue(), **size)
        )
