"""One account's orders: taking, filling and cancelling them as the prices move."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace
from math import floor
from typing import Any

from reinforge.offline.binance.faults import Fault, Faults
from reinforge.offline.binance.ledger import Event, Ledger
from reinforge.offline.binance.markets import TRADING, Markets
from reinforge.offline.binance.orders import (
    BUY,
    CANCELED,
    EXPIRED,
    FILLED,
    FINISHED,
    PARTLY,
    SELL,
    Order,
    check_filters,
    read_order,
    refusal,
)
from reinforge.offline.binance.wallet import Wallet
from reinforge.offline.exchange import Query, Refusal, currencies
from reinforge.offline.feed import MOVES_IN_A_CANDLE, Feed


class Account:
    """Its state is the sum of the ledger's events. Times are in milliseconds."""

    def __init__(
        self,
        markets: Markets,
        feed: Feed,
        faults: Faults,
        ledger: Ledger,
        fees: tuple[float, float],
        past: Iterable[Event],
    ) -> None:
        """`fees` are the taker's and the maker's."""
        self._markets, self._feed, self._faults, self._ledger = markets, feed, faults, ledger
        self._fees = fees
        self.wallet = Wallet(markets)
        self.orders: dict[int, Order] = {}
        self.open_orders: dict[int, Order] = {}
        self.history: dict[tuple[str, str], list[Event]] = defaultdict(list)  # by kind and pair
        self.now = 0
        for event in past:
            self._apply(event)
            self.now = event["time"]

    def record(self, kind: str, /, **fields: Any) -> None:
        self._apply(self._ledger.add(kind, self.now, **fields))

    def note_fault(self, fault: Fault, pair: str | None) -> None:
        self.record("fault", kind=fault.kind, pair=pair, key=fault.key)

    def advance(self, now: int) -> None:
        """Go through every move of the prices up to `now`, also while the bot was down."""
        step = self._feed.candle_ms // MOVES_IN_A_CANDLE
        first = ((self.now or now) // step + 1) * step
        for moment in [*range(first, now, step), max(now, self.now)]:
            before, self.now = self.now, moment
            if before // 1000 != moment // 1000:  # nothing changes within a second
                self._pay_funding(before)
                for order in list(self.open_orders.values()):
                    self._work(order)
                self._close_by_force()

    def next_fill(self, until: int) -> int | None:
        """Return the first move of the prices before `until` that reaches an open order."""
        step = self._feed.candle_ms // MOVES_IN_A_CANDLE
        for moment in range((self.now // step + 1) * step, until, step):
            for order in self.open_orders.values():
                bid, ask = self._feed.quote(order.pair, moment)
                if order.stop and not order.triggered:
                    if order.is_triggered_at(bid):
                        return moment
                elif order.crosses(ask if order.side == BUY else bid):
                    return moment
        return None

    def place(self, query: Query, pair: str) -> Order:
        order = read_order(query, len(self.orders) + 1, pair, self.now)
        kinds = ["reject_stop"] if order.stop else ["reject", "rest", "partial"]
        fault = None
        try:
            self._check(order)
            if fault := self._faults.active(kinds, pair, self.now):
                self.note_fault(fault, pair)
                if fault.kind.startswith("reject"):
                    raise refusal("injected", pair)
        except Refusal as refused:
            asked = {"side": order.side, "type": order.type, "amount": order.amount}
            why = {"code": refused.code, "message": refused.message, "injected": bool(fault)}
            self.record("refusal", pair=pair, **asked, **why)
            raise
        if fault:
            end = self.now + 1000 * fault.seconds if fault.seconds else fault.period[1]
            order.held_until = min(end, 2**62)
        self._save(order)
        if not order.stop:
            self._take(order, fault)
        return self.orders[order.id]

    def cancel(self, order: Order) -> Order:
        if not order.is_open:
            raise Refusal(-2011, "Unknown order sent.")
        return self._save(replace(order, status=CANCELED))

    def set_leverage(self, pair: str, leverage: int) -> None:
        brackets, position = self._markets.brackets(pair, self.now), self.wallet.positions[pair]
        if leverage > max((tier["initialLeverage"] for tier in brackets), default=1):
            message = f"Leverage {leverage} is not valid"
            asked = {"side": 0, "type": "LEVERAGE", "amount": leverage}
            self.record("refusal", pair=pair, **asked, code=-4028, message=message, injected=False)
            raise Refusal(-4028, message)
        if leverage != position.leverage:
            self.record("leverage", pair=pair, leverage=leverage)

    def set_margin_mode(self, pair: str, is_isolated: bool) -> None:
        position = self.wallet.positions[pair]
        if is_isolated == position.is_isolated:
            raise Refusal(-4046, "No need to change margin type.")
        if position.amount:
            raise Refusal(-4048, "Margin type cannot be changed if there exists position.")
        self.record("margin_mode", pair=pair, is_isolated=is_isolated)

    def free(self, asset: str) -> float:
        """Return the balance less the positions' margin and what open orders lock."""
        needs = (self._needs(order) for order in self.open_orders.values())
        locked = sum(amount for name, amount in needs if name == asset)
        return self.wallet.balances[asset] - self.wallet.margin(asset) - locked

    def prices(self) -> dict[str, float]:
        """Return the price of each pair that has a futures position."""
        positions = self.wallet.positions.items()
        return {pair: self._feed.price(pair, self.now) for pair, own in positions if own.amount}

    def unprotected(self) -> list[str]:
        """List the pairs of which more is held than the open stops would close."""
        bare = {pair: self.wallet.held(pair) for pair in self._markets.rules}
        for order in self.open_orders.values():
            if order.stop and order.side * bare[order.pair] < 0:
                bare[order.pair] += order.side * min(order.remaining, abs(bare[order.pair]))
        return [pair for pair, amount in bare.items() if not self._is_dust(pair, abs(amount))]

    def _is_dust(self, pair: str, amount: float) -> bool:
        rules = self._markets.rules[pair]
        if amount < rules.amount_step / 2:
            return True
        return ":" not in pair and amount * self._feed.price(pair, self.now) < rules.min_value

    def _apply(self, event: Event) -> None:
        kind = event["event"]
        self.wallet.apply(event)
        if kind == "order":
            order = Order(**{k: v for k, v in event.items() if k not in ("event", "time")})
            self.orders[order.id] = self.open_orders[order.id] = order
            if not order.is_open:
                del self.open_orders[order.id]
        elif kind in ("fill", "funding"):
            self.history[kind, event["pair"]].append(event)
        elif kind == "fault":
            self._faults.hits[event["key"]] += 1

    def _save(self, order: Order) -> Order:
        self.record("order", **asdict(replace(order, updated=self.now)))
        return self.orders[order.id]

    def _best(self, order: Order) -> float:
        return self._feed.quote(order.pair, self.now)[order.side == BUY]

    def _needs(self, order: Order) -> tuple[str, float]:
        """Return the asset that the order locks, and how much of it."""
        base, quote = currencies(order.pair)
        if not self._markets.is_futures and order.side == SELL:
            return base, order.remaining
        if order.reduce_only:
            return quote, 0.0
        value = order.remaining * (order.price or self._best(order))
        if self._markets.is_futures:
            return quote, value / self.wallet.positions[order.pair].leverage
        return quote, value

    def _check(self, order: Order) -> None:
        pair, markets = order.pair, self._markets
        if markets.status(pair, self.now) != TRADING:
            raise refusal("closed", pair)
        last, held = self._feed.price(pair, self.now), self.wallet.held(pair)
        check_filters(order, markets.rules[pair], last, self._best(order))
        if order.reduce_only and not order.stop and order.side * held >= 0:
            raise Refusal(-2022, "ReduceOnly Order is rejected.")
        if markets.is_futures and not order.reduce_only:
            leverage, tiers = self.wallet.positions[pair].leverage, markets.brackets(pair, self.now)
            caps = [tier["notionalCap"] for tier in tiers if tier["initialLeverage"] >= leverage]
            if tiers and abs(held + order.side * order.amount) * last > max(caps, default=0):
                raise Refusal(-2027, "Exceeded the maximum allowable position at current leverage.")
        asset, needed = self._needs(order)
        if needed and needed > self.free(asset) + 5e-9:
            raise refusal("funds", pair)

    def _take(self, order: Order, fault: Fault | None = None) -> None:
        """Fill a new order against the book, as far as it goes."""
        best, share = self._best(order), 1.0
        is_partial = fault is not None and fault.kind == "partial"
        if fault:
            share = fault.share if is_partial and order.time_in_force != "FOK" else 0.0
        if share and order.crosses(best):
            order = self._fill(order, best, self._fees[0], share)
        if order.is_open and (
            order.time_in_force in ("IOC", "FOK") or (is_partial and not order.price)
        ):
            self._save(replace(order, status=EXPIRED))

    def _work(self, order: Order) -> None:
        """Trigger or fill an order that rests."""
        pair = order.pair
        if self.now >= self._markets.delisted.get(pair, 0):
            self._save(replace(order, status=EXPIRED))
        elif self._markets.status(pair, self.now) != TRADING or self.now < order.held_until:
            return
        elif order.stop and not order.triggered:
            if order.is_triggered_at(self._feed.price(pair, self.now)):
                self._trigger(order)
        elif order.crosses(best := self._best(order)):
            self._fill(order, order.price or best, self._fees[bool(order.price)])

    def _trigger(self, stop: Order) -> None:
        if not stop.is_algo:
            self._take(self._save(replace(stop, triggered=True)))
            return
        number, kind = len(self.orders) + 1, "LIMIT" if stop.price else "MARKET"
        if stop.reduce_only and stop.side * self.wallet.held(stop.pair) >= 0:
            self._save(replace(stop, status=EXPIRED))
            return
        self._save(replace(stop, status=FINISHED, triggered=True, child=number))
        self._take(self._save(replace(stop, id=number, type=kind, stop=0.0, created=self.now)))

    def _fill(self, order: Order, price: float, fee_rate: float, share: float = 1.0) -> Order:
        pair, (base, quote) = order.pair, currencies(order.pair)
        if order.reduce_only:  # Binance cuts it down to the position
            room = max(-order.side * self.wallet.held(pair), 0.0)
            if not room:
                return self._save(replace(order, status=EXPIRED))
            order = replace(order, amount=min(order.amount, round(order.filled + room, 8)))
        amount, step = order.remaining, self._markets.rules[pair].amount_step
        if share < 1 and not (amount := round(floor(share * amount / step) * step, 8)):
            return order
        pays_in_coin = order.side == BUY and not self._markets.is_futures
        self.record(
            "fill",
            order=order.id,
            pair=pair,
            side=order.side,
            amount=amount,
            price=price,
            fee=round(fee_rate * amount * (1 if pays_in_coin else price), 8),
            fee_asset=base if pays_in_coin else quote,
        )
        filled, cost = round(order.filled + amount, 8), order.cost + amount * price
        status = FILLED if filled == order.amount else PARTLY
        return self._save(replace(order, filled=filled, cost=cost, status=status))

    def _pay_funding(self, since: int) -> None:
        for pair, price in self.prices().items():
            for _, rate in self._feed.funding(pair, since, self.now):
                if amount := round(-rate * price * self.wallet.held(pair), 8):
                    self.record("funding", pair=pair, asset=currencies(pair)[1], amount=amount)

    def _close_by_force(self) -> None:
        """Settle a delisted contract, and liquidate a position whose margin is used up."""
        prices = self.prices()
        for pair, price in prices.items():
            held, limit = self.wallet.held(pair), self.wallet.liquidation_price(pair, prices)
            if self.now >= self._markets.delisted[pair]:
                kind, price = "SETTLEMENT", self._feed.price(pair, self._markets.delisted[pair] - 1)
            elif held * (price - limit) <= 0:
                own = self.wallet.positions[pair]  # all of an isolated margin is lost
                kind, price = "LIQUIDATION", own.entry - own.margin / held
                price = price if own.is_isolated else limit
            else:
                continue
            for order in [each for each in self.open_orders.values() if each.pair == pair]:
                self._save(replace(order, status=EXPIRED))
            self.record(kind.lower(), pair=pair)
            side = SELL if held > 0 else BUY
            closing = Order(len(self.orders) + 1, pair, side, "MARKET", abs(held), self.now)
            self._fill(replace(closing, reduce_only=True), price, self._fees[0])
