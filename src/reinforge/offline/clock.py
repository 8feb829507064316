"""A clock that skips whatever the bot would sleep through.

Only `reinforge replay` uses it, in its own process. The bot sets the pace, so no candle is missed
however slow the machine is.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import time_machine
from freqtrade.exchange import common
from freqtrade.util.ft_scheduler import FtScheduler
from freqtrade.worker import Worker

_AFTER_THE_CLOSE = 1  # seconds; freqtrade's own offset
_FIRST_FOLLOW_UP, _BACK_OFF = 5, 3  # a real bot loops every 5 seconds


class Schedule:
    """When the bot loops: at even steps within a candle, and sooner while something is going on."""

    def __init__(self, candle_seconds: int, loops: int) -> None:
        self._step, self._follow_up = candle_seconds / loops, _FIRST_FOLLOW_UP

    def next_loop(self, now: float, was_busy: bool) -> float:
        regular = ((now - _AFTER_THE_CLOSE) // self._step + 1) * self._step + _AFTER_THE_CLOSE
        soon = now + self._follow_up
        if was_busy and soon < regular - _FIRST_FOLLOW_UP:
            self._follow_up *= _BACK_OFF
            return soon
        self._follow_up = _FIRST_FOLLOW_UP
        return regular


@contextmanager
def skipping_clock(
    start: float, stop: float, after_loop: Callable[[], float], linger: Callable[[float], None]
) -> Iterator[Callable[[float], None]]:
    """Yield a function that moves the clock on to a moment. `stop` comes as a Ctrl-C.

    `after_loop` returns the moment of the next loop. `linger` may spend up to the given seconds
    of the pause before it.
    """
    real_sleep, lock = time.sleep, threading.Lock()

    def skip_to(moment: float) -> None:
        with lock:
            traveller.shift(max(moment - time.time(), 0))

    def between_loops(seconds: float) -> None:
        wake = after_loop()
        linger(max(wake - time.time(), 0))
        if max(wake, time.time()) >= stop:
            skip_to(stop + 1e-3)
            raise KeyboardInterrupt
        skip_to(wake + 1e-3)

    def sleep(seconds: float) -> None:
        if time.time() >= stop or threading.current_thread() is not threading.main_thread():
            real_sleep(seconds)
        else:
            skip_to(time.time() + seconds)

    async def back_off(seconds: float) -> None:
        wake = time.time() + seconds
        await asyncio.sleep(0.02)  # so that the requests of one batch wait together
        skip_to(wake)

    with (
        time_machine.travel(start) as traveller,
        mock.patch.object(time, "sleep", sleep),
        mock.patch.object(Worker, "_sleep", staticmethod(between_loops)),
        mock.patch.object(common, "asyncio", SimpleNamespace(sleep=back_off)),
        mock.patch.object(FtScheduler, "run_pending", _run_each_once),
    ):
        yield skip_to


def _run_each_once(scheduler: FtScheduler) -> None:
    """After a skip, many of freqtrade's half-hourly updates are due, and one does for all."""
    done = set()
    for job in sorted(job for job in scheduler.jobs if job.should_run):
        if (work := job.job_func and job.job_func.func) in done:
            job._schedule_next_run()
        else:
            done.add(work)
            scheduler._run_job(job)
