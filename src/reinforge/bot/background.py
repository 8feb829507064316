"""Work that must not hold up the trading thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from reinforge.bot.retraining import THREAD_NAME

_Result = TypeVar("_Result")


class Background:
    """It runs calls in turn. Unlike a ThreadPoolExecutor's, its thread lives only while there is
    work, and does not keep a stopped bot's process alive."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: list[tuple[Callable[[], Any], Future]] = []  # the first is running

    def submit(self, call: Callable[[], _Result]) -> "Future[_Result]":
        future: Future[_Result] = Future()
        with self._lock:
            self._queue.append((call, future))
            if len(self._queue) == 1:
                threading.Thread(target=self._work, name=THREAD_NAME, daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            call, future = self._queue[0]
            try:
                future.set_result(call())
            except BaseException as error:  # the caller gets it from the future
                future.set_exception(error)
            with self._lock:
                del self._queue[0]
                if not self._queue:
                    return
