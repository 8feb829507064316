"""Worker processes on this machine, or a Dask cluster, behind one interface."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

from reinforge.errors import ReinforgeError
from reinforge.io.pickling import pack
from reinforge.parallel.forks import can_fork, forked_pool
from reinforge.parallel.process import start_worker


class Workers:
    """They start at the first task, and serve until `close`."""

    def __init__(self, n_jobs: int | None, dask_scheduler: str | None) -> None:
        self._n_jobs, self._scheduler = n_jobs, dask_scheduler
        self._opened = ExitStack()
        self._executor: Executor | None = None
        self._client: Any = None
        self._prefers_forks = False
        self._deaths: tuple[type[BaseException], ...] = (BrokenExecutor,)

    @property
    def in_process(self) -> bool:
        """Whether there is one job and no cluster, so that the caller should do the work itself."""
        return not self._scheduler and self.capacity() == 1

    def capacity(self) -> int:
        if self._scheduler and not self._n_jobs:
            self._started()
            return max(len(self._client.nthreads()), 1)
        return self._n_jobs or 1

    def prefer_forks(self) -> None:
        """Let workers that start from now on skip their imports, where that is safe.

        Only for tasks that compute on one thread of the CPU, and start no processes.
        """
        self._prefers_forks = True

    def submit(self, function: Callable[[bytes], Any], task: object) -> Future[Any]:
        """Call `function` on a worker with the pickled `task`, which may hold a user's classes."""
        try:
            return self._started(function.__module__).submit(function, pack(task))
        except BrokenExecutor:  # a pool takes no more work once one of its processes has died
            self.close()
            return self._started(function.__module__).submit(function, pack(task))

    def result(self, future: Future[Any]) -> Any:
        """Return the task's result, or None if its worker died."""
        return None if isinstance(future.exception(), self._deaths) else future.result()

    def close(self) -> None:
        """Give up the running tasks, and end the workers."""
        self._executor = self._client = None
        self._opened.close()

    def _started(self, module: str = __name__) -> Executor:
        if self._executor is None:
            self._executor = self._cluster() if self._scheduler else self._pool(module)
        return self._executor

    def _pool(self, module: str) -> Executor:
        if self._prefers_forks and can_fork():
            return self._opened.enter_context(forked_pool(self.capacity()))
        context = multiprocessing.get_context("spawn")
        theirs, ours = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(self._n_jobs, context, start_worker, (theirs, module))
        self._opened.enter_context(theirs)
        self._opened.callback(pool.shutdown, cancel_futures=True)
        self._opened.enter_context(ours)
        return pool

    def _cluster(self) -> Executor:
        from distributed import Client, KilledWorker

        address = self._scheduler
        try:
            self._client = self._opened.enter_context(Client(address, set_as_default=False))
            self._client.wait_for_workers(1, timeout=60)
        except OSError as error:
            raise ReinforgeError(
                f"No Dask scheduler with a worker answers at {address}: {error}. Start them, or "
                "remove freqai.rl_config_optuna.dask_scheduler."
            ) from error
        self._deaths = (KilledWorker,)
        return self._client.get_executor(pure=False)
