"""A bot's fills, split so that its ledger books each part of an order once.

freqtrade keeps one fill for each order, which grows and moves in time as the order fills, and it
may hear of one only after the candle was saved.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from reinforge.records.fills import Fill
from reinforge.records.trades import TradeRecord

_ROUNDING = 1e-9
_Part = tuple[float, float, float]  # a time, a price and an unsigned amount


def as_booked(
    trades: Sequence[TradeRecord], saved: pd.DataFrame, complete_from: float, first: float
) -> list[TradeRecord]:
    """Return `trades` with the `saved` fills as they were, and what is new no earlier than `first`.

    A fill before `complete_from` that is not among the saved ones is taken to be booked already.
    Both are timestamps.
    """
    parts: dict[str, list[_Part]] = defaultdict(list)
    for order, date, price, amount in saved[["order_id", "date", "price", "amount"]].to_numpy():
        parts[order].append((date.timestamp(), price, abs(amount)))

    def split(fill: Fill) -> list[Fill]:
        known = parts.get(fill.order_id, [])
        is_as_it_was = not fill.order_id or (not known and fill.time < complete_from)
        return [fill] if is_as_it_was else _split(fill, known, first)

    booked = []
    for trade in trades:
        fills = sorted((part for fill in trade.fills for part in split(fill)), key=lambda f: f.time)
        booked.append(trade._replace(fills=fills, closed=max(trade.closed, fills[-1].time)))
    return booked


def _split(fill: Fill, known: list[_Part], first: float) -> list[Fill]:
    whole = abs(fill.amount)
    rest = whole - sum(amount for _, _, amount in known)
    if rest > _ROUNDING * whole:
        value = whole * fill.price - sum(price * amount for _, price, amount in known)
        known = [*known, (max(fill.time, first), value / rest if known else fill.price, rest)]
    return [
        fill._replace(
            time=moment,
            price=price,
            amount=math.copysign(amount, fill.amount),
            fee=fill.fee * amount * price / (whole * fill.price),
        )
        for moment, price, amount in known
    ]
