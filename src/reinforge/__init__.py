"""Reinforcement learning for freqtrade's FreqAI.

The names in `__all__` are the public interface. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reinforge.api.envs import make_env, make_vec_env
    from reinforge.api.model import Model
    from reinforge.api.runs import Run, list_runs, load_model, load_run
    from reinforge.api.training import train, walk_forward
    from reinforge.data.dataset import Dataset
    from reinforge.errors import ReinforgeError
    from reinforge.freqai.model import Reinforge
    from reinforge.freqai.strategy.base import ReinforgeStrategyBase
    from reinforge.offline.dataset import load_dataset
    from reinforge.sim.observations import Position

__all__ = [
    "Dataset",
    "Model",
    "Position",
    "Reinforge",
    "ReinforgeError",
    "ReinforgeStrategyBase",
    "Run",
    "list_runs",
    "load_dataset",
    "load_model",
    "load_run",
    "make_env",
    "make_vec_env",
    "train",
    "walk_forward",
]

_MODULES = {
    "api.envs": ("make_env", "make_vec_env"),
    "api.model": ("Model",),
    "api.runs": ("Run", "list_runs", "load_model", "load_run"),
    "api.training": ("train", "walk_forward"),
    "data.dataset": ("Dataset",),
    "errors": ("ReinforgeError",),
    "freqai.model": ("Reinforge",),
    "freqai.strategy.base": ("ReinforgeStrategyBase",),
    "offline.dataset": ("load_dataset",),
    "sim.observations": ("Position",),
}


def __getattr__(name: str) -> Any:
    # Loaded on demand, so that the API, worker processes and `--help` need not import freqtrade.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"reinforge.{module}"), name)
    raise AttributeError(f"module 'reinforge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
