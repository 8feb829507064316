"""The orders that a bot is working. They are kept across restarts."""

import logging
from pathlib import Path

from reinforge.data.pair import PairData
from reinforge.execution.orders import NO_ORDER, Order
from reinforge.io.documents import Document
from reinforge.sim.observations import Positions

logger = logging.getLogger(__name__)


class StoredOrders(Document):
    pairs: dict[str, Order] = {}


class OpenOrders:
    def __init__(self, root: Path) -> None:
        self._path = root / "records" / "orders.json"
        self._orders = dict((StoredOrders.load(self._path) or StoredOrders()).pairs)

    def follow(self, data: PairData, positions: Positions) -> Order:
        """Return the pair's order at its last close, after the candles that the bot has missed."""
        order = before = self._orders.get(data.pair, NO_ORDER)
        last = len(data.frame) - 1
        first = max(last - data.rules.execution_candles, 0)  # any earlier order would be over
        if order.seen > data.closes[last]:  # a replay has gone back in time
            order = NO_ORDER
        elif order.seen:
            first = int(data.closes.searchsorted(order.seen))
        for row in range(first, last + 1):
            order = order.at(data, row, positions(row))
        self._orders[data.pair] = order
        if order != before and any((order.side, order.target, before.side, before.target)):
            try:
                StoredOrders(pairs=self._orders).save(self._path)
            except OSError as error:  # a full disk must not keep a trade from its exit
                logger.error("The orders under way cannot be saved: %s", error)
        return order
