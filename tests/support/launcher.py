"""Running commands in forks of a process that has done their imports.

Those are four fifths of a short backtest. Forks share a hash seed and their modules, so a test of
repeatability or of a fresh process starts it cold. Reinforge's own workers always start cold.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

LIBRARIES = [
    "ccxt.pro",
    "datasieve.transforms",
    "freqtrade.main",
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
    with tempfile.TemporaryFile("w+") as log:
        with Forked(command, environment, log, log, timeout=timeout) as process:
            status = process.wait()
        log.seek(0)
        return status, log.read()


def forked_freqtrade(arguments, environment, log=None):
    """Stands in for `run_freqtrade`, where the demo's own test has covered the real one."""
    with Forked(["freqtrade", *arguments], environment, log, log) as process:
        return process.wait()


class Forked:
    """What the tests use of `subprocess.Popen`, in text mode. It is killed on leaving the block.

    `command` is "reinforge", "-c" or a module's name, followed by the arguments.
    """

    def __init__(self, command, env=None, stdout=None, stderr=None, cwd=None, timeout=900):
        self.returncode = self.stdout = None
        order = [[*map(str, command)], dict(env or os.environ), str(cwd or Path.cwd()), timeout]
        with ExitStack() as theirs:
            self._news, news = _pipe(theirs, "rb", buffering=0)
            if stdout == subprocess.PIPE:
                self.stdout, stdout = _pipe(theirs, "r")
            stderr = stdout if stderr == subprocess.STDOUT else stderr
            json.dump(order, file := theirs.enter_context(tempfile.TemporaryFile("w+")))
            file.seek(0)
            streams = [_number(stdout or 1), _number(stderr or 2)]
            socket.send_fds(_launcher(), [b"."], [file.fileno(), news.fileno(), *streams])
        self.pid = int(self._news.readline())

    def poll(self):
        has_ended = self.returncode is not None or select.select([self._news], [], [], 0)[0]
        return self.wait() if has_ended else None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._news], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.pid, timeout)
            self.returncode = int(self._news.readline())
        return self.returncode

    def communicate(self):
        output = self.stdout and self.stdout.read()
        self.wait()
        return output, None

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.wait()
        for stream in filter(None, [self._news, self.stdout]):
            stream.close()


def _number(stream):
    return stream if isinstance(stream, int) else stream.fileno()


def _pipe(theirs, mode, **options):
    """Return our end, and the fork's, which `theirs` closes here."""
    reading, writing = os.pipe()
    return os.fdopen(reading, mode, **options), theirs.enter_context(os.fdopen(writing, "w"))


@cache
def _launcher():
    ours, theirs = socket.socketpair()
    wide = os.environ | {"COLUMNS": "2000"}  # freqtrade reads it as it is imported
    with theirs:
        launcher = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=wide)
    atexit.register(launcher.wait)
    atexit.register(ours.close)  # which comes first, and ends it
    return ours


def _serve():
    for name in LIBRARIES:
        importlib.import_module(name)
    sys.modules["numba.core.registry"].cpu_target.target_context.refresh()  # as a first kernel does
    gc.freeze()
    orders, running = socket.socket(fileno=os.dup(0)), {}
    while True:
        has_order = select.select([orders], [], [], 0.02 if running else None)[0]
        while running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _tell(news := running.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
            os.close(news)
        if not has_order:
            continue
        if not (received := socket.recv_fds(orders, 1, 4)[1]):
            return
        order, news, *streams = received
        if not (child := os.fork()):
            _close(orders.detach(), news, *running.values())
            _exit_after(partial(_become, order, streams))
        running[child] = news
        _tell(news, child)
        _close(order, *streams)


def _tell(news, number):
    with suppress(BrokenPipeError):  # the test has ended
        os.write(news, b"%d\n" % number)


def _close(*descriptors):
    for each in descriptors:
        os.close(each)


def _exit_after(run):
    """End as Python does, but without freeing every object, which is a fifth of a backtest."""
    try:
        run()
        status = 0
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        status = traceback.format_exc()
    if not isinstance(status, int):
        print(status, file=sys.stderr)
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in sys.stdout, sys.stderr:
        with suppress(BrokenPipeError):
            stream.flush()
    os._exit(status if isinstance(status, int) else 1)


def _become(order, streams):
    with os.fdopen(order) as file:
        (program, *arguments), environment, folder, timeout = json.load(file)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    signal.alarm(timeout)
    for number, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.modules["numpy"].random.seed()  # as in any new process
    sys.modules["torch"].seed()
    loggers = sys.modules["freqtrade.loggers"]
    if sys.stderr.isatty():  # which freqtrade asks as it is imported
        vars(loggers.error_console).update(
            vars(loggers.get_rich_console(stderr=True, color_system=None))
        )
    sys.argv[1:] = arguments
    if program == "reinforge":
        sys.exit(importlib.import_module("reinforge.cli.main").main())
    elif program == "-c":
        sys.path.insert(0, folder)
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    else:
        runpy.run_module(program, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _serve()
