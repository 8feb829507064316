"""Refusing at start-up a search that could not run."""

from importlib.util import find_spec

from reinforge.envs.tensor.rewards import TENSOR_REWARDS
from reinforge.errors import SettingsError
from reinforge.search.space import SearchSpace
from reinforge.search.storage import database_url
from reinforge.settings.root import Settings


def check_searchable(settings: Settings, user_env: bool = False) -> None:
    search, rl = settings.search, settings.rl
    if not search.enabled:
        return
    space = SearchSpace.of(settings)
    rewards = getattr(space.distributions.get("reward"), "choices", [space.settings.reward])
    if rl.vec_env == "tensor" and (lacking := sorted(set(rewards) - TENSOR_REWARDS.keys())):
        raise SettingsError(
            f'The search would try the reward "{lacking[0]}", which the tensor simulator cannot '
            'run. Take it out, or set freqai.rl_config.vec_env to "auto".'
        )
    if search.storage == "database":
        database_url(search)
    if not search.dask_scheduler:
        return
    key = "freqai.rl_config_optuna.dask_scheduler"
    if not find_spec("distributed"):
        raise SettingsError(f"{key} needs Dask. Install reinforge[cluster].")
    if search.storage != "database":
        raise SettingsError(
            f'{key} needs a study that its workers reach. Set storage to "database".'
        )
    if rl.vec_env == "subproc" or (rl.vec_env == "auto" and user_env and rl.multiprocessing):
        raise SettingsError(
            f"{key} is set, and Dask's workers may start no processes of their own. "
            'Set freqai.rl_config.vec_env to "dummy".'
        )
