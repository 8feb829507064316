"""One trial, wherever it runs: train, report to the pruner, and hand back what happened."""

import pickle
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID

import optuna
from optuna.pruners import BasePruner, HyperbandPruner, MedianPruner, NopPruner
from optuna.storages import BaseStorage
from optuna.trial import Trial, TrialState
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.errors import ReinforgeError
from reinforge.search.storage import OpenStorage, StorageAddress
from reinforge.training.fit import fit
from reinforge.training.job import Job
from reinforge.training.outcome import Evaluation, Outcome

# Seeds and thread counts are process-wide, and a Dask worker may have several threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class TrialOrder:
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
    outcome: Outcome | None = None
    cause: str = ""  # of a failure


def run_packed_trial(packed_order: bytes) -> TrialResult:
    order = pickle.loads(packed_order)
    with _ONE_AT_A_TIME, _storage(order.address, order.search_id) as storage:
        return run_trial(order, storage)


@lru_cache(maxsize=1)
def _storage(address: StorageAddress, search_id: UUID) -> OpenStorage:
    """Kept between trials, each of which would otherwise read all the earlier ones again."""
    return address.opened()


def run_trial(
    order: TrialOrder, storage: BaseStorage, callbacks: Sequence[BaseCallback] = ()
) -> TrialResult:
    reporter = _Reporter(order, storage)
    try:
        outcome = fit(order.job, callbacks, reporter.report)
    except optuna.TrialPruned:
        return TrialResult(TrialState.PRUNED, reporter.steps, reporter.best)
    except ReinforgeError as error:
        return TrialResult(TrialState.FAIL, reporter.steps, cause=str(error))
    except Exception:
        return TrialResult(TrialState.FAIL, reporter.steps, cause=traceback.format_exc())
    return TrialResult(TrialState.COMPLETE, outcome.course.steps, outcome.course.best, outcome)


class _Reporter:
    def __init__(self, order: TrialOrder, storage: BaseStorage) -> None:
        self.steps = 0
        self.best: Evaluation | None = None
        self._interval = order.job.budget().evaluation_interval
        self._may_be_pruned = order.may_be_pruned
        study = optuna.load_study(
            study_name=order.study_name, storage=storage, pruner=_pruner(order.job)
        )
        study_id = storage.get_study_id_from_name(order.study_name)
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, order.number)
        self._trial = Trial(study, trial_id)
        # Dask runs a trial again if its worker dies.
        self._reported = storage.get_trial(trial_id).last_step or 0

    def report(self, steps: int, best: Evaluation) -> None:
        self.steps, self.best = steps, best
        # Rollouts differ in length, and trials can only be compared at equal steps.
        step = steps - steps % self._interval
        if step > self._reported:
            self._trial.report(best.value, step)
            if self._trial.should_prune() and self._may_be_pruned:
                raise optuna.TrialPruned


def _pruner(job: Job) -> BasePruner:
    interval = job.budget().evaluation_interval
    total = job.settings.rl.train_cycles * job.train.n_rows
    if job.settings.search.pruner == "hyperband":
        # No bracket waits past half the budget to prune, where little would be left to save.
        return HyperbandPruner(interval, max(total // 2, interval), reduction_factor=3)
    if job.settings.search.pruner == "median":
        return MedianPruner(n_startup_trials=3, n_warmup_steps=total // 8)
    return NopPruner()
