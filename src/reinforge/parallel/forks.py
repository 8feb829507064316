"""Workers that are copies of this process: they import nothing, and have all of its objects."""

import gc
import logging
import multiprocessing
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from reinforge.parallel.process import end_with

logger = logging.getLogger(__name__)

_lifelines: set[Connection] = set()  # the ends that only this process may hold
_task: Callable[[int], None] | None = None  # in a worker of `run_in_forks`


def can_fork() -> bool:
    """Whether this is Linux's main thread, and no other could hold a lock that a copy needs."""
    frames = sys._current_frames()

    def is_harmless(thread: threading.Thread) -> bool:
        frame = frames.get(thread.ident or 0)
        # As the one that has looked up the exchange's address, and waits for more work.
        is_idle = (
            frame is not None and frame.f_globals.get("__name__") == "concurrent.futures.thread"
        )
        return is_idle or type(thread).__module__.startswith(("rich.", "tqdm."))  # progress bars

    others = set(threading.enumerate()) - {threading.main_thread()}
    return sys.platform == "linux" and all(map(is_harmless, others))


@contextmanager
def forked_pool(
    n_jobs: int, task: Callable[[int], None] | None = None
) -> Iterator[ProcessPoolExecutor]:
    """Its workers compute on one thread each, log nothing, and end at once with the block."""
    context = multiprocessing.get_context("fork")
    theirs, ours = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(n_jobs, context, _start_fork, (theirs, task))
    _lifelines.add(ours)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork")  # see `can_fork`
            pool.submit(int)  # all workers are forked at the first task
        yield pool
    finally:
        _lifelines.remove(ours)
        ours.close()
        pool.shutdown(cancel_futures=True)
        theirs.close()


def run_in_forks(task: Callable[[int], None], count: int, n_jobs: int) -> None:
    """Call `task` with each number below `count`, unless this process cannot be forked.

    It is for work that fills a cache, and that the caller then does itself in any case.
    """
    if min(count, n_jobs) < 2 or not can_fork():
        return
    with forked_pool(min(count, n_jobs), task) as pool:
        for future in [pool.submit(_run_task, number) for number in range(count)]:
            if error := future.exception():
                logger.info("A worker leaves its task to the main process, after: %r", error)


def _run_task(number: int) -> None:
    assert _task is not None
    _task(number)


def _start_fork(lifeline: Connection, task: Callable[[int], None] | None) -> None:
    global _task
    _task = task
    gc.freeze()  # searching the parent's objects would copy their memory
    for end in _lifelines:
        end.close()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with(lifeline)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # a progress bar redirects them
    for each in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(each, logging.Logger):
            each.handlers = [logging.NullHandler()]
    # The parent's OpenMP threads are not copied, and a team would wait for them for ever.
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
