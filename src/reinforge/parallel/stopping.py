"""Ending a training from another thread."""

import threading


class Stopped(BaseException):
    """Not an error. Like Ctrl-C, it passes every handler, so nothing half-done counts as done."""


class Stop:
    def __init__(self, event: threading.Event | None = None) -> None:
        self._event = event or threading.Event()

    def check(self) -> None:
        if self._event.is_set():
            raise Stopped
