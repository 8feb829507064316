"""What freqtrade's RL base class gives a `fit` that trains an SB3 learner of its own."""

import copy
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from enum import Enum
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.tensorboard.TensorboardCallback import TensorboardCallback
from gymnasium import spaces
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import set_random_seed

from reinforge.envs.factory import EVALUATION_SEED_OFFSET, make_env
from reinforge.errors import SettingsError
from reinforge.io.pickling import pack
from reinforge.learners.job import Job
from reinforge.models.trainer import Trainer
from reinforge.models.training_data import TrainingData
from reinforge.policy.agent import Agent
from reinforge.policy.pickled import PickledPolicy
from reinforge.search.run import SearchResult
from reinforge.sim.observations import ObservationSpec

logger = logging.getLogger(__name__)


class StockEnvironments(NamedTuple):
    train_env: gymnasium.Env
    eval_env: gymnasium.Env
    eval_callback: MaskableEvalCallback


class _EvalCallback(MaskableEvalCallback):
    """sb3-contrib's, with masks only for a model that takes them."""

    def _init_callback(self) -> None:
        self.use_masking = "action_masks" in signature(self.model.predict).parameters
        super()._init_callback()


def fit_with_stock_attributes(
    host: Any, dk: FreqaiDataKitchen, trainer: Trainer, data: TrainingData, actions: type[Enum]
) -> Agent:
    """Call a subclass's `fit`, with what freqtrade's base class would have set up for it."""
    started, (job, held_back) = time.perf_counter(), trainer.job_for(data)
    learners = host.dd.model_dictionary  # where freqtrade's documented `fit` looks for the last
    if data.start_from is None:
        learners.pop(dk.pair, None)
    had_learner = dk.pair in learners
    with _stock_environments(job, dk.data_path) as envs:
        host.train_env, host.eval_env, host.eval_callback = envs
        host.tensorboard_callback = TensorboardCallback(actions=actions)
        host.df_raw = dk.data_dictionary["raw_train_features"]
        try:
            fitted = host.fit(dk.data_dictionary, dk)
        finally:
            host.train_env = host.eval_env = host.eval_callback = None
        if isinstance(fitted, Agent):
            return fitted
        agent = _as_agent(fitted, job, envs.train_env)
    if data.start_from and not had_learner:
        logger.warning(
            "%s: continual learning started cold, because only the policy of your own learner is "
            "stored, and the learner itself lasts as long as freqtrade runs.",
            dk.pair,
        )
    if job.settings.continual_learning:
        learners[dk.pair] = fitted
    logger.info("Trained %s with your own fit.", job.name)
    return trainer.conclude(agent, data.request, SearchResult(job), held_back, [], started)


@contextmanager
def _stock_environments(job: Job, folder: Path) -> Iterator[StockEnvironments]:
    """Yield single seeded environments, and a callback that saves the best model in `folder`."""
    _tidy(folder)  # after an earlier training that was killed
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as opened:
        opened.callback(_tidy, folder)
        train = replace(job.train_spec(), layout=_layout(job))
        train_env = opened.enter_context(closing(make_env(train)))
        spec = replace(job.validation_spec() or train, layout=train.layout)
        eval_env: gymnasium.Env = opened.enter_context(
            closing(Monitor(make_env(spec, one_pass=True)))
        )
        train_env.reset(seed=job.seed)
        eval_env.reset(seed=job.seed + EVALUATION_SEED_OFFSET)
        callback = _EvalCallback(
            eval_env,
            n_eval_episodes=len(spec.markets),
            eval_freq=job.n_rows,
            best_model_save_path=str(folder),
            verbose=0,
        )
        set_random_seed(job.seed)
        yield StockEnvironments(train_env, eval_env, callback)


def _layout(job: Job) -> ObservationSpec:
    """The user's code may keep its learner and ask it directly, so a `MyRLEnv` stays as written."""
    return job.layout._replace(scales_age=False)


def _tidy(folder: Path) -> None:
    (folder / "best_model.zip").unlink(missing_ok=True)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _as_agent(model: Any, job: Job, env: gymnasium.Env) -> Agent:
    """Return an agent that acts through the SB3 model that a user's `fit` returned."""
    if not isinstance(model, BaseAlgorithm):
        returned = "nothing" if model is None else f"a {type(model).__name__}"
        raise SettingsError(
            f"Your fit returned {returned}. Return the trained SB3 model, or what super().fit does."
        )
    if model.get_vec_normalize_env() or (model.observation_space.shape, model.action_space) != (
        env.observation_space.shape,
        env.action_space,
    ):
        raise SettingsError(
            "Your fit trained on other observations or actions than self.train_env gives, so its "
            "model could not be shown the same in trading. Remove wrappers such as VecNormalize "
            "and VecFrameStack, and use freqai.rl_config.frame_stacking or a MyRLEnv instead."
        )
    if job.settings.rl.executes:
        raise SettingsError(
            'Only Reinforge\'s PPO works orders. With the action_space "execution", let your fit '
            "return what super().fit does."
        )
    policy = copy.copy(model.policy.cpu())
    policy.optimizer = None  # type: ignore[assignment]
    pickled = np.frombuffer(pack(policy), dtype=np.uint8)
    is_recurrent = hasattr(policy, "lstm_actor")
    return Agent(
        algorithm=type(model).__name__,
        layout=_layout(job),
        policy=PickledPolicy(pickled, spaces.flatdim(env.action_space), is_recurrent),
        settings=job.settings.model_dump(mode="json", exclude_unset=True),
        for_user_env=job.user_env is not None,
    )
