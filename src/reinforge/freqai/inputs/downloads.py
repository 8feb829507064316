"""A bot's second connection to the exchange, for the downloads of its other threads.

On freqtrade's own, a download holds the lock that the trading thread needs for its candles, and a
reload cannot close it meanwhile.
"""

import threading
from copy import deepcopy
from weakref import WeakKeyDictionary

import pandas as pd
from freqtrade.enums import CandleType, RunMode
from freqtrade.exceptions import DependencyException
from freqtrade.exchange import Exchange
from freqtrade.resolvers import ExchangeResolver
from freqtrade.strategy import IStrategy

from reinforge.errors import DataError
from reinforge.parallel.stopping import Stopped


class DownloadError(DataError):
    """The exchange did not give what it should have. Another try may succeed."""


class _Connection:
    def __init__(self) -> None:
        self.lock, self.is_closed = threading.Lock(), False
        self.exchange: Exchange | None = None

    def close_if_idle(self) -> None:
        if self.is_closed and self.lock.acquire(blocking=False):
            try:
                if self.exchange:
                    self.exchange.close()
                self.exchange = None
            finally:
                self.lock.release()


_connections: WeakKeyDictionary[Exchange, _Connection] = WeakKeyDictionary()  # by the bot's own


def download(
    strategy: IStrategy,
    pair: str,
    timeframe: str,
    kind: CandleType,
    since: float,
    until: float | None = None,
) -> pd.DataFrame:
    """Return the exchange's candles between two timestamps. Not for the trading thread."""
    trading = strategy.dp._exchange
    assert trading is not None
    connection = _connections.setdefault(trading, _Connection())
    try:
        with connection.lock:
            if connection.is_closed:
                raise Stopped
            own = connection.exchange = connection.exchange or _connect(strategy)
            own._markets = trading.markets
            own._api_async.set_markets_from_exchange(trading._api)
            until_ms = int(1000 * until) if until else None
            return own.get_historic_ohlcv(pair, timeframe, int(1000 * since), kind, False, until_ms)
    except DependencyException as error:
        raise DownloadError(f"{pair}'s history cannot be downloaded: {error}") from error
    finally:
        connection.close_if_idle()


def stop_downloads(strategy: IStrategy) -> None:
    """It does not wait: a download under way closes the connection when it ends."""
    if trading := strategy.dp._exchange:
        connection = _connections.setdefault(trading, _Connection())
        connection.is_closed = True
        connection.close_if_idle()


def _connect(strategy: IStrategy) -> Exchange:
    # As `freqtrade download-data` connects: without keys or a websocket.
    config = strategy.config | {"runmode": RunMode.UTIL_EXCHANGE, "dry_run": True}
    config["exchange"] = deepcopy(config["exchange"])
    return ExchangeResolver.load_exchange(config, validate=False)
