"""The one place that builds, seeds, wraps and closes environments."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

import gymnasium
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.book_envs import BookEnv, PairwiseVecEnv
from reinforge.envs.single import TradingEnv
from reinforge.envs.spec import EnvSpec
from reinforge.envs.tensor.vec_env import TensorVecEnv
from reinforge.envs.user_env import PooledUserEnv, UserEnv
from reinforge.envs.workers import EnvMaker, EnvWorkers
from reinforge.errors import SettingsError

EVALUATION_SEED_OFFSET = 10_000


@dataclass(frozen=True)
class Environments:
    train: VecEnv
    evaluation: list[VecEnv]  # one for each pair, or for the book; none without a validation split


@contextmanager
def open_environments(
    train: EnvSpec,
    evaluation: EnvSpec | None,
    n_envs: int,
    seed: int,
    workers: EnvWorkers | None = None,
    device: torch.device | str = "cpu",
) -> Iterator[Environments]:
    """Yield the training VecEnv and the evaluation ones, each seeded and in a VecMonitor.

    Training environment i has the seed `seed + i`. Frames are stacked inside each environment.
    All are closed on the way out, whatever happened, but for the processes that `workers` keeps.
    `device` is the tensor simulator's, which only trains: the compiled one evaluates.
    """
    if train.settings.rl.check_envs:
        _check(train)
    with ExitStack() as opened:
        workers = workers or opened.enter_context(closing(EnvWorkers()))

        def keep(source: AbstractContextManager[VecEnv], first_seed: int) -> VecEnv:
            (env := opened.enter_context(source)).seed(first_seed)
            return VecMonitor(env)

        train_env = keep(_for_training(train, n_envs, workers, device), seed)
        evaluation_envs = [
            keep(closing(_for_evaluation(spec)), seed + EVALUATION_SEED_OFFSET)
            for spec in (evaluation.by_pair() if evaluation else ())
        ]
        yield Environments(train_env, evaluation_envs)


def make_env(spec: EnvSpec, start_share: float = 0.0, one_pass: bool = False) -> gymnasium.Env:
    """Build one Gymnasium environment: the simulator's, or the user's `MyRLEnv`."""
    if spec.book:
        return BookEnv(spec)
    if spec.user_env is None:
        return TradingEnv(spec, start_share)
    envs = [
        UserEnv(spec.user_env, market, spec.settings, one_pass, spec.layout)
        for market in spec.markets
    ]
    return envs[0] if len(envs) == 1 else PooledUserEnv(envs, int(start_share * len(envs)))


def _for_training(
    spec: EnvSpec, n_envs: int, workers: EnvWorkers, device: torch.device | str
) -> AbstractContextManager[VecEnv]:
    rl = spec.settings.rl
    if spec.book:
        return closing(PairwiseVecEnv(spec, max(n_envs // len(spec.markets), 1)))
    if rl.vec_env == "tensor":
        return closing(TensorVecEnv(spec, n_envs, device))
    if spec.is_batched:
        return closing(BatchedVecEnv(spec, n_envs))
    makers: list[EnvMaker] = [partial(make_env, spec, env / n_envs) for env in range(n_envs)]
    if rl.vec_env == "subproc" or (rl.vec_env == "auto" and rl.multiprocessing and n_envs > 1):
        return workers.hosting(makers)
    return closing(DummyVecEnv(makers))


def _for_evaluation(spec: EnvSpec) -> VecEnv:
    """One environment, which would gain nothing from a process of its own."""
    if spec.book:
        return PairwiseVecEnv(spec, 1)
    if spec.is_batched:
        return BatchedVecEnv(spec, 1)
    return DummyVecEnv([partial(make_env, spec, one_pass=True)])


def _check(spec: EnvSpec) -> None:
    with closing(make_env(spec)) as env:
        try:
            check_env(env, skip_render_check=True)
        except AssertionError as error:
            raise SettingsError(
                f"Gymnasium's checker refuses the environment: {error}. Correct it, or set "
                "freqai.rl_config.check_envs to false."
            ) from error
