import hashlib
from contextlib import closing, nullcontext

import optuna

from reinforge.parallel.executor import Workers
from reinforge.parallel.stopping import Stop
from reinforge.search.run import StudyLocation, search_or_reuse
from reinforge.search.storage import StorageAddress
from reinforge.settings.search import SearchSettings
from tests.support.markets import job_of

# Fixes what makes a trial slow.
QUICK = {"net_arch": [16], "n_epochs": 2, "batch_size": 256}
# Narrow enough that most samples learn on a small budget.
LEARNING = QUICK | {
    "learning_rate": {"low": 0.004, "high": 0.01},
    "gamma": 0.9,
    "rollout_steps": 256,
    "target_kl": None,
}
POOR = {"learning_rate": 1e-7}  # a first trial that others can beat


def search_job(search=None, rl=None, ppo=None, **fields):
    """Its studies are in a journal file, since SQLite would take as long as the trials."""
    search = {"enabled": True, "n_trials": 5, "search_space": QUICK, "storage": "file"} | (
        search or {}
    )
    rl = {"train_cycles": 8, "n_eval_steps": 1000, **(rl or {})}
    return job_of(rl, ppo, freqai={"rl_config_optuna": search}, **fields)


def searched(folder, job, window=1, recipe="a", stop=None):
    name = f"window {window} {hashlib.md5(f'{recipe}{window}'.encode()).hexdigest()[:8]}"
    with closing(Workers(job.settings.search.n_jobs, None)) as workers:
        return search_or_reuse(
            job, StudyLocation(folder, window, recipe, name), workers, stop or Stop(), nullcontext
        )


def stored_trials(folder, search):
    """Of each study, by its name. `search` is the settings, or their section of a config."""
    search = SearchSettings.model_validate(search)
    with StorageAddress.of(search, folder).opened() as storage:
        return {
            name: optuna.load_study(study_name=name, storage=storage).trials
            for name in optuna.get_all_study_names(storage)
        }
