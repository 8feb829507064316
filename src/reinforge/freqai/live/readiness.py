"""Which pairs a running bot serves in each loop.

A mistake in the config stops the start. After that, whatever keeps a pair from its decision sets
that pair aside, and the others go on.
"""

import logging
import time
from collections.abc import Callable, Collection
from typing import Protocol

from freqtrade.exceptions import FreqtradeException
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.persistence import Trade
from freqtrade.strategy import IStrategy

from reinforge.bot.aside import SetAside
from reinforge.bot.bot import Decision
from reinforge.errors import ReinforgeError, SettingsError
from reinforge.freqai.errors import PairError
from reinforge.freqai.live.candles import CandleWatch
from reinforge.freqai.live.guard import OrderGuard
from reinforge.settings.rl import RLSettings

logger = logging.getLogger(__name__)

_STARTING_CANDLES = 2


class Book(Protocol):
    """One decision for all pairs, at the timestamp `close`."""

    def is_waiting(self, awaited: Collection[str], close: float, now: float) -> bool: ...

    def decide(self, ready: Collection[str], pairs: Collection[str], close: int) -> None: ...


class PairReadiness:
    def __init__(
        self,
        strategy: IStrategy,
        rl: RLSettings,
        candles: CandleWatch,
        notify: Callable[[str], None],
    ) -> None:
        self._strategy, self._executes = strategy, rl.executes
        self._timeframe = strategy.config["timeframe"]
        self._seconds = timeframe_to_seconds(self._timeframe)
        self._candles = candles
        self.guard = OrderGuard(strategy, rl, notify)
        self._aside = SetAside(60 * rl.model_wait_minutes, notify)
        self._closes: dict[str, float] = {}  # of each pair's present candle
        self._decided: set[str] = set()  # in this loop
        self._halted: set[str] = set()  # by their latest decision
        self._mistakes: dict[str, SettingsError] = {}
        self._start_ends = 0.0  # a timestamp, from the first loop on

    def analyze(
        self,
        original: Callable[[list[str]], None],
        pairs: list[str],
        awaited: Collection[str],
        book: Book | None = None,
    ) -> None:
        """Have freqtrade analyse the pairs that have their candles, and tell the guard of all.

        The `awaited` pairs wait for a later loop, since their model is catching up. All the
        pairs of a `book` wait for each other.
        """
        now = time.time()
        self._start_ends = self._start_ends or now + _STARTING_CANDLES * self._seconds
        self._closes = {pair: self._candles.close(pair, now) for pair in pairs}
        self._aside.keep_only(pairs)
        self._candles.keep_only(pairs)
        ready, unsafe = [], set()
        for pair in pairs:
            if (shortfall := self._candles.shortfall(pair, now)) is None and pair not in awaited:
                ready.append(pair)
            elif shortfall is None or shortfall.is_awaited:
                unsafe.add(pair)
            else:
                cause, _, may_pass, is_blind = shortfall
                self._aside.add(pair, self._closes[pair], cause, may_pass, keeps_trade=is_blind)
        if book and ready:
            close = round(max(self._closes[pair] for pair in ready))
            if book.is_waiting(unsafe, close, now):
                ready, unsafe = [], unsafe | set(ready)
            book.decide(ready, pairs, close)

        self._decided.clear()
        original(ready)
        current = set(filter(self._is_analysed, ready))
        self._refuse_mistake(pairs, now)
        for pair in ready:
            if pair not in current:  # freqtrade has logged why, and tries again in its next loop
                self._aside.add(pair, self._closes[pair], "The strategy raised an error.", True)
            elif pair in self._decided:
                self._aside.remove(pair)
        self._aside.announce()
        # A strategy whose orders are worked has exits of its own, as long as it can be analysed.
        unsafe |= current if self._executes else set()
        leaving = set(filter(self.needs_exit, pairs)) - unsafe
        self.guard.begin_loop(current - self._halted, leaving, current & self._halted)

    def note_decision(self, pair: str, decision: Decision) -> None:
        self._start_ends = -1.0
        if decision.halt:
            self._halted.add(pair)
        else:
            self._halted.discard(pair)
        if cause := decision.halt or decision.gap:
            # As in a backtest, missing features close the trade only once they halt the pair.
            self._aside.add(pair, self._close(pair), cause, not decision.halt, keeps_trade=True)
        else:
            self._decided.add(pair)

    def note_failure(self, pair: str, error: Exception) -> None:
        is_known = isinstance(error, ReinforgeError)
        if not is_known and pair not in self._aside:
            logger.error("%s cannot be decided on.", pair, exc_info=error)
        if isinstance(error, SettingsError):
            self._mistakes[pair] = error
        cause = str(error) if is_known else f"{type(error).__name__}: {error}"
        self._aside.add(pair, self._close(pair), cause)

    def needs_exit(self, pair: str) -> bool:
        return self._aside.needs_exit(pair, self._close(pair))

    def _close(self, pair: str) -> float:
        """A strategy may also ask the model about a pair that is not in the loop's list."""
        return self._closes.get(pair) or self._candles.close(pair, time.time())

    def _is_analysed(self, pair: str) -> bool:
        frame, _ = self._strategy.dp.get_analyzed_dataframe(pair, self._timeframe)
        opened = self._close(pair) - self._seconds
        return len(frame) > 0 and frame["date"].iloc[-1].timestamp() > opened - self._seconds / 2

    def _refuse_mistake(self, pairs: list[str], now: float) -> None:
        """Stop a bot that has just started, if its config fits none of its pairs."""
        if now > self._start_ends or not pairs or not set(pairs) <= set(self._mistakes):
            return
        errors = [self._mistakes[pair] for pair in pairs]
        if Trade.get_open_trade_count():  # they need a bot, and the config served before
            errors = [error for error in errors if not isinstance(error, PairError)]
        if errors:  # freqtrade only logs what a strategy raises, and runs on
            raise FreqtradeException(f"The bot stops, and leaves its trades open. {errors[0]}")
        self._start_ends = -1.0
