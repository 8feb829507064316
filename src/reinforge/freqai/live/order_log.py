"""Noting one bot's orders and its markets' rules, for the comparison with its backtest."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from freqtrade.exchange import Exchange
from freqtrade.strategy import IStrategy

from reinforge.freqai.internals import is_forced
from reinforge.records.markets import BotMarkets, PairMarket
from reinforge.records.orders import SentOrder, append_order

logger = logging.getLogger(__name__)


def log_orders(strategy: IStrategy, root: Path) -> None:
    """Wrap `create_order` of the strategy's exchange. Call it after anything else that does."""
    exchange = strategy.dp._exchange
    assert exchange is not None
    log = _OrderLog(exchange, root)
    vars(exchange)["create_order"] = partial(log.create_order, exchange.create_order)
    with _only_logged("The markets' rules"):
        log.note_markets(strategy.dp.current_whitelist())


class _OrderLog:
    def __init__(self, exchange: Exchange, root: Path) -> None:
        self._exchange, self._root, self._noted = exchange, root, set[str]()

    def create_order(self, original: Any, **order: Any) -> Any:
        pair, amount = order["pair"], order["amount"] * (1 if order["side"] == "buy" else -1)
        is_limit = order["ordertype"] == "limit"
        sent = SentOrder(time.time(), pair, amount, order["rate"], is_limit, is_forced())
        try:
            placed = original(**order)
            sent = sent._replace(order_id=str(placed["id"]))
            return placed
        finally:
            with _only_logged(f"{pair}'s order"):
                append_order(self._root, sent)
                self.note_markets([pair])

    def note_markets(self, pairs: Sequence[str]) -> None:
        exchange = self._exchange
        if not (new := [p for p in pairs if p not in self._noted and p in exchange.markets]):
            return
        tiers, known = exchange._leverage_tiers, BotMarkets.load_or_empty(self._root).pairs
        own = {p: PairMarket(**exchange.markets[p], leverage_tiers=tiers.get(p, [])) for p in new}
        fee = max(exchange.get_fee(new[0], taker_or_maker=kind) for kind in ("taker", "maker"))
        markets = BotMarkets(fee=fee, precision_mode=exchange.precisionMode, pairs=known | own)
        markets.save(BotMarkets.path(self._root))
        self._noted |= set(new)


@contextmanager
def _only_logged(what: str) -> Iterator[None]:
    """Raised, an error would hide from freqtrade an order that was placed."""
    try:
        yield
    except Exception as error:
        logger.error("%s cannot be recorded: %s", what, error)
