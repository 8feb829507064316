"""Running the freqtrade and reinforge commands in forks of a process that has done their imports.

Those are three quarters of a short backtest. Forks share a hash seed, so a test of repeatability
starts its processes cold.
"""

import atexit
import gc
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
    "freqtrade.optimize.backtesting",
    "freqtrade.worker",
    "numba",
    "optuna",
    "pandas",
    "reinforge.api.training",
    "reinforge.freqai.model",
    "sb3_contrib",
    "scipy.stats",
    "sqlalchemy.orm",
    "torch._dynamo",
    "torch.utils.tensorboard",
]


def run_forked(command, environment, timeout):
    """The exit status and the output of `command`, which begins with its program's name."""
    launcher = _launcher()
    with tempfile.NamedTemporaryFile("r") as log:
        order = [[*map(str, command)], environment, str(Path.cwd()), log.name, timeout]
        print(json.dumps(order), file=launcher.stdin, flush=True)
        return int(launcher.stdout.readline()), log.read()


@cache
def _launcher():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    wide = os.environ | {"COLUMNS": "2000"}  # freqtrade reads it as it is imported
    launcher = subprocess.Popen([sys.executable, "-P", __file__], text=True, env=wide, **pipes)
    atexit.register(launcher.communicate)
    return launcher


def _serve():
    for name in LIBRARIES:
        importlib.import_module(name)
    sys.modules["numba.core.registry"].cpu_target.target_context.refresh()  # as a first kernel does
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            return _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(command, environment, folder, log, timeout):
    signal.alarm(timeout)
    with Path(log).open("w") as output, Path(os.devnull).open() as nothing:
        for number, stream in enumerate([nothing, output, output]):
            os.dup2(stream.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.modules["numpy"].random.seed()  # as in any new process
    sys.modules["torch"].seed()
    sys.argv[1:] = command[1:]
    if command[0] == "reinforge":
        sys.exit(importlib.import_module("reinforge.cli.main").main())
    runpy.run_module("freqtrade", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _serve()
