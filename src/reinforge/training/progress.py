"""Telling the user how far a training is."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from reinforge.training.callbacks import Training, TrainingCallback

logger = logging.getLogger(__name__)

_TIMED_SECONDS = 10  # before the speed is trusted
_LONG_SECONDS = 120

_Item = TypeVar("_Item")


class ProgressBarCallback(TrainingCallback):
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress = progress
        self._task = progress.add_task(f"Training {escape(name)}", total=None)

    def before_update(self, training: Training) -> bool:
        total = training.budget.total_steps
        self._progress.update(self._task, total=total, completed=training.learner.steps)
        return True


class ExpectedTimeCallback(TrainingCallback):
    """Logs once how long a long training will take."""

    def on_training_start(self, training: Training) -> None:
        self._first_steps = training.learner.steps
        self._started: float | None = None
        self._is_logged = False

    def before_update(self, training: Training) -> bool:
        steps, now = training.learner.steps, time.monotonic()
        if self._started is None:
            if steps > self._first_steps:  # the first update may have compiled the kernels
                self._started, self._first_steps = now, steps
        elif not self._is_logged and now - self._started > _TIMED_SECONDS:
            self._is_logged, total = True, training.budget.total_steps
            left = (total - steps) * (now - self._started) / (steps - self._first_steps)
            if left > _LONG_SECONDS:
                logger.info(
                    "Training %s has %s steps (train_cycles), and should take another %s.",
                    *(training.job.name, f"{total:,}", timedelta(seconds=round(left))),
                )
        return True


@contextmanager
def progress_bar(console: Console, wanted: bool) -> Iterator[Progress | None]:
    """Yield a progress display, if it is `wanted` and `console` can draw one, and else None."""
    if not (wanted and (console.is_terminal or console.is_jupyter)):
        yield None
        return
    with Progress(console=console, transient=True) as progress:
        yield progress


def tracked(
    items: Iterable[_Item], total: int, name: str, console: Console, wanted: bool
) -> Iterator[_Item]:
    """Yield `items` under a progress bar, or where none can be drawn, with a line now and then."""
    with progress_bar(console, wanted) as bar:
        if bar:
            yield from bar.track(items, total, description=name)
            return
    started = shown = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if wanted and (now := time.monotonic()) - shown > _TIMED_SECONDS:
            left, shown = timedelta(seconds=round((now - started) / done * (total - done))), now
            console.print(f"{name}: {done} of {total} done, about {left} left", highlight=False)
