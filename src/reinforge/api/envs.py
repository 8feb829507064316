"""The simulator as a Gymnasium environment and as an SB3 VecEnv, for a learner of your own."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from reinforge.api.arguments import Experiment
from reinforge.api.training import latest_request
from reinforge.data.dataset import Dataset
from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.book_envs import BookEnv, BookVecEnv
from reinforge.envs.single import TradingEnv
from reinforge.envs.spec import EnvSpec
from reinforge.errors import SettingsError
from reinforge.learners.book_plan import with_plan
from reinforge.models.training_data import prepare
from reinforge.rewards.custom import RewardFunction


def make_env(
    data: Dataset,
    freqai_config: Mapping[str, Any] | None = None,
    *,
    validation: bool = False,
    reward: RewardFunction | None = None,
    reward_columns: Mapping[str, str] | None = None,
) -> gymnasium.Env:
    """Return a Gymnasium environment on the rows that `train` would train on, scaled alike.

    With `validation`, it plays the validation split instead, in one episode for each pair. It has
    sb3-contrib's `action_masks`. Several pairs are always pooled.

    With `rl_config.portfolio` it is the whole book, and an action is a weight for each pair.
    """
    experiment = Experiment.of(data, freqai_config, reward, reward_columns, user_learner=True)
    spec = _spec(experiment, validation)
    return BookEnv(spec) if spec.book else TradingEnv(spec)


def make_vec_env(
    data: Dataset,
    freqai_config: Mapping[str, Any] | None = None,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    validation: bool = False,
    reward: RewardFunction | None = None,
    reward_columns: Mapping[str, str] | None = None,
) -> VecEnv:
    """As `make_env`, for `n_envs` environments that step as one batch, in a VecMonitor.

    Environment i has the seed `seed + i`. By default `seed` is the config's.
    """
    if not (isinstance(n_envs, int) and n_envs >= 1):
        raise SettingsError(f"n_envs is {n_envs!r}. Give a whole number from 1.")
    experiment = Experiment.of(data, freqai_config, reward, reward_columns, user_learner=True)
    spec = _spec(experiment, validation)
    env = (BookVecEnv if spec.book else BatchedVecEnv)(spec, n_envs)
    env.seed(spec.settings.algo.seed if seed is None else seed)
    return VecMonitor(env)


def _spec(experiment: Experiment, validation: bool) -> EnvSpec:
    settings = experiment.settings
    if len(experiment.pairs) > 1 and not settings.rl.pooled:
        rl = settings.rl.model_copy(update={"pool_pairs": True})
        experiment = experiment._replace(settings=settings.model_copy(update={"rl_config": rl}))
    ((name, pairs),) = experiment.groups().items()
    data = prepare(
        latest_request(experiment, name, pairs), experiment.settings, experiment.user_code
    )
    job = with_plan(data.job(experiment.settings, experiment.user_code), always=True)
    if not (spec := job.validation_spec() if validation else job.train_spec()):
        raise SettingsError("There is no validation split. Raise data_split_parameters.test_size.")
    return spec
