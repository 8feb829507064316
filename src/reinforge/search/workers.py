"""Where trials run: in this process, in a pool of processes, or on a Dask cluster."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

from optuna.storages import BaseStorage
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.errors import ReinforgeError
from reinforge.search import process
from reinforge.search.trial import TrialOrder, TrialResult, run_packed_trial, run_trial
from reinforge.settings.search import SearchSettings
from reinforge.shipping import pack


class Workers:
    """They start at the first trial and can serve several searches, until `close`."""

    def __init__(self, search: SearchSettings) -> None:
        self._search = search
        self._opened = ExitStack()
        self._executor: Executor | None = None
        self._client: Any = None
        self._deaths: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def capacity(self) -> int:
        if self._search.dask_scheduler and not self._search.n_jobs:
            self._started()
            return max(len(self._client.nthreads()), 1)
        return self._search.n_jobs or 1

    def submit(
        self, order: TrialOrder, storage: BaseStorage, callbacks: Sequence[BaseCallback]
    ) -> Future[TrialResult]:
        """`storage` and `callbacks` serve only a trial that runs in this process."""
        if not self._search.dask_scheduler and self.capacity() == 1:
            finished: Future[TrialResult] = Future()
            finished.set_result(run_trial(order, storage, callbacks))
            return finished
        try:
            return self._started().submit(run_packed_trial, pack(order))
        except BrokenExecutor:  # a pool takes no more work once one of its processes has died
            self.close()
            return self._started().submit(run_packed_trial, pack(order))

    def result(self, future: Future[TrialResult]) -> TrialResult | None:
        """None if the trial's worker died."""
        return None if isinstance(future.exception(), self._deaths) else future.result()

    def close(self) -> None:
        """Running trials are given up."""
        self._executor = self._client = None
        self._opened.close()

    def _started(self) -> Executor:
        if self._executor is None:
            self._executor = self._cluster() if self._search.dask_scheduler else self._pool()
        return self._executor

    def _pool(self) -> Executor:
        context = multiprocessing.get_context("spawn")
        theirs, ours = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(self._search.n_jobs, context, process.begin, (theirs,))
        self._opened.enter_context(theirs)
        self._opened.callback(pool.shutdown, cancel_futures=True)
        self._opened.enter_context(ours)
        return pool

    def _cluster(self) -> Executor:
        from distributed import Client, KilledWorker

        address = self._search.dask_scheduler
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
