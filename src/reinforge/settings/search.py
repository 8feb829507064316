"""`freqai.rl_config_optuna`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from reinforge.settings.fields import Count, NonNegative, Section, Whole, in_any_case

Objective = Literal["net_return", "sharpe", "sortino", "calmar"]
Sampler = Literal["tpe", "auto"]
Pruner = Literal["hyperband", "median", "none"]
Storage = Literal["sqlite", "file", "database"]


class SearchSettings(Section):
    enabled: bool = False
    """Search for the best settings at each training."""
    n_trials: Annotated[Count, Field(le=10**6)] = 100
    """Trials in each search."""
    n_startup_trials: Whole = 15
    """Trials that are drawn at random before the sampler uses the results."""
    timeout_hours: NonNegative = 0.0
    """Start no new trial after this long. 0 is no limit."""
    objective: Annotated[Objective, in_any_case(*get_args(Objective))] = "net_return"
    """What trials and their checkpoints are ranked by, on the validation split and after fees."""
    search_space: dict[str, Any] = Field(default_factory=dict)
    """For any parameter: a value, a list of choices, or `{"low", "high", "log", "step"}`."""
    sampler: Annotated[Sampler, in_any_case(*get_args(Sampler))] = "tpe"
    """`auto` takes a Gaussian process if every searched parameter is numeric, and else TPE."""
    pruner: Annotated[Pruner, in_any_case(*get_args(Pruner))] = "hyperband"
    """How hopeless trials are ended early."""
    seed: Whole = 42
    """With the pair, the window and the trial, the sampler's seed."""
    refit: bool = False
    """Train the winning settings again, on all rows, instead of deploying the winner."""

    retune_every: Count = 1
    """Search at every Nth training, and train with the last best settings in between."""
    continuous: bool = False
    """Begin each search afresh. Otherwise the last search's three best settings are tried first."""
    warm_start: bool = False
    """Try the previous best settings first, even with `continuous` or after a change of config."""
    purge_period: Whole = 0
    """At every Nth search, carry over only the single best settings. 0 is never."""

    storage: Annotated[Storage, in_any_case(*get_args(Storage))] = "sqlite"
    """`file` is Optuna's journal. `database` reads a URL from the environment."""
    storage_url_variable: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] = "REINFORGE_STORAGE_URL"
    """The name of the environment variable that holds that URL."""
    n_jobs: Annotated[Count, Field(le=256)] | None = None
    """Trials at a time, each in a process of its own. By default 1, or one for each Dask worker."""
    dask_scheduler: str | None = None
    """The address of a Dask scheduler, whose workers run trials, or `rl_config.n_jobs` jobs."""
