"""Comparing CPU times on a shared machine, whose speed can halve within a minute.

The works take turns on one core, where the system allows that. Each returns its seconds and a
result. A run takes less CPU time once it has the core's caches to itself, so only the runs that end
while all are still at work count.
"""

import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Manager


def side_by_side(*works, seconds=180):
    """Repeat them for `seconds`, and until each has run. Return each one's mean time and result."""
    with Manager() as manager, ProcessPoolExecutor(len(works)) as pool:
        shared = manager.list(range(len(works))), manager.Event(), time.time() + seconds
        running = [pool.submit(_repeat, work, *shared) for work in works]
        times = [each.result() for each in running]
    return [(statistics.mean(each for each, _ in runs), runs[0][1]) for runs in times]


def _repeat(work, unfinished, is_over, end):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    try:
        runs = [work()]
        unfinished.pop()
        while not is_over.is_set() and (len(unfinished) or time.time() < end):
            run = work()
            if not is_over.is_set():
                runs.append(run)
        return runs
    finally:
        is_over.set()
