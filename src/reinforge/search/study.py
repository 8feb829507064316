"""One window's study: asking for trials, recording their results, and keeping the winner."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.samplers import BaseSampler, GPSampler, TPESampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from reinforge.io.files import refuse_newer_format
from reinforge.learners.job import Job
from reinforge.learners.registry import budget_of
from reinforge.search.sampling import draw
from reinforge.search.space import SearchSpace
from reinforge.search.trial import TrialResult
from reinforge.training.result import FitResult, load_result, save_result
from reinforge.training.seeds import derive_seed

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
CONFIGURED = "configured"


class WindowStudy:
    """Only this object samples and finishes trials, so the caller must hold the pair's lock."""

    def __init__(
        self,
        job: Job,
        space: SearchSpace,
        storage: BaseStorage,
        name: str,
        folder: Path,
        earlier_best: Sequence[Mapping[str, Any]],
    ) -> None:
        self.name = name
        self._job, self._space, self._folder = job, space, folder
        self._study = optuna.create_study(
            study_name=name,
            storage=storage,
            direction="maximize",
            load_if_exists=name in optuna.get_all_study_names(storage),
        )
        self._storage, self._id = storage, storage.get_study_id_from_name(name)
        refuse_newer_format(name, self._study.user_attrs.get("format", 0), FORMAT_VERSION)
        self._study.set_user_attr("format", FORMAT_VERSION)
        self._study.set_user_attr("objective", job.objective)
        self.give_up_running()

        self._enqueued = {CONFIGURED: space.configured(budget_of(job))}
        for rank, values in enumerate(earlier_best, start=1):
            if params := space.params(values):
                self._enqueued[f"earlier best {rank}"] = params

    def finished(self) -> list[FrozenTrial]:
        """Return the finished trials. An interrupted one does not count, and is run again."""
        return [trial for trial in self._counted() if trial.state.is_finished()]

    def ranking(self) -> list[FrozenTrial]:
        complete = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return sorted(complete, key=lambda trial: (-trial.values[0], trial.number))

    def ask(self) -> optuna.Trial:
        tried = {trial.user_attrs.get("origin") for trial in self._counted()}
        origin = next((name for name in self._enqueued if name not in tried), "sampled")
        given = self._enqueued.get(origin, {})
        distributions = {
            name: distribution
            for name, distribution in self._space.distributions.items()
            # A configured value outside the space is used, but Optuna cannot record it.
            if name in given or origin != CONFIGURED
        }
        earlier = self._study.get_trials(deepcopy=False)
        # A sampler for each trial: one that was seeded once would repeat itself after a resume.
        trial = draw(self._sampler(len(earlier)), earlier, distributions, given, origin)
        return optuna.Trial(self._study, self._storage.create_new_trial(self._id, trial))

    def values(self, trial: FrozenTrial | optuna.Trial) -> dict[str, Any]:
        return {} if trial.user_attrs["origin"] == CONFIGURED else self._space.values(trial.params)

    def job_of(self, trial: FrozenTrial | optuna.Trial) -> Job:
        offset = 0 if trial.user_attrs["origin"] == CONFIGURED else trial.number
        settings = self._space.settings_for(self.values(trial))
        return replace(self._job, settings=settings, seed=self._job.seed + offset)

    def tell(self, trial: optuna.Trial, result: TrialResult) -> None:
        trial.set_user_attr("steps", result.steps)
        if result.cause:
            logger.warning("%s: trial %d failed. %s", self._job.name, trial.number, result.cause)
            trial.set_user_attr("cause", result.cause)
        if best := result.best:
            trial.set_user_attr("validation", best.score.model_dump())
        if not (best and result.fit):
            self._study.tell(trial, state=result.state)
            return
        leaders = [(leader.values[0], -leader.number) for leader in self.ranking()[:1]]
        leads = all((best.value, -trial.number) > leader for leader in leaders)
        if leads:  # saved first, so that a kill cannot leave a winner without its weights
            save_result(result.fit, self._winner_file(trial.number))
        self._study.tell(trial, best.value)
        if leads:
            for beaten in set(self._folder.glob("winner-*")) - {self._winner_file(trial.number)}:
                beaten.unlink()

    def give_up(self, trial: optuna.Trial, cause: str) -> None:
        trial.set_user_attr("interrupted", True)
        trial.set_user_attr("cause", cause)
        self._study.tell(trial, state=TrialState.FAIL)

    def give_up_running(self) -> None:
        for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._id, trial.number)
            self.give_up(optuna.Trial(self._study, trial_id), "The search was interrupted.")

    def stored_result(self, winner: FrozenTrial) -> FitResult | None:
        return load_result(self._winner_file(winner.number))

    def _winner_file(self, number: int) -> Path:
        return self._folder / f"winner-{self.name.rpartition(' ')[2]}-{number}.zip"

    def _counted(self) -> list[FrozenTrial]:
        trials = self._study.get_trials(deepcopy=False)
        return [trial for trial in trials if not trial.user_attrs.get("interrupted")]

    def _sampler(self, number: int) -> BaseSampler:
        search, distributions = self._job.settings.search, self._space.distributions
        seed = derive_seed(search.seed, self._job.seed, number)
        is_smooth = self._enqueued[CONFIGURED].keys() == distributions.keys() and not any(
            isinstance(distribution, CategoricalDistribution)
            for distribution in distributions.values()
        )
        if search.sampler == "auto" and is_smooth:
            return GPSampler(seed=seed, n_startup_trials=search.n_startup_trials)
        return TPESampler(seed=seed, n_startup_trials=search.n_startup_trials)
