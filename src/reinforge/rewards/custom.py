"""A user's own reward: one function of a step record, compiled if Numba can."""

import keyword
import logging
import pickle
from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from reinforge.errors import SettingsError
from reinforge.io.pickling import pack
from reinforge.rewards.base import Kernel
from reinforge.sim.account import STEP

logger = logging.getLogger(__name__)

RewardFunction = Callable[[Any], float]
STEP_FIELDS = tuple(STEP.names or ())


def is_field_name(name: str) -> bool:
    return name.isidentifier() and not name.startswith("_") and not keyword.iskeyword(name)


def custom_kernel(
    function: RewardFunction, columns: Mapping[str, np.ndarray], constants: Mapping[str, float]
) -> Kernel:
    """The record that `function` gets has the step's fields, its row of `columns`, `constants`."""
    # A parameter called `volatility` takes the place of the step's own field.
    extra = [*columns, *(name for name in constants if name != "volatility")]
    if clashes := sorted({name for name in extra if [*STEP_FIELDS, *extra].count(name) > 1}):
        raise SettingsError(
            f"A reward's step would have two fields called {clashes}. "
            "Rename them in reward_columns or model_reward_parameters."
        )
    fields = [(name, STEP[name]) for name in STEP_FIELDS] + [(name, "f8") for name in extra]
    dtype = np.dtype(fields, align=True)
    # By value, so that a copy sent to this process with each trial is compiled only once.
    compiled = _compile(pack(function), dtype)
    step_class = namedtuple("step_class", dtype.names or ())  # type: ignore[misc]

    def pay_in_python(records: np.ndarray, rewards: np.ndarray) -> None:
        rewards[:] = [float(function(step_class(*values))) for values in records.tolist()]

    def kernel(steps: np.ndarray, rewards: np.ndarray, memory: np.ndarray, scale: float) -> None:
        records = np.empty(steps.size, dtype=dtype)
        records[list(STEP_FIELDS)] = steps.ravel()
        for name, values in columns.items():
            records[name] = values[records["row"]]
        for name, value in constants.items():
            records[name] = value
        try:
            (compiled or pay_in_python)(records, rewards.ravel())
        except Exception:
            if compiled:  # compiled code leaves no traceback, so let Python meet the same error
                pay_in_python(records, rewards.ravel())
            raise
        rewards *= scale

    return kernel


@lru_cache(maxsize=4)
def _compile(pickled: bytes, dtype: np.dtype) -> Callable[[np.ndarray, np.ndarray], None] | None:
    function = pickle.loads(pickled)
    pay_one = numba.njit(getattr(function, "py_func", function), boundscheck=True)

    def pay_all(records: np.ndarray, rewards: np.ndarray) -> None:
        for index in range(len(records)):
            rewards[index] = pay_one(records[index])

    try:
        signature = (numba.from_dtype(dtype)[::1], numba.float64[::1])
        return numba.njit(signature, nogil=True)(pay_all)
    except (NumbaError, UnsupportedBytecodeError) as error:
        logger.warning(
            "Your reward cannot be compiled, so it runs as plain Python, which is slower. "
            "Numba says:\n%s",
            str(error).strip(),
        )
        return None
