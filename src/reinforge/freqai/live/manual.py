"""The user's forced entries and exits, which the agent may not undo for a while.

Each becomes one of freqtrade's pair locks, so it outlasts a restart, and `/unlock` lifts it.
"""

import time
from collections import deque

from freqtrade.persistence import PairLocks, Trade

from reinforge.bot.refusals import OrderKind
from reinforge.data.candles import date_of

FORCED_ENTRY, FORCED_EXIT = "forced entry", "forced exit"  # the locks' reasons


class ManualOrders:
    def __init__(self, hold_seconds: float) -> None:
        self._hold = hold_seconds
        self._unsaved: deque[tuple[str, str, float]] = deque()

    def note(self, pair: str, kind: OrderKind) -> None:
        """Any thread may call it. It writes nothing, since freqtrade has yet to store the order."""
        self._unsaved.append((pair, FORCED_ENTRY if kind == "entry" else FORCED_EXIT, time.time()))

    def allows(self, pair: str, kind: OrderKind) -> bool:
        """After a forced exit, whole or partial, the agent may still sell."""
        self.save()
        reasons = {lock.reason for lock in PairLocks.get_pair_locks(pair)}
        return not (FORCED_ENTRY in reasons or (FORCED_EXIT in reasons and kind == "entry"))

    def held_pairs(self) -> set[str]:
        """Return the pairs for which `allows` may be False, from one query."""
        self.save()
        locks = PairLocks.get_pair_locks(None)
        return {lock.pair for lock in locks if lock.reason in (FORCED_ENTRY, FORCED_EXIT)}

    def save(self) -> None:
        while self._unsaved:
            pair, reason, moment = self._unsaved.popleft()
            # freqtrade extends a lock to the end of that candle.
            PairLocks.lock_pair(pair, date_of(moment + self._hold).to_pydatetime(), reason)

    def release_closed_trades(self) -> None:
        """Lift the lock of each forced entry whose trade has ended."""
        self.save()
        for lock in PairLocks.get_pair_locks(None):
            if lock.reason == FORCED_ENTRY and not Trade.get_trades_proxy(
                pair=lock.pair, is_open=True
            ):
                lock.active = False
                Trade.commit()
