"""Which orders a pair's market takes."""

from collections.abc import Sequence

import numpy as np
from ccxt import DECIMAL_PLACES, TICK_SIZE
from freqtrade.exchange import Exchange, market_is_active

_VAST_PRICE = 1e15  # at which the limit on an order's amount outweighs that on its cost
_PRICE_MOVE = 1.05  # between a close and the order
_ENDED = ("SETTLING", "DELIVERED", "CLOSE")  # in Binance's words. ccxt has only "not active"


class LeastOrders:
    """The least that freqtrade orders of each pair, and the least that it leaves in a trade."""

    def __init__(self, exchange: Exchange, pairs: Sequence[str]) -> None:
        self._values, self._amounts, self._steps = np.array(
            [_limits(exchange, pair) for pair in pairs]
        ).T
        self._steps = np.maximum(self._steps, 1e-12)

    def amounts(self, prices: np.ndarray) -> np.ndarray:
        """Return (pairs,) in whole steps, so that no larger amount is rounded below it."""
        least = np.fmax(_PRICE_MOVE * self._values / prices, self._amounts)
        return np.maximum(np.ceil(least / self._steps - 1e-9), 1) * self._steps


def least_stake(exchange: Exchange, pair: str, leverage: float) -> tuple[float, float]:
    """Return the limits on cost and, for a unit of price, on amount, with freqtrade's reserves."""

    def at(price: float) -> float:
        return exchange.get_min_pair_stake_amount(pair, price, -1, leverage) or 0.0

    return at(0), (at(2 * _VAST_PRICE) - at(_VAST_PRICE)) / _VAST_PRICE


def _limits(exchange: Exchange, pair: str) -> tuple[float, float, float]:
    if pair not in exchange.markets:
        return 0.0, 0.0, 0.0
    step = exchange.get_precision_amount(pair)
    if step is not None and exchange.precisionMode == DECIMAL_PLACES:
        step = 10.0**-step
    elif step is None or exchange.precisionMode != TICK_SIZE:
        step = 0.0
    return *least_stake(exchange, pair, 1.0), step * (exchange.get_contract_size(pair) or 1)


def is_trading(exchange: Exchange, pair: str) -> bool:
    """Whether the pair is neither delisted nor halted."""
    return pair in exchange.markets and market_is_active(exchange.markets[pair])


def is_settled(exchange: Exchange, pair: str) -> bool:
    """Whether a contract has ended for good. A halted one has not."""
    market = exchange.markets.get(pair)
    return market is None or (market.get("info") or {}).get("status") in _ENDED


def is_large_enough(exchange: Exchange, pair: str, amount: float, price: float) -> bool:
    """Whether an order meets the least amount and the least value.

    freqtrade checks an entry before it rounds the amount down to the market's step, and of a
    reduction only what remains.
    """
    limits, contract = exchange.markets[pair]["limits"], exchange.get_contract_size(pair) or 1
    rounded = exchange.amount_to_contract_precision(pair, amount)
    least_amount, least_value = ((limits[key]["min"] or 0) * contract for key in ("amount", "cost"))
    return rounded > 0 and rounded * (1 + 1e-9) >= max(least_amount, least_value / price)
