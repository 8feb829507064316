"""From a training period to the model that will trade after it, and its record."""

import logging
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console

from reinforge.forecast import Evidence
from reinforge.io.files import pair_slug
from reinforge.learners.forecasting import with_forecast
from reinforge.learners.job import Job
from reinforge.parallel.executor import Workers
from reinforge.parallel.stopping import Stop
from reinforge.parallel.threads import threads
from reinforge.policy.agent import Agent
from reinforge.records.training import record_path
from reinforge.search.run import SearchResult, StudyLocation, search_or_reuse
from reinforge.settings.root import Settings
from reinforge.sim.market import Market
from reinforge.training.evaluation import evaluate
from reinforge.training.fit import fit
from reinforge.training.metrics import Returns
from reinforge.training.progress import ProgressBarCallback, progress_bar
from reinforge.training.result import FitResult, TrainingHistory, load_result, save_result
from reinforge.training.seeds import derive_seed
from reinforge.walkforward.fingerprint import digest, job_digest
from reinforge.walkforward.model import TrainedModel
from reinforge.walkforward.recording import describe_forecast, describe_training
from reinforge.walkforward.store import ModelFiles
from reinforge.walkforward.training_data import TrainingData, TrainingRequest, prepare
from reinforge.walkforward.user_code import UserCode

logger = logging.getLogger(__name__)

_EDGE_LEVEL = 0.05  # the largest p-value of a forecast that `require_edge` lets trade


class Trainer:
    """Runs the search, trains the ensemble, applies `require_edge` and writes the record."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        user_code: UserCode | None = None,
        stop: Stop | None = None,
        console: Console | None = None,
    ) -> None:
        """`root` is the identifier's folder. Progress is drawn on `console`."""
        self.settings, self.user_code = settings, user_code or UserCode()
        self._root, self._stop = root, stop or Stop()
        self._bar = partial(progress_bar, console or Console(stderr=True), settings.rl.progress_bar)
        self._workers = Workers(settings.search.n_jobs, settings.search.dask_scheduler)

    def train(self, request: TrainingRequest) -> TrainedModel:
        data = prepare(request, self.settings, self.user_code)
        return data.model(self.fit(data))

    def fit(self, data: TrainingData) -> Agent:
        started, request = time.perf_counter(), data.request
        job, held_back = self.job_for(data)
        rows = job_digest(job.without_forecast())
        chosen = SearchResult(job)
        if self.settings.search.enabled:
            location = self._study_location(job, request, rows)
            chosen = search_or_reuse(job, location, self._workers, self._stop, self._bar)
            chosen = replace(chosen, job=with_forecast(chosen.job))  # the winner's own

        inherited = chosen.job.start_from and chosen.job.start_from.weights
        key = digest(request.recipe, rows, chosen.job.settings.model_dump(), inherited)
        checkpoints = self._root / "checkpoints" / pair_slug(request.name) / key[:16]
        results = [chosen.fit] if chosen.fit else []
        for member in range(len(results), self.settings.rl.ensemble):
            results.append(self._fit_member(chosen.job, member, checkpoints, request.name))
        agent = replace(
            results[0].agent, other_members=[each.agent.weights for each in results[1:]]
        )
        _log_history(chosen.job, results[0].history)

        histories = [result.history for result in results]
        agent = self.conclude(agent, request, chosen, held_back, histories, started)
        if checkpoints.exists():
            shutil.rmtree(checkpoints)
        return agent

    def job_for(self, data: TrainingData) -> tuple[Job, tuple[Market, ...]]:
        """Return the job, and the rows that `require_edge` holds back from it."""
        job = data.job(self.settings, self.user_code)
        if self.settings.activate_tensorboard:
            files = ModelFiles(self._root, data.request.name, data.request.train_end)
            job = replace(job, tensorboard_folder=files.tensorboard)
        holds_back = self.settings.rl.require_edge and not job.forecast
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
                agent = replace(agent, forecast=forecast.model)
                if self.settings.rl.require_edge and not forecast.model.is_empty:
                    agent = _require_evidence(agent, chosen.job, forecast.evidence, request.name)
            tested = None
            if held_back:
                steps = [each.steps for each in evaluate(agent, chosen.job, held_back)]
                tested = Returns.of(steps, held_back).metrics()
            if tested and tested.net_return <= 0:
                agent = replace(agent, stands_aside=True)
                logger.info(
                    "%s stands aside until its next training: on %d held-back candles it made "
                    "%+.2f%% in %d trades, which does not beat staying flat (require_edge).",
                    *(request.name, tested.candles, 100 * tested.net_return, tested.n_trades),
                )
            record = describe_training(
                agent, request, chosen, held_back, tested, histories, started
            )
        record.save(record_path(self._root, request.name, request.train_end))
        return agent

    def close(self) -> None:
        """End the search's workers. The next search starts new ones."""
        self._workers.close()

    def _fit_member(self, job: Job, member: int, checkpoints: Path, name: str) -> FitResult:
        finished = checkpoints / f"member{member}.zip"
        if result := load_result(finished):
            return result
        earlier = job.start_from.members() if job.start_from else []
        job = replace(
            job,
            seed=derive_seed(job.seed, member) if member else job.seed,
            start_from=earlier[member % len(earlier)] if earlier else None,
            tensorboard_folder=None if member else job.tensorboard_folder,
            checkpoint_folder=checkpoints / f"member{member}",
        )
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


def _require_evidence(agent: Agent, job: Job, evidence: Evidence, name: str) -> Agent:
    """Return the agent standing aside, unless its forecast holds and pays out of fold."""
    steps = [each.steps for each in evaluate(agent, job, job.train)]
    earned = Returns.of(steps, job.train).net_return
    if evidence.p_value <= _EDGE_LEVEL and earned > 0:
        return agent
    logger.info(
        "%s stands aside until its next training: out of fold its forecast has p = %.2g and makes "
        "%+.2f%% after costs, where require_edge asks for p <= %g and a profit.",
        *(name, evidence.p_value, 100 * earned, _EDGE_LEVEL),
    )
    return replace(agent, stands_aside=True)


def _log_history(job: Job, history: TrainingHistory) -> None:
    if job.forecast:
        logger.info("Forecast %s: %s.", job.name, describe_forecast(job.forecast).summary())
        if job.forecast.model.planning and history.best:
            score = history.best.score
            logger.info(
                "Trained %s: out of fold, its plan makes %+.2f%% in %d trades.",
                *(job.name, 100 * score.net_return, score.n_trades),
            )
            return
    logger.info("Trained %s: %s", job.name, history.summary())
    if history.best and history.discarded_most() and not job.settings.rl.is_set("best_checkpoint"):
        logger.warning(
            "%s: most of the training is discarded. The weights of step %s of %s won on net "
            "return, with %d trades where the final ones make %d. To keep what the reward "
            'teaches, set freqai.rl_config.best_checkpoint to "reward" or "final".',
            *(job.name, f"{history.best.steps:,}", f"{history.steps:,}"),
            *(history.best.score.n_trades, history.evaluations[-1].score.n_trades),
        )
