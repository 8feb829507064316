"""A stand-in for Binance on 127.0.0.1, so that freqtrade runs with no network and no keys."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import ccxt

from reinforge.errors import ReinforgeError

HOST = "127.0.0.1"

# From a request's query to its answer, by the last part of the request's path.
Endpoints = Mapping[str, Callable[[Mapping[str, str]], Any]]


@contextmanager
def loopback_exchange(
    pairs: Sequence[str], endpoints: Endpoints | None = None
) -> Iterator[dict[str, Any]]:
    """Serve `pairs` on a free port, and yield the `exchange` config that points freqtrade at it."""
    markets = {"symbols": [_market(pair) for pair in pairs]}
    routes = {"exchangeInfo": lambda query: markets, **(endpoints or {})}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            route = routes.get(url.path.rpartition("/")[2])
            refusal = {"code": -1000, "msg": f"The loopback exchange does not serve {url.path}"}
            body = json.dumps(route(dict(parse_qsl(url.query))) if route else refusal).encode()
            self.send_response(HTTPStatus.OK if route else HTTPStatus.NOT_FOUND)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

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
            "options": {"fetchMarkets": {"types": ["linear" if is_futures(pairs) else "spot"]}},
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
