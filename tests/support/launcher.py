"""Running commands in forks of a process that has done their imports.

Those are four fifths of a short backtest. Forks share a hash seed and their modules, so a test of
repeatability or of a fresh process starts it cold. Reinforge's own workers start cold too, unless
a test asks for `forked_workers`.
"""

import atexit
import fcntl
import gc
import importlib
import json
import multiprocessing
import os
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

LIBRARIES = [
    "ccxt.pro",
    "datasieve.transforms",
    "freqtrade.commands",
    "freqtrade.data.history.datahandlers.featherdatahandler",
    "freqtrade.main",
    "freqtrade.optimize.backtesting",
    "freqtrade.worker",
    "numba",
    "optuna",
    "pandas",
    "pyarrow.dataset",
    "reinforge.api.training",
    "reinforge.cli.replay",
    "reinforge.freqai.model",
    "sb3_contrib",
    "scipy.stats",
    "sqlalchemy.dialects.sqlite",
    "sqlalchemy.orm",
    "torch._dynamo",
    "torch.utils.tensorboard",
]
_FOR_WORKERS = "REINFORGE_TEST_LAUNCHER"  # the launcher's folder, while workers are to be forked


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


@contextmanager
def forked_workers():
    """Within it, `multiprocessing` spawns a small stand-in, and a fork does that one's work.

    The stand-in is a real child, and each of the two ends when the other does.
    """
    os.environ[_FOR_WORKERS] = _launcher()
    multiprocessing.set_executable(Path(_launcher(), "python"))
    try:
        yield
    finally:
        multiprocessing.set_executable(sys.executable)
        del os.environ[_FOR_WORKERS]


def _stand_in(arguments):
    if "--multiprocessing-fork" not in arguments:  # the resource tracker
        os.execv(sys.executable, [sys.executable, *arguments])
    numbers = [int(path.name) for path in Path("/dev/fd").iterdir()]
    pipes = [number for number in numbers if number > 2 and Path(f"/dev/fd/{number}").exists()]
    with Forked(arguments[arguments.index("-c") :], pass_fds=pipes) as worker:
        _close(*pipes)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return worker.wait()


class Forked:
    """What the tests use of `subprocess.Popen`, in text mode. It is killed on leaving the block.

    `command` is "reinforge", "-c" or a module's name, followed by the arguments.
    """

    def __init__(
        self, command, env=None, stdout=None, stderr=None, cwd=None, timeout=900, pass_fds=()
    ):
        self.returncode = self.stdout = None
        order = [[*map(str, command)], dict(env or os.environ), str(cwd or Path.cwd()), timeout]
        with ExitStack() as theirs:
            self._news, news = _pipe(theirs, "rb", buffering=0)
            if stdout == subprocess.PIPE:
                self.stdout, stdout = _pipe(theirs, "r")
            stderr = stdout if stderr == subprocess.STDOUT else stderr
            json.dump(
                [*order, pass_fds], file := theirs.enter_context(tempfile.TemporaryFile("w+"))
            )
            file.seek(0)
            streams = [_number(stdout or 1), _number(stderr or 2), *pass_fds]
            orders = theirs.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            orders.connect(f"{os.environ.get(_FOR_WORKERS) or _launcher()}/orders")
            socket.send_fds(orders, [b"."], [file.fileno(), news.fileno(), *streams])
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

    def communicate(self, timeout=None):
        output = self.stdout and self.stdout.read()
        self.wait(timeout)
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
    """Start it, and return the folder with its socket and the workers' stand-in."""
    stack = ExitStack()
    atexit.register(stack.close)
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="launcher-"))
    stand_in = Path(folder, "python")
    stand_in.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", __file__])} "$@"')
    stand_in.chmod(0o700)
    wide = os.environ | {"COLUMNS": "2000"}  # freqtrade reads it as it is imported
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as orders:
        orders.bind(f"{folder}/orders")
        command, kept = [sys.executable, "-P", __file__, str(orders.fileno())], [orders.fileno()]
        # It ends when its input is closed.
        stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, env=wide, pass_fds=kept)
        )
    return folder


def _warm_up():
    for name in LIBRARIES:
        importlib.import_module(name)
    markets = runpy.run_path(Path(__file__).with_name("markets.py"))
    fit = importlib.import_module("reinforge.training.fit").fit
    fit(markets["job_of"]({"train_cycles": 1}))  # which loads the usual kernels
    gc.freeze()


def _serve(orders):
    _warm_up()
    running = {}
    while True:
        watched = [sys.stdin, orders, *running.values()]
        ready = select.select(watched, [], [], 0.02 if running else None)[0]
        for child, news in running.items():
            if news in ready:  # its reader has gone
                os.kill(child, signal.SIGKILL)
        if sys.stdin in ready:
            return
        while running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _tell(news := running.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
            os.close(news)
        if orders not in ready:
            continue
        order, news, *streams = socket.recv_fds(orders, 1, 64)[1]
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
        (program, *arguments), environment, folder, timeout, kept = json.load(file)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    signal.alarm(timeout)
    streams, numbers = [os.open(os.devnull, os.O_RDONLY), *streams], [0, 1, 2, *kept]
    aside = [fcntl.fcntl(stream, fcntl.F_DUPFD, max(numbers) + 1) for stream in streams]
    _close(*streams)
    for stream, number in zip(aside, numbers, strict=True):
        os.dup2(stream, number)
    _close(*aside)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if _FOR_WORKERS in environment:
        multiprocessing.set_executable(Path(environment[_FOR_WORKERS], "python"))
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
    if sys.argv[1].isdigit():
        _serve(socket.socket(fileno=int(sys.argv[1])))
    else:
        sys.exit(_stand_in(sys.argv[1:]))
