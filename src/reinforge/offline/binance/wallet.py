"""The account's money, coins and positions, which follow from the ledger's events."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from reinforge.offline.binance.ledger import Event
from reinforge.offline.binance.markets import Markets
from reinforge.offline.exchange import currencies


@dataclass
class Position:
    """In a perpetual. Its settings start as those of a new account."""

    amount: float = 0.0  # negative for a short
    entry: float = 0.0
    leverage: int = 20
    is_isolated: bool = False

    @property
    def margin(self) -> float:
        return abs(self.amount) * self.entry / self.leverage

    def profit(self, price: float) -> float:
        return self.amount * (price - self.entry)


class Wallet:
    def __init__(self, markets: Markets) -> None:
        self._markets = markets
        self.balances: dict[str, float] = defaultdict(float)  # by asset, with what orders lock
        self.positions: dict[str, Position] = defaultdict(Position)

    def apply(self, event: Event) -> None:
        match event["event"]:
            case "deposit" | "funding":
                self.balances[event["asset"]] += event["amount"]
            case "leverage":
                self.positions[event["pair"]].leverage = event["leverage"]
            case "margin_mode":
                self.positions[event["pair"]].is_isolated = event["is_isolated"]
            case "fill":
                self._fill(event["pair"], event["side"] * event["amount"], event["price"])
                self.balances[event["fee_asset"]] -= event["fee"]

    def held(self, pair: str) -> float:
        if self._markets.is_futures:
            return self.positions[pair].amount
        return round(self.balances[currencies(pair)[0]], 8)

    def margin(self, asset: str) -> float:
        return sum(each.margin for pair, each in self.positions.items() if pair.endswith(asset))

    def liquidation_price(self, pair: str, prices: Mapping[str, float]) -> float:
        """Binance's formula. In cross margin, `prices` values the other positions."""
        own = self.positions[pair]
        collateral = own.margin if own.is_isolated else self.balances[currencies(pair)[1]]
        for name, other in () if own.is_isolated else self.positions.items():
            if name != pair and other.amount:
                value = abs(other.amount) * prices[name]
                tier = self._markets.maintenance(name, value)
                collateral += other.profit(prices[name])
                collateral -= value * tier["maintMarginRatio"] - tier["cum"]
        tier = self._markets.maintenance(pair, abs(own.amount) * own.entry)
        at_risk = abs(own.amount) * tier["maintMarginRatio"] - own.amount
        return max((collateral + tier["cum"] - own.amount * own.entry) / at_risk, 0.0)

    def _fill(self, pair: str, change: float, price: float) -> None:
        base, quote = currencies(pair)
        if not self._markets.is_futures:
            self.balances[base] += change
            self.balances[quote] -= change * price
            return
        position = self.positions[pair]
        before, after = position.amount, round(position.amount + change, 8)
        if before * change >= 0:
            position.entry = (before * position.entry + change * price) / after
        else:
            closed = before if before * after <= 0 else -change
            self.balances[quote] += closed * (price - position.entry)
            position.entry = price if before * after < 0 else position.entry
        position.amount = after
