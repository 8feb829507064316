"""How Reinforge's kernels are compiled: cached on disk, and without the GIL."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

from reinforge.errors import ReinforgeError

_Function = TypeVar("_Function", bound=Callable[..., Any])

_KERNEL_FOLDERS = ("sim", "rewards", "policy/kernels", "learners/kernels")
_SELF_CONTAINED = ("forecast", "portfolio")  # their kernels call only their own package's
# Reordering lets loops use vector instructions. NaN and infinity keep their meaning.
_REORDERING = {"reassoc", "contract", "arcp", "nsz"}


def exact(function: _Function) -> _Function:
    """Compile with strict floating point, for arithmetic that must equal freqtrade's."""
    return _compile(function, fastmath=False)


def inlined(function: _Function) -> _Function:
    """As `exact`, for a part of one step. A call would copy all the rules, and cost more."""
    return _compile(function, fastmath=False, inline=True)


def vectorised(function: _Function) -> _Function:
    """Compile with sums and products reordered for speed."""
    return _compile(function, fastmath=_REORDERING)


def on_matrices(function: _Function) -> _Function:
    """Compile a kernel that calls BLAS or returns a view. Numba must count references for both."""
    return _compile(function, fastmath=False, count_references=True)


class TypedCall:
    """A kernel that is always called with the same types, so that Numba need not work them out."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._entry: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._entry is None:
            self._entry = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._entry(*arguments)


def _compile(
    function: _Function,
    fastmath: set[str] | bool,
    count_references: bool = False,
    inline: bool = False,
) -> _Function:
    # Numba notices an edit only in a kernel's own file, not in the kernels that it calls.
    # It names cache files after `__qualname__`, so this digest retires stale ones.
    package = function.__module__.split(".")[1]
    folders = (package,) if package in _SELF_CONTAINED else _KERNEL_FOLDERS
    function.__qualname__ += f"_{_sources_digest(folders)}"
    try:
        return numba.njit(  # type: ignore[call-overload]
            cache=True,
            nogil=True,
            error_model="numpy",
            fastmath=fastmath,
            forceinline=inline,
            no_cfunc_wrapper=True,
            # Kernels allocate nothing, and counting references would cost more than a whole step.
            _nrt=count_references,
        )(function)
    except RuntimeError as error:  # Numba tries the package's folder, then the user's cache
        raise ReinforgeError(
            "Reinforge has nowhere to keep its compiled code. Set the environment variable "
            "NUMBA_CACHE_DIR to a folder that it may write to."
        ) from error


@cache
def _sources_digest(folders: tuple[str, ...]) -> str:
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for folder in folders:
        for source in sorted((Path(__file__).parent / folder).glob("*.py")):
            text = source.read_bytes()
            digest.update(text if folders == _KERNEL_FOLDERS or b"compiled" in text else b"")
    return digest.hexdigest()[:10]
