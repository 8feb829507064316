"""Refusing a training that cannot fit in memory, before it takes any."""

from pathlib import Path

import psutil

from reinforge.agents.budget import Budget
from reinforge.agents.fast.mlp import layer_offsets
from reinforge.errors import SettingsError
from reinforge.settings.off_policy import OffPolicySettings
from reinforge.settings.population import PopulationSettings
from reinforge.settings.root import Settings

_FLOAT = 4
_WORKER_PROCESS = 300e6
_STEP_RECORD = 300
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def refuse_what_cannot_fit(
    settings: Settings, observation_size: int, budget: Budget, batched: bool
) -> None:
    needs = estimate(settings, observation_size, budget, batched)
    if sum(needs.values()) > (installed := _installed()):
        largest = max(needs, key=needs.__getitem__)
        raise SettingsError(
            f"Training needs about {sum(needs.values()) / 1e9:,.1f} GB of memory, and there are "
            f"{installed / 1e9:,.1f}. An observation has {observation_size:,} numbers, and the "
            f"largest part is {largest}. Lower that, conv_width or frame_stacking."
        )


def estimate(
    settings: Settings, observation_size: int, budget: Budget, batched: bool
) -> dict[str, float]:
    """Bytes, by the settings that decide them."""
    rl, algo, layers = settings.rl, settings.algo, settings.layers
    observation = _FLOAT * observation_size
    n_inputs = observation_size if rl.network == "mlp" else rl.encoder_size
    weights = sum(int(layer_offsets([n_inputs, *net, 5])[-1]) for net in (layers.pi, layers.vf))
    copies = 2 * budget.n_envs if isinstance(algo, PopulationSettings) else 8
    activations = 3 * _FLOAT * sum((*layers.pi, *layers.vf))
    needs: dict[str, float] = {
        "the networks (net_arch)": _FLOAT * weights * copies,
        "a batch (batch_size, n_envs)": max(budget.batch_size, budget.n_envs)
        * (2 * observation + activations),
    }
    if isinstance(algo, OffPolicySettings):
        needs["the replay buffer (buffer_size)"] = 2 * algo.buffer_size * observation
    elif not isinstance(algo, PopulationSettings):
        # The compiled rollout stores row numbers.
        is_compiled = rl.model_type in ("PPO", "MaskablePPO") and rl.network == "mlp"
        stored = 0 if batched and is_compiled and not rl.sized else 2 * observation
        rollout = budget.n_envs * budget.n_steps
        needs["a rollout (n_steps, n_envs)"] = rollout * (stored + _STEP_RECORD)
    if rl.vec_env == "subproc" or (rl.vec_env == "auto" and rl.multiprocessing and not batched):
        needs["the worker processes (n_envs)"] = budget.n_envs * _WORKER_PROCESS
    search = settings.search
    jobs = min(search.n_jobs or 1, search.n_trials)
    if search.enabled and jobs > 1 and not search.dask_scheduler:
        needs = {f"{part}, times n_jobs": jobs * size for part, size in needs.items()}
        needs["the search's processes (n_jobs)"] = jobs * _WORKER_PROCESS
    return needs


def _installed() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total
