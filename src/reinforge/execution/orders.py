"""From a strategy's signals and the real position to the order that is being worked."""

from typing import Any, NamedTuple

from reinforge.data.pair import PairData
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT, FLAT, LONG, SHORT
from reinforge.sim.market import Rules
from reinforge.sim.observations import Position


class Order(NamedTuple):
    """What a pair is to hold, as known at a candle's close. Times are timestamps of closes."""

    seen: int = 0  # that close
    side: int = FLAT  # the position at it
    exposure: float = 0.0
    opened: int = 0  # the last close before its first fill, which tells one trade from the next
    target: int = FLAT  # the side that the strategy wants. The other side is closed first
    start: int = 0  # when the order was given, or 0 if there is none to work

    @property
    def adds(self) -> bool:
        return self.side in (FLAT, self.target)

    @property
    def left(self) -> float:
        """The share of the stake that is still to buy, or if it is negative, to sell."""
        if not self.start:
            return 0.0
        return self.target * (1 - self.exposure) if self.adds else -self.side * self.exposure

    def columns(self, rules: Rules, stake: float) -> dict[str, Any]:
        """Return what a run records of it: see `records.candles`."""
        return {
            "order": self.start,
            "order_candles": rules.execution_candles,
            "order_left": self.left * stake * rules.leverage,
        }

    def at(self, data: PairData, row: int, position: Position) -> "Order":
        """Return the order at the close of `row`, given this one from an earlier close."""
        assert data.signals is not None
        close, signals, side = int(data.closes[row]), int(data.signals[row]), int(position.side)
        if close == self.seen:
            return self
        entry = LONG if signals >> ENTER_LONG & 1 else SHORT if signals >> ENTER_SHORT & 1 else FLAT

        def exits(held: int) -> bool:
            return bool(signals >> (EXIT_LONG if held == LONG else EXIT_SHORT) & 1)

        if side == FLAT:  # an entry that was refused is dropped, as freqtrade drops it
            reverses = self.target == -self.side and not exits(self.target)
            target = entry or (self.target if reverses else FLAT)
            return Order(close, target=target, start=close if target else 0)

        least = least_order(data, row)
        opened = close - round(position.age * 60 * data.rules.candle_minutes)
        target, start = self.target, self.start
        if (side, opened) != (self.side, self.opened):  # an older trade is not ours to top up
            target, start = side, opened if position.age <= data.rules.execution_candles else 0
        elif target == side and position.exposure < self.exposure - least:
            start = 0  # what the user has sold is not bought back

        if target == side and exits(side):
            target, start = FLAT, close
        if target == side:
            start = 0 if entry == -side else start
        elif entry == side:
            target, start = side, close
        elif entry or exits(-side):
            target = entry
        if target == side and 1 - position.exposure < least:
            start = 0
        return Order(close, side, float(position.exposure), opened, target, start)


NO_ORDER = Order()


def least_order(data: PairData, row: int) -> float:
    """Return the least order at the close of `row`, as a share of the stake."""
    return max(data.rules.least_order, data.rules.least_amount * data.candles["close"][row])
