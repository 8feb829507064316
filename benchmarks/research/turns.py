"""Comparing CPU times on a shared machine, whose speed can halve within a minute.

The works take turns on one core, where the system allows that. Each returns its seconds and a
result, and the shorter ones repeat until the longest has ended.
"""

import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Manager


def side_by_side(*works):
    """Return each one's mean seconds and its result."""
    with Manager() as manager, ProcessPoolExecutor(len(works)) as pool:
        unfinished = manager.list(range(len(works)))
        running = [pool.submit(_repeat, work, unfinished) for work in works]
        return [each.result() for each in running]


def _repeat(work, unfinished):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    try:
        results = [work()]
    finally:
        unfinished.pop()
    while len(unfinished):
        results.append(work())
    return statistics.mean(seconds for seconds, _ in results), results[0][1]
