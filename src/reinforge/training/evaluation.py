"""Scoring the agent on the validation split while it trains, and keeping its best weights."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.spec import EnvSpec
from reinforge.envs.user_env import UserEnv
from reinforge.execution.advantage import Advantages
from reinforge.learners.job import Job
from reinforge.learners.metrics import Returns
from reinforge.learners.warmup import warmup_steps
from reinforge.policy.agent import Agent
from reinforge.policy.book_networks import BookActor
from reinforge.policy.runners import Trajectory, UserEnvRunner, make_runner, rollout
from reinforge.sim.market import Market
from reinforge.training.books import book_episode, book_returns
from reinforge.training.callbacks import Training, TrainingCallback
from reinforge.training.picture import plot_trajectory
from reinforge.training.result import Evaluation


class MaskableEvalCallback(TrainingCallback):
    """Plays each evaluation environment once, with action masks, and keeps the best agent.

    It runs between an update and the next rollout, so it never scores an untrained network, and
    it always scores the final one. The simulator keeps the account, whatever the reward. Unlike
    sb3-contrib's class of this name it is no SB3 callback, so that it serves every `Learner`.
    """

    def __init__(self) -> None:
        self.history: list[Evaluation] = []
        self.best: Evaluation | None = None
        self.best_agent: Agent | None = None
        self.stopped_early = False
        self._without_improvement = 0
        self._evaluated_updates = 0

    def before_update(self, training: Training) -> bool:
        learner, interval = training.learner, training.budget.evaluation_interval
        last_steps = self.history[-1].steps if self.history else 0
        is_due = learner.steps // interval > last_steps // interval
        # Weights that have not met the real costs trade on noise, and could win by luck.
        is_due &= learner.steps > warmup_steps(training.job, training.budget)
        if is_due and learner.n_updates > self._evaluated_updates:
            self._evaluate(training)
            self.after_evaluation(training)
            patience = training.job.settings.rl.max_no_improvement_evals
            self.stopped_early = 0 < patience <= self._without_improvement
        return not self.stopped_early

    def after_evaluation(self, training: Training) -> None:
        """Called after each evaluation but the final one."""

    def on_training_end(self, training: Training) -> None:
        if training.learner.n_updates > self._evaluated_updates:
            self._evaluate(training)

    def state_dict(self) -> dict[str, Any]:
        weights = self.best_agent.weights if self.best_agent else {}
        return {
            "history": [result.model_dump() for result in self.history],
            "best_weights": {name: torch.tensor(values) for name, values in weights.items()},
            "counters": [self._without_improvement, self._evaluated_updates],
        }

    def load_state_dict(self, saved: Mapping[str, Any], training: Training) -> None:
        self.history = [Evaluation(**result) for result in saved["history"]]
        self._without_improvement, self._evaluated_updates = saved["counters"]
        if self.history:
            self.best = max(reversed(self.history), key=lambda each: _rank(each, training.job))
            weights = {name: tensor.numpy() for name, tensor in saved["best_weights"].items()}
            self.best_agent = training.learner.agent().with_weights(weights)

    def _evaluate(self, training: Training) -> None:
        job, rl, agent = training.job, training.job.settings.rl, training.learner.agent()
        returns, reward, steps = _validate(agent, training)
        result = Evaluation(
            steps=training.learner.steps,
            score=returns.metrics(),
            value=returns.value(job.objective, job.validation[0].rules.candle_minutes),
            reward=reward if rl.best_checkpoint == "reward" else None,
        )
        gain = _rank(result, job) - (_rank(self.best, job) if self.best else -np.inf)
        self.history.append(result)
        self._evaluated_updates = training.learner.n_updates
        training.logger.record("eval/net_return", result.score.net_return)
        training.logger.record("eval/trades", result.score.n_trades)

        if gain >= 0:  # a tie goes to the weights that have learned longer
            self.best, self.best_agent = result, agent
        if gain > 0:
            self._without_improvement = 0
        elif len(self.history) > rl.min_evals:
            self._without_improvement += 1
        if gain > 0 and rl.plot_new_best and job.tensorboard_folder and steps:
            picture = plot_trajectory(steps[0][-rl.plot_window :])
            training.logger.record("eval/new_best", picture, exclude="stdout")


def evaluate(agent: Agent, job: Job, markets: Sequence[Market]) -> Iterator[Trajectory]:
    """Play each of `markets` once, through the job's `MyRLEnv` if it has one."""
    return (
        rollout(
            agent,
            market,
            job.settings.rl.inference_masking,
            UserEnv(job.user_env, market, job.settings, one_pass=True, layout=agent.layout)
            if job.user_env
            else None,
        )
        for market in markets
    )


def _validate(agent: Agent, training: Training) -> tuple[Returns, float, Sequence[np.ndarray]]:
    """Return the returns, the reward, and the first pair's steps if they are those of one pass."""
    job = training.job
    if job.settings.rl.executes:
        advantages = Advantages.measure(agent, job, job.validation)
        return advantages, advantages.reward, ()
    if agent.holds_a_book:
        if isinstance(agent.policy, BookActor) and agent.weights:
            return *book_episode(agent.policy, training.eval_envs[0]), ()
        returns = training.learner.held_out() or book_returns(agent, job)
        return returns, returns.net_return, ()
    specs = cast(EnvSpec, job.validation_spec()).by_pair()
    first: list[np.ndarray] = []
    rewards: list[float] = []

    def played(env: VecEnv, spec: EnvSpec) -> np.ndarray:
        steps, reward = _episode(agent, env, spec)
        rewards.append(reward)
        if not first:
            first.append(steps)
        return steps

    return Returns.of(map(played, training.eval_envs, specs), job.validation), sum(rewards), first


def _rank(result: Evaluation, job: Job) -> float:
    ranks = {"net_return": result.value, "reward": result.reward or 0.0, "final": result.steps}
    return ranks[job.settings.rl.best_checkpoint]


def _episode(agent: Agent, env: VecEnv, spec: EnvSpec) -> tuple[np.ndarray, float]:
    """Return the steps of one pass, and their total reward if that chooses the checkpoint."""
    rl, inner = spec.settings.rl, cast(Any, env.unwrapped)
    if spec.user_env:
        runner = UserEnvRunner(agent, spec.simulator(1), inner.envs[0], rl.inference_masking)
        return runner.rollout().steps, runner.total_reward
    env.reset()
    simulator = (inner if isinstance(inner, BatchedVecEnv) else inner.envs[0]).simulator
    steps = make_runner(agent, simulator, rl.inference_masking).rollout().steps
    if rl.best_checkpoint != "reward":
        return steps, 0.0
    return steps, float(spec.reward(1)(steps[:, None].copy()).sum())
