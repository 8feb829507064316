"""A clock that skips whatever the main thread would sleep through.

Only `reinforge replay` uses it, in its own process. The bot sets the pace, so no candle is missed
however slow the machine is.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

import time_machine


@contextmanager
def skipping_clock(start: float, stop: float, linger: Callable[[float], None]) -> Iterator[None]:
    """`linger` may spend up to the given seconds of each sleep. `stop` comes as a Ctrl-C."""
    real_sleep, stopped = time.sleep, False

    def sleep(seconds: float) -> None:
        nonlocal stopped
        if stopped or threading.current_thread() is not threading.main_thread():
            real_sleep(seconds)
            return
        wake = time.time() + seconds
        linger(seconds)
        traveller.shift(max(wake - time.time(), 0))
        if time.time() >= stop:
            stopped = True
            raise KeyboardInterrupt

    with time_machine.travel(start) as traveller, mock.patch.object(time, "sleep", sleep):
        yield
