"""Training with the search on: search, or reuse the last search's best settings."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

import optuna
from optuna.storages import BaseStorage
from optuna.trial import TrialState
from rich.progress import Progress

from reinforge.envs.workers import EnvWorkers
from reinforge.io.files import locked
from reinforge.learners.job import Job
from reinforge.learners.registry import budget_of
from reinforge.parallel.executor import Workers
from reinforge.parallel.stopping import Stop
from reinforge.search.history import BestParams, BestParamsStore
from reinforge.search.progress import SearchProgress, tally
from reinforge.search.space import SearchSpace
from reinforge.search.storage import StorageAddress
from reinforge.search.study import CONFIGURED, WindowStudy
from reinforge.search.trial import TrialJob, TrialResult, run_packed_trial, run_trial
from reinforge.settings.search import SearchSettings
from reinforge.training.result import FitResult

logger = logging.getLogger(__name__)

_SEEDS_FROM_EARLIER = 3
# For each worker, since a pool loses all its trials when one dies. Later ones count as failed.
_REPLACED_TRIALS = 8


@dataclass(frozen=True)
class StudyLocation:
    """Where one window's search belongs."""

    folder: Path  # the pair's own
    window: int  # its end, as a timestamp
    recipe: str  # a digest of the settings and the user's code
    study_name: str  # its last word is a digest of the recipe and the data


@dataclass(frozen=True)
class SearchResult:
    """The job to train, and its result if a trial has trained it already."""

    job: Job
    fit: FitResult | None = None
    trials: tuple[optuna.trial.FrozenTrial, ...] = ()
    winner: int | None = None


def search_or_reuse(
    job: Job,
    location: StudyLocation,
    workers: Workers,
    stop: Stop,
    bar: Callable[[], AbstractContextManager[Progress | None]],
) -> SearchResult:
    search = job.settings.search
    space = SearchSpace.of(job.settings)
    job = replace(job, settings=space.settings, objective=search.objective)
    space, history = space.within(budget_of(job)), BestParamsStore(location.folder, location.window)
    with locked(location.folder / "search.lock", stop.check):
        previous = history.previous(location.recipe)
        current = previous if previous and previous.recipe == location.recipe else None
        if current and current.best and current.reuses + 1 < search.retune_every:
            history.record(current.model_copy(update={"reuses": current.reuses + 1}))
            logger.info("%s: reusing the best settings of %s.", job.name, current.study)
            return SearchResult(replace(job, settings=space.settings_for(current.best[0])))

        searches = current.searches + 1 if current else 1
        earlier = previous.best[: _carried(search, searches, bool(current))] if previous else []
        address = StorageAddress.of(search, location.folder)
        address.repair()
        cold = replace(job, start_from=None, tensorboard_folder=None)
        with address.opened() as storage, bar() as drawn, closing(EnvWorkers()) as envs:
            study = WindowStudy(cold, space, storage, location.study_name, location.folder, earlier)
            progress = SearchProgress(job.name, search, len(study.finished()), drawn)
            try:
                _TrialScheduler(study, search, workers, envs, address, storage, stop).run(progress)
            finally:
                if search.dask_scheduler:  # its workers outlive us, and stop at their next report
                    study.give_up_running()
            best = [study.values(trial) for trial in study.ranking()[:_SEEDS_FROM_EARLIER]]
            history.record(
                BestParams(recipe=location.recipe, study=study.name, best=best, searches=searches)
            )
            return _conclude(job, study)


def _carried(search: SearchSettings, searches: int, same_recipe: bool) -> int:
    """How many of the previous search's best settings are tried first."""
    if search.continuous or not same_recipe:
        return int(search.warm_start)
    purges = search.purge_period and searches % search.purge_period == 0
    return 1 if purges else _SEEDS_FROM_EARLIER


def _conclude(job: Job, study: WindowStudy) -> SearchResult:
    trials, ranking = tuple(study.finished()), study.ranking()
    if not ranking:
        causes = [trial.user_attrs["cause"] for trial in trials if "cause" in trial.user_attrs]
        logger.warning(
            "%s: no trial completed, so training uses the configured settings. %s",
            job.name,
            f"The last failure: {causes[-1]}" if causes else "The time ran out.",
        )
        return SearchResult(job, trials=trials)
    winner = ranking[0]
    logger.info(
        "Searched %s: %s; trial %d won with %s",
        job.name,
        tally(trials, job.settings.search),
        winner.number,
        study.values(winner) or "the configured settings",
    )
    chosen = replace(study.job_of(winner), tensorboard_folder=job.tensorboard_folder)
    if job.settings.search.refit:
        refit = replace(chosen, start_from=job.start_from).on_all_rows()
        return SearchResult(refit, None, trials, winner.number)
    # If its file is gone, training the job again gives the same weights.
    return SearchResult(chosen, study.stored_result(winner), trials, winner.number)


@dataclass
class _TrialScheduler:
    study: WindowStudy
    search: SearchSettings
    workers: Workers
    env_workers: EnvWorkers
    address: StorageAddress
    storage: BaseStorage
    stop: Stop
    deaths: int = 0
    id: UUID = field(default_factory=uuid4)

    def run(self, progress: SearchProgress) -> None:
        """Run the remaining trials. The next run fails those that an interruption left running."""
        deadline = time.monotonic() + (self.search.timeout_hours * 3600 or math.inf)
        running: dict[Future[Any], optuna.Trial] = {}
        finished = self.study.finished()
        while True:
            remaining = self.search.n_trials - len(finished) if time.monotonic() < deadline else 0
            while len(running) < remaining and len(running) < self.workers.capacity():
                trial = self.study.ask()
                running[self._start(trial)] = trial
            if not running:
                return
            self.stop.check()
            for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                self._finish(running.pop(future), self.workers.result(future))
                finished = self.study.finished()
                progress.update(finished)

    def _start(self, trial: optuna.Trial) -> Future[TrialResult]:
        may_be_pruned = trial.user_attrs["origin"] != CONFIGURED
        job = self.study.job_of(trial)
        task = TrialJob(job, self.address, self.study.name, self.id, trial.number, may_be_pruned)
        if not self.workers.in_process:
            return self.workers.submit(run_packed_trial, task)
        finished: Future[TrialResult] = Future()
        finished.set_result(run_trial(task, self.storage, self.env_workers, self.stop))
        return finished

    def _finish(self, trial: optuna.Trial, result: TrialResult | None) -> None:
        cause = "Its worker died, perhaps for lack of memory."
        self.deaths += result is None
        if result is None and self.deaths <= _REPLACED_TRIALS * self.workers.capacity():
            logger.warning("Trial %d is lost, and another takes its place. %s", trial.number, cause)
            self.study.give_up(trial, cause)
        else:
            self.study.tell(trial, result or TrialResult(TrialState.FAIL, cause=cause))
