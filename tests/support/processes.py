import re
from contextlib import suppress

import psutil


def workers(pid=None):
    """A process's children, less the helper that multiprocessing keeps for its whole life."""
    return {
        child.pid
        for child in psutil.Process(pid).children()
        if child.status() == psutil.STATUS_ZOMBIE
        or "resource_tracker" not in " ".join(child.cmdline())
    }


def alive(processes):
    """Those of psutil's `processes` that still run."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def read_gauges(log):
    """What `models.GAUGED` printed."""
    return [[*map(int, line)] for line in re.findall(r"GAUGE (\d+) (\d+) (\d+)", log)]
