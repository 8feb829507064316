"""The training loop that every learner runs under."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from stable_baselines3.common.callbacks import BaseCallback

from reinforge.envs.factory import open_environments
from reinforge.envs.workers import EnvWorkers
from reinforge.learners.forecasting import with_forecast
from reinforge.learners.job import Job
from reinforge.learners.protocol import LearnerSetup
from reinforge.learners.registry import budget_of, learner_of
from reinforge.learners.sb3.callbacks import needs_every_step
from reinforge.parallel.stopping import Stop
from reinforge.parallel.threads import threads
from reinforge.training.callbacks import Training, TrainingCallback
from reinforge.training.checkpoints import CheckpointCallback
from reinforge.training.evaluation import MaskableEvalCallback
from reinforge.training.memory import check_memory
from reinforge.training.progress import ExpectedTimeCallback
from reinforge.training.result import FitResult, TrainingHistory
from reinforge.training.tensorboard import LoggingCallback, make_logger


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
    job = with_forecast(job)
    budget, spec = budget_of(job), job.train_spec()
    compiled = spec.is_batched and not any(map(needs_every_step, sb3_callbacks))
    check_memory(job.settings, job.layout.size, budget, spec.is_batched, compiled)

    evaluation = eval_callback or MaskableEvalCallback()
    every = [
        *([CheckpointCallback(job.checkpoint_folder, evaluation)] if job.checkpoint_folder else []),
        *([evaluation] if job.validation else []),
        LoggingCallback(),
        ExpectedTimeCallback(),
        *callbacks,
    ]
    with ExitStack() as opened:
        opened.enter_context(threads(job.settings.rl.cpu_count))
        envs = opened.enter_context(
            open_environments(spec, job.validation_spec(), budget.n_envs, job.seed, env_workers)
        )
        metrics = opened.enter_context(closing(make_logger(job)))
        setup = LearnerSetup(job, budget, envs.train, metrics, sb3_callbacks, stop)
        learner = opened.enter_context(closing(learner_of(job)(setup)))
        _loop(Training(job, budget, learner, envs.evaluation, metrics), every, stop)

    agent = evaluation.best_agent or learner.agent()
    if job.forecast:
        agent = replace(agent, forecast=job.forecast.model)
    if job.settings.continues_training:
        agent = replace(agent, experience=learner.experience())
    history = TrainingHistory(
        learner.steps,
        time.perf_counter() - started,
        tuple(evaluation.history),
        evaluation.best,
        evaluation.stopped_early,
    )
    return FitResult(agent, history)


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
