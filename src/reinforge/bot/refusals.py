"""When a bot may try an order again that has failed."""

from typing import Literal, NamedTuple

OrderKind = Literal["entry", "reduction", "exit"]  # adding to a trade is an entry

_LONGEST_PAUSE = {"entry": 6 * 3600, "reduction": 6 * 3600, "exit": 3600}  # in seconds
_LONGEST_PAUSE_AFTER_A_FAULT = 60


class _Pause(NamedTuple):
    refusals: int = 0  # in a row
    failures: int = 0
    until: float = 0.0  # a timestamp
    first_loop: int = 0


class Refusals:
    """An exit can cancel the stop on the exchange before it fails. freqtrade places the stop again
    in its next loop, so every pause lasts through that loop."""

    def __init__(self, candle_seconds: int) -> None:
        self._candle, self._loop = candle_seconds, 0
        self._pauses: dict[tuple[str, OrderKind], _Pause] = {}

    def begin_loop(self) -> None:
        self._loop += 1

    def allows(self, pair: str, kind: OrderKind, now: float) -> bool:
        pause = self._pauses.get((pair, kind), _Pause())
        return now >= pause.until and self._loop >= pause.first_loop

    def accepted(self, pair: str, kind: OrderKind) -> None:
        self._pauses.pop((pair, kind), None)

    def failed(self, pair: str, kind: OrderKind, now: float) -> None:
        """Pause for seconds, after a fault that is not the order's own, such as a timeout."""
        pause = self._pauses.get((pair, kind), _Pause())
        until = now + min(5 * 2**pause.failures, _LONGEST_PAUSE_AFTER_A_FAULT)
        self._pauses[pair, kind] = _Pause(pause.refusals, pause.failures + 1, until, self._loop + 2)

    def refused(self, pair: str, kind: OrderKind, now: float) -> bool:
        """Pause for 1, 2, 4... candles. Return whether it is the first refusal in a row."""
        earlier = self._pauses.get((pair, kind), _Pause()).refusals
        step = min(self._candle, _LONGEST_PAUSE[kind])
        until = now - now % step + min(step * 2**earlier, _LONGEST_PAUSE[kind])
        self._pauses[pair, kind] = _Pause(earlier + 1, 0, until, self._loop + 2)
        return not earlier
