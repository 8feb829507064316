"""Refusing at start-up a search that could not run."""

from importlib.util import find_spec

from reinforge.errors import SettingsError
from reinforge.search.space import SearchSpace
from reinforge.search.storage import database_url
from reinforge.settings.root import Settings


def check_searchable(settings: Settings, user_env: bool = False) -> None:
    search, rl = settings.search, settings.rl
    if not search.enabled:
        return
    SearchSpace.of(settings)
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
