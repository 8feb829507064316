"""From a window's job to the agent that will trade it, and its record."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from freqtrade.loggers import error_console
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.agents.agent import Agent
from reinforge.files import pair_slug
from reinforge.freqai.fingerprint import digest, job_digest
from reinforge.freqai.recipe import Recipe
from reinforge.freqai.recording import describe_training
from reinforge.records.training import record_path
from reinforge.search.run import Choice, Place, choose
from reinforge.search.workers import Workers
from reinforge.settings.root import Settings
from reinforge.training.appraisal import play_market
from reinforge.training.fit import fit
from reinforge.training.job import Job
from reinforge.training.outcome import Outcome, load_outcome, save_outcome
from reinforge.training.progress import ProgressCallback, progress_bar
from reinforge.training.score import Score
from reinforge.training.seeds import derive_seed
from reinforge.training.stopping import Stop
from reinforge.training.threads import threads

logger = logging.getLogger(__name__)

Callbacks = Callable[[], Sequence[BaseCallback]]


class Trainer:
    def __init__(self, settings: Settings, root: Path, stop: Stop) -> None:
        """`root` is the identifier's folder."""
        self._root, self._stop = root, stop
        self._bar = partial(progress_bar, error_console, settings.rl.progress_bar)
        self.workers = Workers(settings.search)

    def train(
        self, job: Job, pair: str, window: int, recipe: Recipe, callbacks: Callbacks
    ) -> Agent:
        started = time.perf_counter()
        job, held_back = job.holding_back() if job.settings.rl.require_edge else (job, None)
        data = job_digest(job)
        choice = Choice(job)
        if job.settings.search.enabled:
            place = self._place(job, pair, window, recipe.study_digest(), data)
            choice = choose(job, place, self.workers, self._stop, self._bar)

        inherited = choice.job.start_from and choice.job.start_from.weights
        key = digest(recipe, data, choice.job.settings.model_dump(), inherited)
        progress = self._root / "checkpoints" / pair_slug(pair) / key[:16]
        outcomes = [choice.outcome] if choice.outcome else []
        for member in range(len(outcomes), job.settings.rl.ensemble):
            outcomes.append(self._member(choice.job, member, progress, callbacks()))
        agent = replace(outcomes[0].agent, peers=[other.agent.weights for other in outcomes[1:]])
        logger.info("Trained %s: %s", job.name, outcomes[0].course.summary())

        with threads(1):
            proof = held_back and Score.of(play_market(agent, job, held_back).steps).figures()
            if proof and proof.net_return <= 0:
                agent = replace(agent, stands_aside=True)
                logger.info(
                    "%s stands aside until its next training: on %d held-back candles it made "
                    "%+.2f%% in %d trades, which does not beat staying flat (require_edge).",
                    *(pair, proof.candles, 100 * proof.net_return, proof.n_trades),
                )
            courses = [outcome.course for outcome in outcomes]
            facts = {"pair": pair, "window": window, "courses": courses, "held_back": proof}
            record = describe_training(agent, choice, held_back, started, **facts)
        record.save(record_path(self._root, pair, window))
        if progress.exists():
            shutil.rmtree(progress)
        return agent

    def _member(
        self, job: Job, member: int, progress: Path, callbacks: Sequence[BaseCallback]
    ) -> Outcome:
        finished = progress / f"member{member}.zip"
        if outcome := load_outcome(finished):
            return outcome
        earlier = job.start_from.members() if job.start_from else []
        job = replace(
            job,
            seed=derive_seed(job.seed, member) if member else job.seed,
            start_from=earlier[member % len(earlier)] if earlier else None,
            tensorboard_folder=None if member else job.tensorboard_folder,
            checkpoint_folder=progress / f"member{member}",
        )
        with self._bar() as bar:
            drawing = [ProgressCallback(bar, job.name)] if bar else []
            outcome = fit(job, [self._stop.callback(), *drawing, *callbacks])
        if member + 1 < job.settings.rl.ensemble:
            save_outcome(outcome, finished)
        return outcome

    def _place(self, job: Job, pair: str, window: int, recipe: str, data: str) -> Place:
        name = f"{job.name} {digest(recipe, data)[:12]}"
        if job.settings.search.storage == "database":  # which several identifiers may share
            name = f"{self._root.name} {name}"
        return Place(self._root / "search" / pair_slug(pair), window, recipe, name)
