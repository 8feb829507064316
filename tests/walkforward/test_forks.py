"""Forked workers, in a process of their own, since the tests' runner has other threads."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from reinforge.parallel.forks import can_fork, run_in_forks

def task(number):
    if number == 1:
        raise ValueError("It costs the others nothing.")
    Path(sys.argv[1], str(number)).write_text(str(os.getppid()))

(idle := ThreadPoolExecutor(1)).submit(int).result()
while not can_fork():  # until that thread waits again
    pass
run_in_forks(task, 4, n_jobs=2)
print(os.getpid())

lock = threading.Lock()
lock.acquire()
threading.Thread(target=lambda: lock.acquire(), daemon=True).start()
run_in_forks(task, 6, n_jobs=2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks")
def test_tasks_run_in_children_unless_another_thread_is_at_work(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]

    parent = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout

    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == dict.fromkeys("023", parent.strip())
