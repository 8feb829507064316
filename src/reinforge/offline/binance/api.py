"""Binance's REST interface, public and private, with the faults that are due."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, get_args

from freqtrade.exceptions import FreqtradeException

from reinforge.offline.binance import replies
from reinforge.offline.binance.account import Account
from reinforge.offline.binance.faults import Fault, Faults, RequestFault, Script
from reinforge.offline.binance.ledger import Ledger, read_ledger
from reinforge.offline.binance.markets import (
    TRADING,
    UNLISTED,
    Markets,
    Rules,
    text,
    usual_rules,
    with_limits,
)
from reinforge.offline.binance.orders import Order
from reinforge.offline.exchange import Query, Refusal, not_served, symbol_of
from reinforge.offline.feed import Feed, now_ms

Route = Callable[[Query], Any]

_TIMEOUT_SECONDS = 10  # ccxt's
_WEEK_MS = 7 * 24 * 3600 * 1000
_FAILURES = {
    "rate_limit": (-1003, "Too many requests.", HTTPStatus.TOO_MANY_REQUESTS),
    "server_error": (
        -1001,
        "Internal error; unable to process your request. Please try again.",
        HTTPStatus.SERVICE_UNAVAILABLE,
    ),
    **dict.fromkeys(
        ("timeout", "lost_answer"),
        (-1007, "Timeout waiting for the backend. Status unknown.", HTTPStatus.REQUEST_TIMEOUT),
    ),
}


class Binance:
    """`serve` is for the loopback exchange. The account lives in `folder`, and outlasts a kill."""

    def __init__(
        self,
        feed: Feed,
        pairs: Sequence[str],
        script: Script,
        folder: Path,
        deposits: Mapping[str, float],
        fees: tuple[float, float],
        skip_to: Callable[[float], None],
    ) -> None:
        """`fees` are the taker's and the maker's. `skip_to` moves the clock on to a moment."""
        self._feed, self._skip_to, self._lock = feed, skip_to, threading.Lock()
        past, self._ledger = list(read_ledger(folder)), Ledger(folder)
        known = {each["pair"]: Rules(**each["rules"]) for each in past if each["event"] == "rules"}
        usual = {pair: known.get(pair) or usual_rules(pair, feed, now_ms()) for pair in pairs}
        rules = {pair: with_limits(usual[pair], script.markets.get(pair)) for pair in pairs}
        feed.spreads |= {pair: rules[pair].price_step for pair in pairs}
        self._faults = Faults(script.faults)
        self._markets = Markets(rules, feed, self._faults)
        self._account = account = Account(
            self._markets, feed, self._faults, self._ledger, fees, past
        )
        account.advance(now_ms())
        for asset, amount in () if known else deposits.items():
            account.record("deposit", asset=asset, amount=amount)
        for pair in sorted(usual.keys() - known.keys()):
            account.record("rules", pair=pair, rules=asdict(usual[pair]))
        self._ledger.flush()
        self._routes = self._make_routes()
        self._is_busy = True  # a bot that has just started may ask for its candles again
        self._failure: Exception | None = None

    def serve(self, method: str, name: str, query: Query) -> Any:
        if (method, name) not in self._routes:
            raise not_served(name)
        (kind, route), arrived = self._routes[method, name], time.time()
        is_history = kind == "candles" and "startTime" in query
        with self._lock:
            try:
                fault = self._meet({kind, "history"} if is_history else {kind}, query)
                is_carried_out = not fault or fault.kind in ("slow", "empty", "lost_answer")
                answer = route(query) if is_carried_out else None
            except Refusal as refusal:
                self._is_busy |= name.lower().endswith("order")
                raise replies.as_ccxt_reads_it(refusal, self._markets.is_futures) from None
            except Exception as error:
                self._failure = error
                raise
            finally:
                self._ledger.flush()
        if not fault:
            return answer
        if fault.kind == "slow" and fault.requests == ("history",):
            threading.Event().wait(fault.seconds)  # the bot's loop goes on beside a download
        elif fault.kind in ("slow", "timeout", "lost_answer"):
            self._skip_to(arrived + (fault.seconds or _TIMEOUT_SECONDS))
        if fault.kind in _FAILURES:
            raise Refusal(*_FAILURES[fault.kind])
        return _emptied(answer) if fault.kind == "empty" else answer

    def end_loop(self) -> bool:
        """Note that the bot has finished a loop. Return whether it left something to follow up."""
        if self._failure:  # the bot took it for a bad connection, which would falsify the replay
            raise FreqtradeException(f"The stand-in exchange failed: {self._failure!r}")
        with self._lock:
            account = self._account
            account.advance(now_ms())
            account.record("loop", unprotected=account.unprotected())
            self._ledger.flush()
            was_busy, self._is_busy = self._is_busy, False
            return was_busy or any(order.held_until for order in account.open_orders.values())

    def next_fill(self, until: float) -> float:
        """Return `until`, or the second after an earlier fill, which a real bot sees at once."""
        with self._lock:
            moment = self._account.next_fill(int(1000 * until))
        return min(moment / 1000 + 1, until) if moment else until

    def _make_routes(self) -> dict[tuple[str, str], tuple[str, Route]]:
        """By method and name: the kind of request, as a fault names it, and its answer."""
        public, account, markets = self._feed.endpoints(), self._account, self._markets
        balances = replies.futures_balances if markets.is_futures else replies.spot_balances
        reading: dict[str, dict[str, Route]] = {
            "markets": {
                "time": public["time"],
                "exchangeInfo": lambda query: markets.exchange_info(account.now),
                "leverageBracket": self._brackets,
                "delist-schedule": self._delistings,
            },
            "candles": {
                "klines": partial(self._klines, public["klines"]),
                "markPriceKlines": partial(self._klines, public["markPriceKlines"]),
                "fundingRate": public["fundingRate"],
            },
            "prices": {
                "depth": partial(self._depth, public["depth"]),
                "24hr": partial(self._tickers, public["24hr"]),
                "bookTicker": partial(self._tickers, public["bookTicker"]),
                "premiumIndex": self._marks,
            },
            "account": {
                "account": lambda query: balances(account),
                "positionRisk": lambda query: replies.positions(account),
                "dual": lambda query: {"dualSidePosition": False},
                "multiAssetsMargin": lambda query: {"multiAssetsMargin": False},
                "order": lambda query: replies.order_reply(self._order(query, -2013)),
                "algoOrder": lambda query: replies.order_reply(self._order(query, -2013)),
                "allOrders": self._all_orders,
                "myTrades": partial(self._history, "fill", replies.fill_reply),
                "userTrades": partial(self._history, "fill", replies.fill_reply),
                "income": partial(self._history, "funding", replies.funding_reply),
            },
        }
        changing = {
            ("POST", "order"): self._place,
            ("POST", "algoOrder"): self._place,
            ("DELETE", "order"): self._cancel,
            ("DELETE", "algoOrder"): self._cancel,
            ("POST", "leverage"): self._set_leverage,
            ("POST", "marginType"): self._set_margin_mode,
        }
        return {key: ("orders", route) for key, route in changing.items()} | {
            ("GET", name): (requests, route)
            for requests, routes in reading.items()
            for name, route in routes.items()
        }

    def _meet(self, requests: set[str], query: Query) -> Fault | None:
        """Bring the account up to date, and return the fault that the request meets."""
        account, pair = self._account, self._markets.pair_of.get(query.get("symbol", ""))
        account.advance(now_ms())
        if "symbol" in query and (not pair or self._markets.status(pair, account.now) == UNLISTED):
            raise Refusal(-1121, "Invalid symbol.")
        is_data = requests & {"candles", "prices"}
        kinds = [kind for kind in get_args(RequestFault) if is_data or kind != "empty"]
        if fault := self._faults.active(kinds, pair, account.now, requests, query.get("interval")):
            account.note_fault(fault, pair)
            self._is_busy = True
        return fault

    def _pair(self, query: Query) -> str:
        return self._markets.pair_of[query["symbol"]]

    def _klines(self, route: Route, query: Query) -> list[list[Any]]:
        pair, now = self._pair(query), self._account.now
        listed, end = self._markets.listed[pair], self._markets.delisted[pair]
        if "startTime" in query:
            query = {**query, "startTime": str(max(int(query["startTime"]), listed))}
        rows = [row for row in route(query) if listed <= row[-1] and row[0] < end]
        if late := self._faults.active(["late_candle"], pair, now, timeframe=query["interval"]):
            self._account.note_fault(late, pair)
            self._is_busy = True
            return [row for row in rows if row[-1] + 1 < late.period[0]]
        return rows

    def _depth(self, route: Route, query: Query) -> Any:
        is_open = self._markets.status(self._pair(query), self._account.now) == TRADING
        return route(query) if is_open else _emptied(route(query))

    def _tickers(self, route: Route, query: Query) -> Any:
        if "symbol" in query:
            return route(query)
        now = self._account.now
        return [
            row for row in route(query) if self._markets.status(self._pair(row), now) == TRADING
        ]

    def _listed(self) -> list[str]:
        markets = self._markets
        return [pair for pair in markets.rules if self._account.now >= markets.listed[pair]]

    def _marks(self, query: Query) -> Any:
        now = self._account.now
        rows = {
            pair: {"symbol": symbol_of(pair), "markPrice": text(self._feed.price(pair, now))}
            for pair in self._listed()
        }
        return rows[self._pair(query)] if "symbol" in query else list(rows.values())

    def _brackets(self, query: Query) -> list[replies.Reply]:
        return [
            {"symbol": symbol_of(pair), "brackets": brackets}
            for pair in self._listed()
            if (brackets := self._markets.brackets(pair, self._account.now))
        ]

    def _delistings(self, query: Query) -> list[replies.Reply]:
        return [
            {"delistTime": self._markets.delisted[pair], "symbols": [symbol_of(pair)]}
            for pair in self._listed()
            if self._markets.is_leaving(pair, self._account.now)
        ]

    def _order(self, query: Query, code: int) -> Order:
        order = self._account.orders.get(int(query.get("orderId", query.get("algoId", 0))))
        if not order or order.pair != self._pair(query) or order.is_algo != ("algoId" in query):
            raise Refusal(code, "Order does not exist.")
        return order

    def _all_orders(self, query: Query) -> list[replies.Reply]:
        return [
            replies.order_reply(order)
            for order in self._account.orders.values()
            if order.pair == self._pair(query) and not order.is_algo
            if self._is_asked_for(order.created, query, within_a_week=self._markets.is_futures)
        ]

    def _history(self, kind: str, reply: Callable[[Any], Any], query: Query) -> list[Any]:
        events = self._account.history[kind, self._pair(query)]
        return [reply(each) for each in events if self._is_asked_for(each["time"], query)]

    def _is_asked_for(self, moment: int, query: Query, within_a_week: bool = False) -> bool:
        start = int(query.get("startTime", 0))
        end = start + _WEEK_MS if start and within_a_week else self._account.now
        return start <= moment <= int(query.get("endTime", end))

    def _place(self, query: Query) -> replies.Reply:
        order = self._account.place(query, self._pair(query))
        self._is_busy |= not order.stop
        reply = replies.order_reply(order)
        if not self._markets.is_futures:
            fills = self._account.history["fill", order.pair]
            reply["fills"] = [replies.fill_reply(f) for f in fills if f["order"] == order.id]
        return reply

    def _cancel(self, query: Query) -> replies.Reply:
        order = self._account.cancel(self._order(query, -2011))
        self._is_busy = True
        if order.is_algo:
            return {"algoId": order.id, "code": "200", "msg": "success"}
        return replies.order_reply(order)

    def _set_leverage(self, query: Query) -> replies.Reply:
        self._account.set_leverage(self._pair(query), int(query["leverage"]))
        return {"symbol": query["symbol"], "leverage": int(query["leverage"])}

    def _set_margin_mode(self, query: Query) -> replies.Reply:
        self._account.set_margin_mode(self._pair(query), query["marginType"] == "ISOLATED")
        return {"code": 200, "msg": "success"}


def _emptied(answer: Any) -> Any:
    if isinstance(answer, list):
        return []
    if "bids" in answer:
        return answer | {"bids": [], "asks": []}
    return {"symbol": answer["symbol"]}
