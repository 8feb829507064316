"""How many threads PyTorch and BLAS may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import torch
from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - loads the BLAS that Numba calls, so that it is found

    return ThreadpoolController()


@contextmanager
def threads(count: int) -> Iterator[None]:
    count = min(count, joblib.cpu_count())  # more threads than cores only wait for one another
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with _thread_pools().limit(limits=count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)
