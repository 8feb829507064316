"""Noting each order that one bot sends, for the comparison with its backtest."""

import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from freqtrade.strategy import IStrategy

from reinforge.freqai.internals import is_forced
from reinforge.records.orders import SentOrder, append_order

logger = logging.getLogger(__name__)


def log_orders(strategy: IStrategy, root: Path) -> None:
    """Wrap `create_order` of the strategy's exchange. Call it after anything else that does."""
    exchange = strategy.dp._exchange
    assert exchange is not None
    vars(exchange)["create_order"] = partial(_create_order, exchange.create_order, root)


def _create_order(original: Any, root: Path, **order: Any) -> Any:
    amount = order["amount"] if order["side"] == "buy" else -order["amount"]
    is_limit = order["ordertype"] == "limit"
    sent = SentOrder(time.time(), order["pair"], amount, order["rate"], is_limit, is_forced())
    try:
        placed = original(**order)
        sent = sent._replace(order_id=str(placed["id"]))
        return placed
    finally:
        try:
            append_order(root, sent)
        except OSError as error:  # raised, it would hide from freqtrade an order that was placed
            logger.error("%s's order cannot be recorded: %s", sent.pair, error)
