"""Training or updating in the background, one model at a time."""

import logging
import threading
import time
from collections.abc import Callable, Collection

from reinforge.errors import ReinforgeError
from reinforge.parallel.stopping import Stopped

logger = logging.getLogger(__name__)

THREAD_NAME = "Reinforge training"
_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 60, 6 * 3600
_STOP_SECONDS = 3


class Retraining:
    """Its thread lives only while there is work."""

    def __init__(self, train: Callable[[str], None], work: str = "Training") -> None:
        """`train` is given a model's name. `work` is what the log calls it."""
        self._train, self._name = train, work
        self._lock = threading.Lock()
        self._queue: list[str] = []  # the first is in training
        self._thread: threading.Thread | None = None
        self._failures: dict[str, tuple[int, float]] = {}  # in a row, and when to try again

    def request(self, name: str) -> None:
        with self._lock:
            if name in self._queue or time.time() < self._failures.get(name, (0, 0))[1]:
                return
            self._queue.append(name)
            if len(self._queue) == 1:
                self._thread = threading.Thread(target=self._work, name=THREAD_NAME, daemon=True)
                self._thread.start()

    def keep_only(self, names: Collection[str]) -> None:
        """Drop the other trainings that have not begun."""
        with self._lock:
            self._queue[1:] = [name for name in self._queue[1:] if name in names]

    def is_under_way(self, name: str) -> bool:
        """Whether that model is queued or in training, and its last training did not fail."""
        return name in self._queue and name not in self._failures

    def wait(self, seconds: float) -> None:
        """Wait until the queue is empty, for at most that long."""
        if self._thread:
            self._thread.join(seconds)

    def join(self) -> None:
        """Wait briefly for the thread, after the stop was signalled."""
        if self._thread:
            self._thread.join(_STOP_SECONDS)
            if self._thread.is_alive():
                logger.warning("%s is in a long step, and is left behind.", self._name)

    def _work(self) -> None:
        while True:
            name = self._queue[0]
            try:
                self._train(name)
                self._failures.pop(name, None)
            except Stopped:
                logger.info("%s %s was stopped.", self._name, name)
                return
            except Exception as error:
                self._back_off(name, error)
            with self._lock:
                del self._queue[0]
                if not self._queue:
                    return

    def _back_off(self, name: str, error: Exception) -> None:
        count = self._failures.get(name, (0, 0))[0]
        delay = min(_FIRST_DELAY_SECONDS * 2 ** min(count, 32), _LONGEST_DELAY_SECONDS)
        self._failures[name] = count + 1, time.time() + delay
        logger.error(
            "%s %s failed: %s Any earlier model stays in use. The next try is in %d min.",
            *(self._name, name, error, delay // 60),
            exc_info=not isinstance(error, ReinforgeError),
        )
