"""A stand-in for Binance on 127.0.0.1, so that freqtrade runs with no network and no keys."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import ccxt

from reinforge.errors import ReinforgeError

CLOSE_AT_ONCE = {"timeout_on_exit": 0}  # ccxt would wait 250 ms for TLS connections to end
HOST = "127.0.0.1"

Query = Mapping[str, str]
# From a request's method, the last part of its path and its query, to the answer.
Serve = Callable[[str, str, Query], Any]


class Refusal(Exception):
    """An answer with one of Binance's error codes."""

    def __init__(self, code: int, message: str, status: int = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.code, self.message, self.status = code, message, status


@contextmanager
def loopback_exchange(pairs: Sequence[str], serve: Serve | None = None) -> Iterator[dict[str, Any]]:
    """Serve `pairs` on a free port, and yield the `exchange` config that points freqtrade at it.

    Without `serve` it only lists them, with no limits, which is all that a backtest asks for.
    """
    answer = serve or without_limits(pairs, {})

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # a new connection costs more than most answers
        disable_nagle_algorithm, wbufsize = True, -1

        def reply(self) -> None:
            url = urlsplit(self.path)
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            query = dict(parse_qsl(url.query) + parse_qsl(form))
            status: int = HTTPStatus.OK
            try:
                content = answer(self.command, url.path.rpartition("/")[2], query)
            except Refusal as refusal:
                status, content = refusal.status, {"code": refusal.code, "msg": refusal.message}
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = reply

        def handle(self) -> None:
            with suppress(ConnectionError):  # the client has ended
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:
            """Requests would drown freqtrade's own log."""

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield _exchange_config(pairs, server.server_address[1])
        finally:
            server.shutdown()
            thread.join()


def without_limits(
    pairs: Sequence[str],
    endpoints: Mapping[str, Callable[[Query], Any]],
    has_ended: Callable[[str], bool] = lambda pair: False,
) -> Serve:
    """Serve `endpoints`, and markets that take an order of any size.

    They are always listed, but for a contract that `has_ended`.
    """

    def markets(query: Query) -> dict[str, Any]:
        ended = {pair: {"status": "SETTLING"} for pair in pairs if ":" in pair and has_ended(pair)}
        return {"symbols": [_market(pair) | ended.get(pair, {}) for pair in pairs]}

    routes = {"exchangeInfo": markets, **endpoints}

    def serve(method: str, name: str, query: Query) -> Any:
        if name not in routes:
            raise not_served(name)
        return routes[name](query)

    return serve


def not_served(name: str) -> Refusal:
    return Refusal(-1000, f"The loopback exchange does not serve {name}", HTTPStatus.NOT_FOUND)


def symbol_of(pair: str) -> str:
    return "".join(currencies(pair))


def is_futures(pairs: Sequence[str]) -> bool:
    kinds = {":" in pair for pair in pairs}
    if len(kinds) != 1:
        raise ReinforgeError(
            f"Give either spot pairs, like BTC/USDT, or futures, like BTC/USDT:USDT. Got {pairs}."
        )
    return kinds.pop()


def currencies(pair: str) -> tuple[str, str]:
    base, _, quote = pair.partition(":")[0].partition("/")
    if not (base and quote):
        raise ReinforgeError(f"{pair} is not a pair. Write it like BTC/USDT or BTC/USDT:USDT.")
    return base, quote


def _exchange_config(pairs: Sequence[str], port: int) -> dict[str, Any]:
    # Every one of ccxt's addresses is replaced, so that no request can leave the machine.
    urls = {
        name: f"http://{HOST}:{port}{urlsplit(url).path}"
        for name, url in ccxt.binance().urls["api"].items()
    }
    return {
        "name": "binance",
        "pair_whitelist": list(pairs),
        "enable_ws": False,
        "only_from_ccxt": True,
        "ccxt_config": {
            "urls": {"api": urls},
            "enableRateLimit": False,
            **CLOSE_AT_ONCE,
            "options": {
                "fetchMarkets": {"types": ["linear" if is_futures(pairs) else "spot"]},
                "fetchCurrencies": False,
                "fetchMargins": False,
            },
        },
    }


def _market(pair: str) -> dict[str, Any]:
    base, quote = currencies(pair)
    finest, most = "0.00000001", "1000000000000"
    market = {
        "symbol": base + quote,
        "status": "TRADING",
        "baseAsset": base,
        "quoteAsset": quote,
        "baseAssetPrecision": 8,
        "quotePrecision": 8,
        "filters": [
            {
                "filterType": "PRICE_FILTER",
                "tickSize": finest,
                "minPrice": finest,
                "maxPrice": most,
            },
            {"filterType": "LOT_SIZE", "stepSize": finest, "minQty": finest, "maxQty": most},
        ],
    }
    if ":" in pair:
        market |= {"contractType": "PERPETUAL", "marginAsset": quote}
    return market
