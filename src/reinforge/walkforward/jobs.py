"""Training several models at a time on the trainer's workers: `rl_config.n_jobs`."""

import logging
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import torch
from rich.console import Console

from reinforge.learners.job import Job
from reinforge.models.model import TrainedModel
from reinforge.models.trainer import Trainer
from reinforge.models.training_data import TrainingData, TrainingRequest
from reinforge.policy.agent import Agent
from reinforge.records.training import TrainingRecord, record_path
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

_MOST_DEATHS = 3  # of one training's workers, before it is left to the caller

# Trainings that must keep their order. With continual learning, a request without a `previous`
# model continues from the one before it.
TrainingSequence = Sequence[TrainingRequest]


class _Task(NamedTuple):
    job: Job
    request: TrainingRequest  # without its rows
    root: Path | None  # None on a cluster, whose workers do not share our folders


class _Outcome(NamedTuple):
    agent: Agent
    record: TrainingRecord | None
    messages: list[logging.LogRecord]


class _Running(NamedTuple):
    sequence: TrainingSequence  # from this training on
    data: TrainingData
    task: _Task
    deaths: int = 0


def trains_in_parallel(settings: Settings) -> bool:
    """Whether whole trainings go to workers. A search with workers of its own keeps them busy."""
    search = settings.search
    has_own = search.enabled and bool(search.dask_scheduler or (search.n_jobs or 1) > 1)
    return settings.rl.n_jobs > 1 and not has_own


def train_in_parallel(
    sequences: Iterable[TrainingSequence],
    trainer: Trainer,
    root: Path,
    prepare: Callable[[TrainingRequest], TrainingData],
) -> Iterator[tuple[TrainingRequest, TrainedModel]]:
    """Train the sequences side by side, and yield each request with its model.

    A sequence is given up at its first failure. The caller trains the rest in its own process,
    and so meets and reports the failure as it would with one job.
    """
    workers, running = trainer.workers, dict[Future, _Running]()
    if trainer.settings.rl.cpu_count == 1 and not torch.cuda.is_available():
        workers.prefer_forks()
    shared_root = None if trainer.settings.search.dask_scheduler else root

    def submit(sequence: TrainingSequence, previous: TrainedModel | None = None) -> None:
        request = replace(sequence[0], previous=sequence[0].previous or previous)
        try:
            data = prepare(request)
            job = data.job_on_features(trainer.settings, trainer.user_code)
        except Exception as error:
            logger.info("%s is left to the main process, after: %s", request.name, error)
            return
        task = _Task(job, replace(request, pairs=(), previous=None), shared_root)
        running[workers.submit(_train_packed, task)] = _Running(sequence, data, task)

    unstarted = filter(None, sequences)
    first = list(islice(unstarted, 2))
    if len(first) < 2:  # there is nothing to do side by side, except an ensemble's members
        return
    waiting = chain(first, unstarted)
    while True:
        # One more than the workers, so that none waits while the next rows are prepared.
        while len(running) <= workers.capacity() and (upcoming := next(waiting, None)):
            submit(upcoming)
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            sequence, data, task, deaths = running.pop(future)
            try:
                outcome = workers.result(future)
            except Exception as error:
                logger.info("%s is left to the main process, after: %s", task.job.name, error)
                continue
            if outcome is None:
                logger.warning("%s: its worker died, perhaps for lack of memory.", task.job.name)
                if deaths + 1 < _MOST_DEATHS:
                    again = workers.submit(_train_packed, task)
                    running[again] = _Running(sequence, data, task, deaths + 1)
                continue
            model = _received(outcome, data, root)
            yield sequence[0], model
            if rest := sequence[1:]:
                submit(rest, model if trainer.settings.continues_training else None)


def _received(outcome: _Outcome, data: TrainingData, root: Path) -> TrainedModel:
    for message in outcome.messages:
        logging.getLogger(message.name).log(message.levelno, "%s", message.getMessage())
    if outcome.record:
        outcome.record.save(record_path(root, data.request.name, data.request.train_end))
    return data.model(outcome.agent)


def _train_packed(packed: bytes) -> _Outcome:
    """Runs on a worker. Its messages go back with the result, into the user's one log."""
    (job, request, root), messages = pickle.loads(packed), SimpleQueue[logging.LogRecord]()
    handler, ours, thread = (
        QueueHandler(messages),
        logging.getLogger("reinforge"),
        threading.get_ident(),
    )
    handler.addFilter(lambda message: message.thread == thread)  # a Dask worker may have several
    with ExitStack() as stack:
        root = root or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours.setLevel(logging.INFO)
        ours.addHandler(handler)
        stack.callback(ours.removeHandler, handler)
        trainer = Trainer(
            job.settings, root, console=Console(quiet=True, force_terminal=False), is_worker=True
        )
        agent = stack.enter_context(closing(trainer)).fit_job(job, request)
        record = TrainingRecord.load(record_path(root, request.name, request.train_end))
    return _Outcome(agent, record, [messages.get() for _ in range(messages.qsize())])
