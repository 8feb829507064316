"""Each pair's rules, and whether it is listed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from math import floor, inf, log10
from typing import Any

import numpy as np

from reinforge.offline.binance.faults import Faults, Limits
from reinforge.offline.exchange import currencies, is_futures, symbol_of
from reinforge.offline.feed import Feed

TRADING, UNLISTED, HALTED, DELISTED = "TRADING", "UNLISTED", "BREAK", "SETTLING"
Bracket = dict[str, float]  # a leverage tier, as Binance sends it

_MIN_VALUE = 5.0
_MIN_VALUE_BY_QUOTE = {"BTC": 0.0001, "ETH": 0.001, "BNB": 0.01}
_MIN_VALUE_BY_CONTRACT = {"BTC": 100.0, "ETH": 20.0}
_TIERS_OF_A_NEW_COIN = [
    {
        "bracket": 1,
        "initialLeverage": 10,
        "notionalFloor": 0,
        "notionalCap": 1e6,
        "maintMarginRatio": 0.05,
        "cum": 0.0,
    }
]
_NEVER, _NOTICE_MS = 4133404800000, 7 * 24 * 3600 * 1000  # of a delisting
_MOST = "1000000000000"


@dataclass(frozen=True)
class Rules:
    min_value: float
    min_amount: float
    amount_step: float
    price_step: float
    max_leverage: int | None = None


def usual_rules(pair: str, feed: Feed, start: int) -> Rules:
    """Binance's limits are not stored with its candles, so these follow its custom.

    The price step is that of the candles. The amount step is a power of ten that is worth about
    the least order on futures, and a tenth of that on spot.
    """
    base, quote = currencies(pair)
    min_value = _MIN_VALUE_BY_QUOTE.get(quote, _MIN_VALUE)
    if ":" in pair:
        min_value = _MIN_VALUE_BY_CONTRACT.get(base, min_value)
    price = feed.price(pair, start)
    step = max(10.0 ** floor(log10(min_value * (1 if ":" in pair else 0.2) / price)), 1e-8)
    times, rows = feed.candles(pair)
    prices = rows[max(int(times.searchsorted(start)) - 500, 0) :, :4]
    fewest = min(max(-floor(log10(price / 1000)), 0), 8)
    decimals = next((n for n in range(fewest, 8) if np.array_equal(prices.round(n), prices)), 8)
    return Rules(min_value, min(step, 1.0), min(step, 1.0), 10.0**-decimals)


def with_limits(rules: Rules, limits: Limits | None) -> Rules:
    changed = replace(rules, **limits.model_dump(exclude_none=True)) if limits else rules
    return replace(changed, min_amount=max(changed.min_amount, changed.amount_step))


class Markets:
    def __init__(self, rules: Mapping[str, Rules], feed: Feed, faults: Faults) -> None:
        self.rules, self._faults = rules, faults
        self.is_futures = is_futures(list(rules))
        self.pair_of = {symbol_of(pair): pair for pair in rules}
        self.listed: dict[str, int] = {}
        self.delisted: dict[str, int] = {}
        for pair in rules:
            times, _ = feed.candles(pair)
            listings = (fault.period[0] for fault in faults.of("listing", pair))
            delistings = (fault.period[0] for fault in faults.of("delisting", pair))
            self.listed[pair] = int(max([times[0], *listings]))
            self.delisted[pair] = int(min([times[-1] + feed.candle_ms, *delistings]))
        self._tiers = _stored_tiers(list(rules)) if self.is_futures else {}

    def status(self, pair: str, now: int) -> str:
        if now < self.listed[pair]:
            return UNLISTED
        if now >= self.delisted[pair]:
            return DELISTED if self.is_futures else HALTED
        return HALTED if self._faults.active(["halt"], pair, now) else TRADING

    def brackets(self, pair: str, now: int) -> list[Bracket]:
        cut = self._faults.active(["leverage_cut"], pair, now)
        limits = (self.rules[pair].max_leverage, cut.leverage if cut else None)
        most = min((limit for limit in limits if limit is not None), default=inf)
        return [
            tier | {"initialLeverage": min(tier["initialLeverage"], most)}
            for tier in (self._tiers[pair] if most else [])
        ]

    def maintenance(self, pair: str, value: float) -> Bracket:
        return next(
            (tier for tier in self._tiers[pair] if value < tier["notionalCap"]),
            self._tiers[pair][-1],
        )

    def is_leaving(self, pair: str, now: int) -> bool:
        """Whether its delisting is announced. The end of the stored candles never is."""
        return bool(self._faults.of("delisting", pair)) and self.delisted[pair] - now < _NOTICE_MS

    def exchange_info(self, now: int) -> dict[str, Any]:
        listed = (pair for pair in self.rules if self.status(pair, now) != UNLISTED)
        return {"symbols": [self._describe(pair, now) for pair in listed]}

    def _describe(self, pair: str, now: int) -> dict[str, Any]:
        (base, quote), rules = currencies(pair), self.rules[pair]
        tick, least = text(rules.price_step), text(rules.min_value)
        lot = {"stepSize": text(rules.amount_step), "minQty": text(rules.min_amount)}
        filters = [
            {"filterType": "PRICE_FILTER", "tickSize": tick, "minPrice": tick, "maxPrice": _MOST},
            {"filterType": "LOT_SIZE", **lot, "maxQty": _MOST},
        ]
        market = {
            "symbol": base + quote,
            "status": self.status(pair, now),
            "baseAsset": base,
            "quoteAsset": quote,
            "baseAssetPrecision": 8,
            "quotePrecision": 8,
        }
        if not self.is_futures:
            return market | {
                "orderTypes": ["LIMIT", "LIMIT_MAKER", "MARKET", "STOP_LOSS", "STOP_LOSS_LIMIT"],
                "filters": [*filters, {"filterType": "NOTIONAL", "minNotional": least}],
            }
        return market | {
            "contractType": "PERPETUAL",
            "marginAsset": quote,
            "onboardDate": self.listed[pair],
            "deliveryDate": self.delisted[pair] if self.is_leaving(pair, now) else _NEVER,
            "orderTypes": ["LIMIT", "MARKET", "STOP", "STOP_MARKET"],
            "filters": [*filters, {"filterType": "MIN_NOTIONAL", "notional": least}],
        }


def text(number: float) -> str:
    """Binance sends its numbers as strings with eight decimals."""
    return f"{number:.8f}"


def _stored_tiers(pairs: Sequence[str]) -> dict[str, list[Bracket]]:
    known = json.loads((files("freqtrade.exchange") / "binance_leverage_tiers.json").read_bytes())
    return {
        pair: [tier["info"] for tier in known.get(pair, [])] or _TIERS_OF_A_NEW_COIN
        for pair in pairs
    }
