"""From a training period to the model that will trade after it, and its record."""

import logging
import pickle
import shutil
import time
import uuid
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console

from reinforge.execution.advantage import require_advantage
from reinforge.io.files import pair_slug
from reinforge.learners.book_plan import with_plan
from reinforge.learners.forecasting import with_forecast
from reinforge.learners.job import Job
from reinforge.learners.metrics import Metrics, Returns
from reinforge.models.fingerprint import digest, job_digest
from reinforge.models.model import TrainedModel
from reinforge.models.recipe import Recipe
from reinforge.models.recording import describe_training, forecast_of
from reinforge.models.store import ModelFiles
from reinforge.models.training_data import TrainingData, TrainingRequest, prepare
from reinforge.models.user_code import UserCode
from reinforge.parallel.executor import Workers
from reinforge.parallel.stopping import Stop
from reinforge.parallel.threads import threads
from reinforge.policy.agent import Agent
from reinforge.records.training import record_path
from reinforge.search.run import SearchResult, StudyLocation, search_or_reuse
from reinforge.settings.rl import PLANNER
from reinforge.settings.root import Settings
from reinforge.sim.market import Market
from reinforge.training.evaluation import evaluate
from reinforge.training.evidence import require_evidence
from reinforge.training.fit import fit
from reinforge.training.progress import ProgressBarCallback, progress_bar
from reinforge.training.result import FitResult, TrainingHistory, load_result, save_result
from reinforge.training.seeds import derive_seed

logger = logging.getLogger(__name__)


class Trainer:
    """Runs the search, trains the ensemble, applies `require_edge` and writes the record."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        user_code: UserCode | None = None,
        stop: Stop | None = None,
        console: Console | None = None,
        is_worker: bool = False,
    ) -> None:
        """`root` is the identifier's folder. Progress is drawn on `console`.

        A trainer that `is_worker` starts no workers of its own.
        """
        self.settings, self.user_code = settings, user_code or UserCode()
        self._root, self._stop = root, stop or Stop()
        self._bar = partial(progress_bar, console or Console(stderr=True), settings.rl.progress_bar)
        search, n_jobs = settings.search, 1 if is_worker else settings.rl.n_jobs
        self._trial_workers = Workers(search.n_jobs, search.dask_scheduler)
        self.workers = Workers(n_jobs, search.dask_scheduler if n_jobs > 1 else None)

    def train(self, request: TrainingRequest) -> TrainedModel:
        data = prepare(request, self.settings, self.user_code)
        return data.model(self.fit(data))

    def fit(self, data: TrainingData) -> Agent:
        return self.fit_job(data.job_on_features(self.settings, self.user_code), data.request)

    def fit_job(self, job: Job, request: TrainingRequest) -> Agent:
        """As `fit`. It reads none of the request's rows."""
        started, (job, held_back) = (
            time.perf_counter(),
            self._with_forecast_and_hold_back(job, request),
        )
        # It names studies and checkpoints, and a lone Planner has neither.
        rl, searches = self.settings.rl, self.settings.search.enabled
        is_named = searches or rl.model_type != PLANNER or rl.ensemble > 1
        rows = job_digest(job.without_forecast()) if is_named else uuid.uuid4().hex
        chosen = SearchResult(job)
        if searches:
            location = self._study_location(job, request, rows)
            chosen = search_or_reuse(job, location, self._trial_workers, self._stop, self._bar)
            chosen = replace(chosen, job=with_forecast(chosen.job))  # the winner's own

        inherited = chosen.job.start_from and chosen.job.start_from.weights
        settings = Recipe.of(chosen.job.settings.model_dump(mode="json"))  # less the cosmetic ones
        key = digest(request.recipe, rows, settings, inherited)
        checkpoints = self._root / "checkpoints" / pair_slug(request.name) / key[:16]
        results = [chosen.fit] if chosen.fit else []
        members = range(len(results), self.settings.rl.ensemble)
        if len(members) > 1 and not (self.workers.in_process or self.user_code.callbacks):
            self._fit_members_ahead(chosen.job, members, checkpoints)
        results += [self._fit_member(chosen.job, n, checkpoints, request.name) for n in members]
        first, *others = (result.agent for result in results)
        agent = first.with_weights(first.weights, [other.weights for other in others])
        _log_history(agent, chosen.job, results[0].history)

        agent = agent.adapted(lambda part: part.latest()) if agent.holds_a_book else agent
        histories = [result.history for result in results]
        agent = self.conclude(agent, request, chosen, held_back, histories, started)
        if checkpoints.exists():
            shutil.rmtree(checkpoints)
        return agent

    def job_for(self, data: TrainingData) -> tuple[Job, tuple[Market, ...]]:
        """Return the job, and the rows that `require_edge` holds back from it."""
        return self._with_forecast_and_hold_back(
            data.job_on_features(self.settings, self.user_code), data.request
        )

    def _with_forecast_and_hold_back(
        self, job: Job, request: TrainingRequest
    ) -> tuple[Job, tuple[Market, ...]]:
        job = with_plan(with_forecast(job))
        if self.settings.activate_tensorboard:
            files = ModelFiles(self._root, request.name, request.train_end)
            job = replace(job, tensorboard_folder=files.tensorboard)
        holds_back = self.settings.rl.require_edge and not self.settings.rl.has_forecast
        return job.holding_back() if holds_back else (job, ())

    def conclude(
        self,
        agent: Agent,
        request: TrainingRequest,
        chosen: SearchResult,
        held_back: tuple[Market, ...],
        histories: list[TrainingHistory],
        started: float,
    ) -> Agent:
        """Apply `require_edge` to a finished agent, and write its record."""
        with threads(1):
            if forecast := chosen.job.forecast:
                agent = replace(agent, forecast=forecast.model.latest())
            tested = None
            if self.settings.rl.executes:
                agent, tested = require_advantage(agent, chosen.job, held_back, request.name)
            elif held_back:
                agent, tested = _require_profit(agent, chosen.job, held_back, request.name)
            if histories:  # a learner of the user's own has none
                agent = require_evidence(agent, chosen.job)
            record = describe_training(
                agent, request, chosen, held_back, tested, histories, started
            )
        record.save(record_path(self._root, request.name, request.train_end))
        return agent

    def close(self) -> None:
        """End the workers. The next task starts new ones."""
        self._trial_workers.close()
        self.workers.close()

    def _fit_members_ahead(self, job: Job, members: range, checkpoints: Path) -> None:
        """Train them on the workers, and save each where `_fit_member` finds it."""
        running = {}
        for member in members:
            if not (finished := checkpoints / f"member{member}.zip").exists():
                own = _member_job(job, member, checkpoints)
                if self.settings.search.dask_scheduler:  # its workers do not share our folders
                    own = replace(own, tensorboard_folder=None, checkpoint_folder=None)
                running[self.workers.submit(_fit_packed, own)] = finished
        while running:
            self._stop.check()
            for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                finished = running.pop(future)
                if result := self.workers.result(future):
                    save_result(result, finished)
                else:
                    logger.warning("%s: a worker died, so its member trains here.", job.name)

    def _fit_member(self, job: Job, member: int, checkpoints: Path, name: str) -> FitResult:
        finished = checkpoints / f"member{member}.zip"
        if result := load_result(finished):
            return result
        job = _member_job(job, member, checkpoints)
        sb3_callbacks = self.user_code.callbacks(name) if self.user_code.callbacks else ()
        with self._bar() as bar:
            drawing = [ProgressBarCallback(bar, job.name)] if bar else []
            result = fit(job, sb3_callbacks, callbacks=drawing, stop=self._stop)
        if member + 1 < job.settings.rl.ensemble:
            save_result(result, finished)
        return result

    def _study_location(self, job: Job, request: TrainingRequest, rows: str) -> StudyLocation:
        recipe = request.recipe.study_digest()
        name = f"{job.name} {digest(recipe, rows)[:12]}"
        if job.settings.search.storage == "database":  # which several identifiers may share
            name = f"{self._root.name} {name}"
        folder = self._root / "search" / pair_slug(request.name)
        return StudyLocation(folder, request.train_end, recipe, name)


