"""Running the freqtrade command in forks of a process that has imported the large libraries.

Those imports are two thirds of a short backtest. freqtrade and Reinforge are not among them: each
run imports both anew, in a process of its own. Forks share a hash seed, so a test of repeatability
starts its processes cold.
"""

import atexit
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

LIBRARIES = [
    "ccxt.pro",
    "datasieve.transforms",
    "numba",
    "optuna",
    "pandas",
    "sb3_contrib",
    "scipy.stats",
    "sqlalchemy.orm",
    "torch._dynamo",
    "torch.utils.tensorboard",
]


def run_forked(arguments, environment, timeout):
    """The exit status and the output of `python -m freqtrade ARGUMENTS`."""
    launcher = _launcher()
    with tempfile.NamedTemporaryFile("r") as log:
        order = [[*map(str, arguments)], environment, str(Path.cwd()), log.name, timeout]
        print(json.dumps(order), file=launcher.stdin, flush=True)
        return int(launcher.stdout.readline()), log.read()


@cache
def _launcher():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    launcher = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
    atexit.register(launcher.communicate)
    return launcher


def _serve():
    for name in LIBRARIES:
        importlib.import_module(name)
    for line in sys.stdin:
        if not (child := os.fork()):
            return _become_freqtrade(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_freqtrade(arguments, environment, folder, log, timeout):
    signal.alarm(timeout)
    with Path(log).open("w") as output, Path(os.devnull).open() as nothing:
        for number, stream in enumerate([nothing, output, output]):
            os.dup2(stream.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.modules["numpy"].random.seed()  # as in any new process
    sys.modules["torch"].seed()
    sys.argv[1:] = arguments
    runpy.run_module("freqtrade", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _serve()
