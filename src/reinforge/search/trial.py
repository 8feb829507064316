"""One trial, wherever it runs: train, report to the pruner, and hand back what happened."""

import pickle
import threading
import time
import traceback
from dataclasses import dataclass
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import cast
from uuid import UUID

import optuna
from optuna.pruners import BasePruner, HyperbandPruner, MedianPruner, NopPruner
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from reinforge.envs.workers import EnvWorkers
from reinforge.errors import ReinforgeError
from reinforge.learners.job import Job
from reinforge.learners.registry import budget_of
from reinforge.parallel.stopping import Stop
from reinforge.search.storage import OpenStorage, StorageAddress
from reinforge.training.callbacks import Training
from reinforge.training.evaluation import MaskableEvalCallback
from reinforge.training.fit import fit
from reinforge.training.result import Evaluation, FitResult

# Seeds and thread counts are process-wide, and a Dask worker may have several threads.
_ONE_AT_A_TIME = threading.Lock()
# Of a pool's worker. They end with it, when their pipes close.
_ENV_WORKERS = EnvWorkers()
_CHECK_SECONDS = 5  # between two looks at whether a trial has been given up


@dataclass(frozen=True)
class TrialJob:
    job: Job
    address: StorageAddress
    study_name: str
    search_id: UUID  # a study can be deleted and made anew between searches
    number: int
    may_be_pruned: bool


@dataclass(frozen=True)
class TrialResult:
    state: TrialState
    steps: int = 0
    best: Evaluation | None = None
    fit: FitResult | None = None
    cause: str = ""  # of a failure


def run_packed_trial(packed_task: bytes) -> TrialResult:
    task = pickle.loads(packed_task)
    on_cluster = task.job.settings.search.dask_scheduler  # whose workers outlive the search
    with _ONE_AT_A_TIME, _storage(task.address, task.search_id) as storage:
        return run_trial(task, storage, None if on_cluster else _ENV_WORKERS)


@lru_cache(maxsize=1)
def _storage(address: StorageAddress, search_id: UUID) -> OpenStorage:
    """Kept between trials, each of which would otherwise read all the earlier ones again."""
    return address.opened()


def run_trial(
    task: TrialJob, storage: BaseStorage, env_workers: EnvWorkers | None, stop: Stop | None = None
) -> TrialResult:
    callback = TrialEvalCallback(task, storage)
    try:
        result = fit(task.job, eval_callback=callback, stop=stop, env_workers=env_workers)
    except optuna.TrialPruned:
        return TrialResult(TrialState.PRUNED, callback.steps, callback.best)
    except ReinforgeError as error:
        return TrialResult(TrialState.FAIL, callback.steps, cause=str(error))
    except Exception:
        return TrialResult(TrialState.FAIL, callback.steps, cause=traceback.format_exc())
    return TrialResult(TrialState.COMPLETE, result.history.steps, result.history.best, result)


class TrialEvalCallback(MaskableEvalCallback):
    """Reports the best score so far to Optuna, and raises TrialPruned when its pruner says so."""

    def __init__(self, task: TrialJob, storage: BaseStorage) -> None:
        super().__init__()
        self._may_be_pruned = task.may_be_pruned
        study = optuna.load_study(
            study_name=task.study_name, storage=storage, pruner=_pruner(task.job)
        )
        study_id = storage.get_study_id_from_name(task.study_name)
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, task.number)
        self._trial = Trial(study, trial_id)
        self._stored, self._checked = partial(storage.get_trial, trial_id), time.monotonic()
        # Dask runs a trial again if its worker dies.
        self._reported = self._stored().last_step or 0

    @property
    def steps(self) -> int:
        return self.history[-1].steps if self.history else 0

    def before_update(self, training: Training) -> bool:
        # A cluster's worker outlives a stopped search, and reports nothing during the warm-up.
        if (now := time.monotonic()) - self._checked > _CHECK_SECONDS:
            self._checked = now
            if self._stored().state.is_finished():
                raise optuna.TrialPruned
        return super().before_update(training)

    def after_evaluation(self, training: Training) -> None:
        # Rollouts differ in length, and trials can only be compared at equal steps.
        step = self.steps - self.steps % training.budget.evaluation_interval
        if self.best and step > self._reported:
            self._trial.report(self.best.value, step)
            if self._trial.should_prune() and self._may_be_pruned:
                raise optuna.TrialPruned


class _HyperbandByWindow(HyperbandPruner):
    """Optuna draws a trial's bracket from the study's name, which any edit of the code changes."""

    def __init__(self, window: str, min_resource: int, max_resource: int) -> None:
        super().__init__(min_resource, max_resource, reduction_factor=3)
        self._named = cast(optuna.Study, SimpleNamespace(study_name=window))

    def _get_bracket_id(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return super()._get_bracket_id(self._named, trial)


def _pruner(job: Job) -> BasePruner:
    interval = budget_of(job).evaluation_interval
    total = job.settings.rl.train_cycles * job.n_rows
    if job.settings.search.pruner == "hyperband":
        # No bracket waits past half the budget to prune, where little would be left to save.
        return _HyperbandByWindow(job.name, interval, max(total // 2, interval))
    if job.settings.search.pruner == "median":
        return MedianPruner(n_startup_trials=3, n_warmup_steps=total // 8)
    return NopPruner()
