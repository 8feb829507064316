"""Refusing a training that cannot fit in memory, before it takes any."""

from collections.abc import Sequence
from pathlib import Path

import psutil
import torch

from reinforge.envs.tensor.market import ROW_BYTES
from reinforge.errors import SettingsError
from reinforge.learners.budget import Budget
from reinforge.learners.registry import learner_for
from reinforge.settings.root import Settings
from reinforge.sim.market import Market

_WORKER_PROCESS = 300e6
_CUDA_CONTEXT = 500e6  # of each process, on the device
_TENSOR_ENVIRONMENT = 2000  # its state, and a step's intermediate results
_FORECAST_ROW = 32  # that reward's four columns
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(
    settings: Settings,
    observation_size: int,
    budget: Budget,
    batched: bool,
    compiled: bool,
    device: torch.device,
    markets: Sequence[Market] = (),
) -> None:
    """`device` is the learner's. The `markets` are those to train on, if they are known yet."""
    needs = estimate(settings, observation_size, budget, batched, compiled, markets)
    jobs, processes = _jobs(settings)
    if jobs > 1:
        needs = {f"{part}, times n_jobs": jobs * size for part, size in needs.items()}
    workers = {f"{processes} (n_jobs)": jobs * _WORKER_PROCESS} if jobs > 1 else {}
    if settings.rl.vec_env == "tensor" and device.type == "cuda":
        whole = torch.cuda.get_device_properties(device).total_memory
        allowed = jobs * (settings.algo.gpu_memory_fraction or 1) * whole  # each process its share
        limit = min(allowed, whole - jobs * _CUDA_CONTEXT)
        where = f" on {device}" + " (gpu_memory_fraction)" * (limit == allowed)
        _refuse_beyond(max(limit, 0), needs, observation_size, where)
        needs = {}
    _refuse_beyond(_installed(), needs | workers, observation_size)


def estimate(
    settings: Settings,
    observation_size: int,
    budget: Budget,
    batched: bool,
    compiled: bool,
    markets: Sequence[Market] = (),
) -> dict[str, float]:
    """Return the bytes of each part of one training, named with the settings that decide it."""
    rl = settings.rl
    needs = learner_for(settings).memory(settings, observation_size, budget, compiled)
    if rl.vec_env == "subproc" or (rl.vec_env == "auto" and rl.multiprocessing and not batched):
        needs["the worker processes (n_envs)"] = budget.n_envs * _WORKER_PROCESS
    if rl.vec_env == "tensor":
        needs["the environments (n_envs)"] = budget.n_envs * _TENSOR_ENVIRONMENT
        needs["the market (train_period_days, pool_pairs, the features)"] = sum(
            market.features.nbytes + len(market.candles) * (ROW_BYTES + _FORECAST_ROW)
            for market in markets
        )
    return needs


def _jobs(settings: Settings) -> tuple[int, str]:
    """Return how many trainings run at a time on this machine, and the name of their processes."""
    search = settings.search
    if search.dask_scheduler:
        return 1, ""
    if search.enabled and (trials := min(search.n_jobs or 1, search.n_trials)) > 1:
        return trials, "the search's processes"
    return settings.rl.n_jobs, "the trainings' processes"


def _refuse_beyond(
    limit: float, needs: dict[str, float], observation_size: int, where: str = ""
) -> None:
    if sum(needs.values()) > limit:
        largest = max(needs, key=needs.__getitem__)
        raise SettingsError(
            f"Training needs about {sum(needs.values()) / 1e9:,.1f} GB of memory{where}, and there "
            f"are {limit / 1e9:,.1f}. An observation has {observation_size:,} numbers, and the "
            f"largest part is {largest}. Lower that, conv_width or frame_stacking."
        )


def _installed() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total
