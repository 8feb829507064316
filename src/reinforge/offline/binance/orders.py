"""An order, and the checks that Binance makes before it takes one."""

from dataclasses import dataclass
from decimal import Decimal

from reinforge.offline.binance.markets import Rules, text
from reinforge.offline.exchange import Query, Refusal

BUY, SELL = 1, -1
NEW, PARTLY, FILLED, CANCELED, EXPIRED = "NEW", "PARTIALLY_FILLED", "FILLED", "CANCELED", "EXPIRED"
FINISHED = "FINISHED"  # a futures stop that has placed its order

# Each reason's code and message on futures, and on spot.
_FILTER, _SPOT_ORDER = -1013, -2010
_REFUSALS = {
    "closed": ((-1122, "Invalid symbol status."), (_FILTER, "Market is closed.")),
    "amount_step": (
        (-1111, "Precision is over the maximum defined for this asset."),
        (_FILTER, "Filter failure: LOT_SIZE"),
    ),
    "min_amount": (
        (-4004, "Quantity less than min quantity."),
        (_FILTER, "Filter failure: LOT_SIZE"),
    ),
    "price_step": (
        (-4014, "Price not increased by tick size."),
        (_FILTER, "Filter failure: PRICE_FILTER"),
    ),
    "far_price": (
        (-4016, "Limit price is too far from the mark price."),
        (_FILTER, "Filter failure: PERCENT_PRICE_BY_SIDE"),
    ),
    "min_value": (
        (-4164, "Order's notional is too small (unless you choose reduce only)."),
        (_FILTER, "Filter failure: NOTIONAL"),
    ),
    "triggers": (
        (-2021, "Order would immediately trigger."),
        (_SPOT_ORDER, "Stop price would trigger immediately."),
    ),
    "takes": (
        (-5022, "The Post Only order could not be executed as maker."),
        (_SPOT_ORDER, "Order would immediately match and take."),
    ),
    "funds": (
        (-2019, "Margin is insufficient."),
        (_SPOT_ORDER, "Account has insufficient balance for requested action."),
    ),
    "injected": (
        (-4131, "The counterparty's best price does not meet the PERCENT_PRICE filter limit."),
        (_SPOT_ORDER, "New order rejected."),
    ),
}


@dataclass
class Order:
    id: int
    pair: str
    side: int
    type: str
    amount: float
    created: int
    price: float = 0.0  # the limit, or 0 for a market order
    stop: float = 0.0
    time_in_force: str = "GTC"
    reduce_only: bool = False
    status: str = NEW
    filled: float = 0.0
    cost: float = 0.0
    updated: int = 0
    triggered: bool = False
    child: int = 0  # the order that a futures stop has placed
    held_until: float = 0.0  # by a fault

    @property
    def is_open(self) -> bool:
        return self.status in (NEW, PARTLY)

    @property
    def remaining(self) -> float:
        return round(self.amount - self.filled, 8)

    @property
    def is_algo(self) -> bool:
        """Binance keeps a futures stop apart from its orders."""
        return bool(self.stop) and ":" in self.pair

    def is_triggered_at(self, price: float) -> bool:
        return self.side * (price - self.stop) >= 0

    def crosses(self, best: float) -> bool:
        return not self.price or self.side * (self.price - best) >= 0


def read_order(query: Query, number: int, pair: str, now: int) -> Order:
    return Order(
        id=number,
        pair=pair,
        side=BUY if query["side"] == "BUY" else SELL,
        type=query["type"],
        amount=float(query["quantity"]),
        created=now,
        price=float(query.get("price", 0)),
        stop=float(query.get("triggerPrice", query.get("stopPrice", 0))),
        time_in_force="GTX" if query["type"] == "LIMIT_MAKER" else query.get("timeInForce", "GTC"),
        reduce_only=":" in pair and query.get("reduceOnly", "").lower() == "true",
    )


def refusal(reason: str, pair: str) -> Refusal:
    return Refusal(*_REFUSALS[reason][":" not in pair])


def check_filters(order: Order, rules: Rules, last: float, best: float) -> None:
    """`last` is the pair's price, and `best` the one at which the order would fill at once."""
    if ":" in order.pair:
        is_far = order.side * (order.price / last - 1) > 0.05
    else:
        is_far = not 0.2 <= order.price / last <= 5
    value = order.amount * (order.price or order.stop or last)
    failures = {
        "amount_step": _is_off_step(order.amount, rules.amount_step),
        "min_amount": order.amount < rules.min_amount,
        "price_step": any(_is_off_step(p, rules.price_step) for p in (order.price, order.stop)),
        "far_price": order.price and not order.stop and is_far,
        "min_value": value < rules.min_value and not order.reduce_only,
        "triggers": order.stop and order.is_triggered_at(last),
        "takes": order.time_in_force == "GTX" and order.crosses(best),
    }
    for reason, fails in failures.items():
        if fails:
            raise refusal(reason, order.pair)


def _is_off_step(number: float, step: float) -> bool:
    return Decimal(repr(number)) % Decimal(text(step)) != 0
