"""One candle's part of a worked order, in the terms of freqtrade's signals and callbacks."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from freqtrade.persistence import LocalTrade, Order

FORCED_ENTRY = "force_entry"  # freqtrade's tag for a trade that the user has opened


class Slice(NamedTuple):
    close: float  # the timestamp at which it was decided
    held: float  # the exposure then
    wanted: float  # and after it
    enter_tag: str | None
    exit_tag: str | None

    @property
    def opens(self) -> bool:
        return bool(self.wanted) and not self.held

    def signals(self) -> list[Any]:
        """Return SIGNALS and TAGS. Only an order's first entry and its last exit are signals."""
        closes = not self.wanted
        flags = (
            self.opens and self.wanted > 0,
            closes and self.held > 0,
            self.opens and self.wanted < 0,
            closes and self.held < 0,
        )
        return [*map(int, flags), self.enter_tag, self.exit_tag]

    def adjustment(self, trade: LocalTrade, stake: float) -> float | None:
        """Return the stake to add or to take off. freqtrade asks many times in a candle."""
        side = -1 if trade.is_short else 1
        if min(side * self.held, side * self.wanted) <= 0 or trade.has_open_orders:
            return None
        if orders_since(trade, self.close):
            return None
        planned = side * (self.wanted - self.held)
        change = side * self.wanted * stake - trade.stake_amount
        if planned > 0 and trade.enter_tag == FORCED_ENTRY:
            return None
        # An earlier limit order may have filled since the close, and done this slice's work.
        return change if planned and change / (planned * stake) > 0.5 else None


def orders_since(trade: LocalTrade, moment: float) -> list[Order]:
    """Return the orders placed from that timestamp on, without the stops."""
    return [
        order
        for order in trade.orders
        if order.ft_order_side != "stoploss" and order.order_date_utc.timestamp() >= moment
    ]


def latest_tags(signals: pd.DataFrame) -> dict[tuple[str, int], np.ndarray]:
    """Return on each row the tag of the last signal, by "enter" or "exit" and the side."""
    tags = {}
    for kind in ("enter", "exit"):
        for side, name in ((1, "long"), (-1, "short")):
            rows = np.where(signals[f"{kind}_{name}"], np.arange(len(signals)), -1)
            own = np.r_[signals[f"{kind}_tag"].to_numpy(dtype=object), [None]]
            tags[kind, side] = own[np.maximum.accumulate(rows)]
    return tags


def make_slice(
    close: float, held: float, wanted: float, tags: dict[tuple[str, int], np.ndarray], row: int
) -> Slice:
    side = 1 if (held or wanted) > 0 else -1
    return Slice(close, held, wanted, tags["enter", side][row], tags["exit", side][row])
