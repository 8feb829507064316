"""The pairs that a bot cannot serve at present."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass

logger = logging.getLogger(__name__)


@dataclass
class _Absence:
    cause: str
    since: float  # the close of the first candle that counts towards its trade's exit
    latest: float  # and of the last one that it missed
    is_due: bool = False  # a message
    is_announced: bool = False


class SetAside:
    """Each gets one message, and another when it is back. Times are timestamps."""

    def __init__(self, wait_seconds: float, notify: Callable[[str], None]) -> None:
        """An open trade is kept for `wait_seconds`, and in any case for one missed candle."""
        self._wait, self._notify = wait_seconds, notify
        self._pairs: dict[str, _Absence] = {}
        self._returned: list[str] = []

    def __contains__(self, pair: str) -> bool:
        return pair in self._pairs

    def add(
        self, pair: str, close: float, cause: str, may_pass: bool = False, keeps_trade: bool = False
    ) -> None:
        """Note that the pair gets no decision at `close`.

        A cause that `may_pass` is only logged, unless it costs a second candle. With
        `keeps_trade`, the wait for an exit begins anew.
        """
        if pair not in self._pairs:
            self._pairs[pair] = _Absence(cause, close, close)
            if may_pass:
                logger.warning("%s gets no decision on this candle. %s", pair, cause)
        absence = self._pairs[pair]
        absence.is_due |= not may_pass or close > absence.latest
        absence.cause, absence.latest = cause, close
        if keeps_trade:
            absence.since = close

    def remove(self, pair: str) -> None:
        """Note that the pair has had a decision."""
        if (absence := self._pairs.pop(pair, None)) and absence.is_announced:
            self._returned.append(pair)

    def keep_only(self, pairs: Collection[str]) -> None:
        self._pairs = {pair: each for pair, each in self._pairs.items() if pair in pairs}

    def needs_exit(self, pair: str, close: float) -> bool:
        """Whether the pair has missed the candle that closed at `close`, and waited long enough."""
        absence = self._pairs.get(pair)
        if absence is None or absence.latest != close:
            return False
        return close > absence.since and close - absence.since >= self._wait

    def announce(self) -> None:
        """Send the messages that are due: one for all the pairs that share a cause."""
        by_cause: dict[str, list[str]] = {}
        for pair, absence in sorted(self._pairs.items()):
            if absence.is_due and not absence.is_announced:
                absence.is_announced = True
                by_cause.setdefault(absence.cause, []).append(pair)
        for cause, pairs in by_cause.items():
            self._tell(f"Set aside: {', '.join(pairs)}. {cause}")
        if self._returned:
            self._tell(f"Served again: {', '.join(sorted(self._returned))}.")
            self._returned.clear()

    def _tell(self, message: str) -> None:
        logger.warning(message)
        self._notify(message)