def _member_job(job: Job, member: int, checkpoints: Path) -> Job:
    earlier = job.start_from.members() if job.start_from else []
    return replace(
        job,
        seed=derive_seed(job.seed, member) if member else job.seed,
        start_from=earlier[member % len(earlier)] if earlier else None,
        tensorboard_folder=None if member else job.tensorboard_folder,
        checkpoint_folder=checkpoints / f"member{member}",
    )


def _fit_packed(packed: bytes) -> FitResult:
    return fit(pickle.loads(packed))


def _require_profit(
    agent: Agent, job: Job, held_back: tuple[Market, ...], name: str
) -> tuple[Agent, Metrics]:
    """Return the agent standing aside unless it profits on `held_back`, and how it did there."""
    steps = (each.steps for each in evaluate(agent, job, held_back))
    tested = Returns.of(steps, held_back).metrics()
    if tested.net_return > 0:
        return agent, tested
    logger.info(
        "%s stands aside until its next training: on %d held-back candles it made "
        "%+.2f%% in %d trades, which does not beat staying flat (require_edge).",
        *(name, tested.candles, 100 * tested.net_return, tested.n_trades),
    )
    return replace(agent, stands_aside=True), tested


def _log_history(agent: Agent, job: Job, history: TrainingHistory) -> None:
    if forecast := forecast_of(agent, job):
        logger.info("Forecast %s: %s.", job.name, forecast.summary())
        is_planned = job.forecast.model.planning if job.forecast else not agent.weights
        if is_planned and history.best:
            score = history.best.score
            logger.info(
                "Trained %s: on the forecasts of the time, its plan makes %+.2f%% in %d trades.",
                *(job.name, 100 * score.net_return, score.n_trades),
            )
            return
    logger.info("Trained %s: %s", job.name, history.summary(job.settings.rl.executes))
    if history.best and history.discarded_most() and not job.settings.rl.is_set("best_checkpoint"):
        logger.warning(
            "%s: most of the training is discarded. The weights of step %s of %s won on net "
            "return, with %d trades where the final ones make %d. To keep what the reward "
            'teaches, set freqai.rl_config.best_checkpoint to "reward" or "final".',
            *(job.name, f"{history.best.steps:,}", f"{history.steps:,}"),
            *(history.best.score.n_trades, history.evaluations[-1].score.n_trades),
        )
