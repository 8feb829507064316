"""Refusing a training that cannot fit in memory, before it takes any."""

from pathlib import Path

import psutil

from reinforge.errors import SettingsError
from reinforge.learners.budget import Budget
from reinforge.learners.registry import learner_for
from reinforge.settings.root import Settings

_WORKER_PROCESS = 300e6
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(
    settings: Settings, observation_size: int, budget: Budget, batched: bool, compiled: bool
) -> None:
    needs = estimate(settings, observation_size, budget, batched, compiled)
    if sum(needs.values()) > (installed := _installed()):
        largest = max(needs, key=needs.__getitem__)
        raise SettingsError(
            f"Training needs about {sum(needs.values()) / 1e9:,.1f} GB of memory, and there are "
            f"{installed / 1e9:,.1f}. An observation has {observation_size:,} numbers, and the "
            f"largest part is {largest}. Lower that, conv_width or frame_stacking."
        )


def estimate(
    settings: Settings, observation_size: int, budget: Budget, batched: bool, compiled: bool
) -> dict[str, float]:
    """Return the bytes of each part, named with the settings that decide it."""
    rl = settings.rl
    needs = learner_for(settings).memory(settings, observation_size, budget, compiled)
    if rl.vec_env == "subproc" or (rl.vec_env == "auto" and rl.multiprocessing and not batched):
        needs["the worker processes (n_envs)"] = budget.n_envs * _WORKER_PROCESS
    search = settings.search
    jobs = min(search.n_jobs or 1, search.n_trials)
    if search.enabled and jobs > 1 and not search.dask_scheduler:
        needs = {f"{part}, times n_jobs": jobs * size for part, size in needs.items()}
        needs["the search's processes (n_jobs)"] = jobs * _WORKER_PROCESS
    elif rl.n_jobs > 1 and not search.dask_scheduler:
        needs = {f"{part}, times n_jobs": rl.n_jobs * size for part, size in needs.items()}
        needs["the trainings' processes (n_jobs)"] = rl.n_jobs * _WORKER_PROCESS
    return needs


def _installed() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total
