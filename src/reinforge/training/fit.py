"""The training loop that every learner runs under."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from stable_baselines3.common.callbacks import BaseCallback

from reinforge.envs.factory import open_environments
from reinforge.envs.workers import EnvWorkers
from reinforge.learners.book_plan import with_plan
from reinforge.learners.closed_form import ClosedFormLearner
from reinforge.learners.forecasting import with_forecast
from reinforge.learners.job import Job
from reinforge.learners.protocol import LearnerSetup
from reinforge.learners.registry import learner_of
from reinforge.learners.sb3.devices import train_on
from reinforge.parallel.stopping import Stop
from reinforge.parallel.threads import threads
from reinforge.policy.agent import Agent
from reinforge.training.callbacks import Training, TrainingCallback
from reinforge.training.checkpoints import CheckpointCallback
from reinforge.training.evaluation import MaskableEvalCallback
from reinforge.training.planning import TrainingSetup, plan_training
from reinforge.training.progress import ExpectedTimeCallback
from reinforge.training.result import FitResult, TrainingHistory
from reinforge.training.tensorboard import LoggingCallback, make_logger

logger = logging.getLogger(__name__)


def fit(
    job: Job,
    sb3_callbacks: Sequence[BaseCallback] = (),
    *,
    callbacks: Sequence[TrainingCallback] = (),
    eval_callback: MaskableEvalCallback | None = None,
    stop: Stop | None = None,
    env_workers: EnvWorkers | None = None,
) -> FitResult:
    """Train one agent, and return the weights that did best on the validation split."""
    started, stop = time.perf_counter(), stop or Stop()
    job = with_plan(with_forecast(job))
    plan = plan_training(job, sb3_callbacks)
    if plan.simulation.notice:
        logger.info("Training %s: %s.", job.name, plan.simulation.notice)

    evaluation = eval_callback or MaskableEvalCallback()
    every = [
        *([CheckpointCallback(job.checkpoint_folder, evaluation)] if job.checkpoint_folder else []),
        *([evaluation] if job.validation else []),
        LoggingCallback(),
        ExpectedTimeCallback(),
        *callbacks,
    ]
    train = partial(_train, plan, sb3_callbacks, every, evaluation, stop, env_workers)
    agent, steps = train_on(plan.simulation.device, job.settings, train)

    # The stored settings are the user's, whichever simulator was chosen.
    agent = replace(agent, settings=job.settings.model_dump(mode="json", exclude_unset=True))
    if job.forecast:
        agent = replace(agent, forecast=job.forecast.model)
    history = TrainingHistory(
        steps,
        time.perf_counter() - started,
        tuple(evaluation.history),
        evaluation.best,
        evaluation.stopped_early,
    )
    return FitResult(agent, history)


def _train(
    plan: TrainingSetup,
    sb3_callbacks: Sequence[BaseCallback],
    callbacks: Sequence[TrainingCallback],
    evaluation: MaskableEvalCallback,
    stop: Stop,
    env_workers: EnvWorkers | None,
) -> tuple[Agent, int]:
    """Return the agent and the steps taken. The learner, and its memory, end with this call."""
    job, budget, simulation = plan
    train = job.train_spec()
    if issubclass(learner_of(job), ClosedFormLearner):  # it takes no step, so no rows are joined
        train = replace(train, markets=train.markets[:1])
    specs = train, job.validation_spec()
    with ExitStack() as opened:
        opened.enter_context(threads(job.settings.rl.cpu_count))
        envs = opened.enter_context(
            open_environments(*specs, budget.n_envs, job.seed, env_workers, simulation.device)
        )
        metrics = opened.enter_context(closing(make_logger(job)))
        setup = LearnerSetup(job, budget, envs.train, metrics, sb3_callbacks, stop)
        learner = opened.enter_context(closing(learner_of(job)(setup)))
        _loop(Training(job, budget, learner, envs.evaluation, metrics), callbacks, stop)

    agent = evaluation.best_agent or learner.agent()
    if job.settings.continues_training:
        agent = replace(agent, experience=learner.experience())
    return agent, learner.steps


def _loop(training: Training, callbacks: Sequence[TrainingCallback], stop: Stop) -> None:
    learner = training.learner
    for callback in callbacks:
        callback.on_training_start(training)
    while learner.steps < training.budget.total_steps:
        stop.check()
        if not (
            all(callback.before_update(training) for callback in callbacks) and learner.update()
        ):
            break
    for callback in callbacks:
        callback.on_training_end(training)
    learner.finish()
