"""Accounts and what fills do to them. Money is counted in full stakes."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from reinforge.envs.tensor.market import Candles, PairRules
from reinforge.envs.tensor.prices import Ticks


@dataclass
class Accounts:
    """The fields of `ACCOUNT` that a step reads, each (envs,) of float64.

    A step replaces them and never writes into them, so an earlier value stays what it was.
    """

    side: Tensor
    age: Tensor
    exposure: Tensor
    amount: Tensor
    average_price: Tensor
    tick: Tensor
    entry_price: Tensor
    stop_price: Tensor
    stop_has_moved: Tensor
    liquidation_price: Tensor
    realized: Tensor
    funding_booked: Tensor
    funding_running: Tensor
    funding_per_unit: Tensor
    log_profit: Tensor
    log_equity: Tensor
    log_peak: Tensor
    trailed_distance: Tensor
    cooldown: Tensor
    resting_exit: Tensor

    def set(self, where: Tensor, **values: Tensor | float) -> None:
        for name, value in values.items():
            setattr(self, name, torch.where(where, value, getattr(self, name)))

    def clear(self, where: Tensor, *names: str) -> None:
        """Set these fields to 0, in three kernels however many they are."""
        cleared = torch.where(where, 0.0, torch.stack([getattr(self, name) for name in names]))
        for name, values in zip(names, cleared.unbind(), strict=True):
            setattr(self, name, values)


ACCOUNT_FIELDS = tuple(field.name for field in fields(Accounts))
# A flat account has 0 in these.
TRADE_FIELDS = (
    "side",
    "age",
    "exposure",
    "amount",
    "realized",
    "funding_booked",
    "funding_running",
    "log_profit",
)


def resize(
    account: Accounts,
    fills: Tensor,
    exposure: Tensor,
    candle: Candles,
    ticks: Ticks,
    rules: PairRules,
) -> None:
    """Where an order `fills`, buy or sell at the open, to have `exposure` of the stake in it."""
    side, price, before = account.side, candle.open, account.exposure
    charged = amount = account.amount + (exposure - before) * rules.leverage / price
    average, was_open = price, before != 0
    if rules.shared.sized:  # the five actions only fill from flat
        grows = exposure > before
        sold = account.amount * (1 - exposure / before)
        gain = _gain(side, sold, account.average_price, price, rules.fee)
        account.set(fills & ~grows, realized=account.realized + gain)
        average = torch.where(was_open, exposure * rules.leverage / amount, price)
        average = torch.where(grows, average, account.average_price)
        charged = torch.where(grows, amount, account.amount)
        amount = torch.where(grows, amount, account.amount - sold)

    entry, trailed = ticks.round_half_up(average), account.trailed_distance
    distance = torch.where(trailed != 0, trailed, rules.shared.stoploss)
    stop = stop_below(entry, distance, side, ticks, rules)
    tightens = ~was_open | (side * (stop - account.stop_price) > 0)
    account.set(fills & tightens, stop_price=stop, stop_has_moved=was_open.double())
    liquidation = torch.where(side > 0, rules.long_liquidation, rules.short_liquidation)
    account.set(
        fills,
        amount=amount,
        average_price=average,
        exposure=exposure,
        funding_booked=_funding(account),
        funding_per_unit=candle.funding,
        funding_running=-side * charged * candle.funding,
        entry_price=entry,
        liquidation_price=ticks.round_half_up(entry * liquidation),
    )


def stop_below(
    price: Tensor, distance: Tensor, side: Tensor, ticks: Ticks, rules: PairRules
) -> Tensor:
    return ticks.round_towards(price * (1 - side * distance / rules.leverage), side)


def accrue_funding(account: Accounts, candle: Candles) -> None:
    """A flat account has no amount, and so owes nothing."""
    account.funding_per_unit = account.funding_per_unit + (candle.earlier_funding + candle.funding)
    owed = account.amount * account.funding_per_unit
    account.set(candle.settles_funding != 0, funding_running=-account.side * owed)


def whole_profit(account: Accounts, price: Tensor, rules: PairRules) -> Tensor:
    """Of the trade, were it closed at `price`. It is 0 for a flat account."""
    side = account.side
    gain = _gain(side, account.amount, account.average_price, price, rules.fee)
    return (gain + account.realized + _funding(account)) / (1 + side * rules.fee)


def price_profit(account: Accounts, price: Tensor, rules: PairRules) -> Tensor:
    """Unlevered, after both fees and without funding. It is 0 for a flat account."""
    side, fee = account.side, account.side * rules.fee
    profit = side * (price * (1 - fee) / (account.average_price * (1 + fee)) - 1)
    return torch.where(side != 0, profit, 0.0)


def open_profit(account: Accounts, price: Tensor, rules: PairRules) -> Tensor:
    """The ratio that freqtrade checks for ROI: of what is still open."""
    gain = _gain(account.side, account.amount, account.entry_price, price, rules.fee)
    return rules.leverage * (gain + _funding(account)) / _cost(account, rules)


def price_for_profit(account: Accounts, profit: Tensor, rules: PairRules) -> Tensor:
    """The inverse of `open_profit`."""
    side = account.side
    value = (1 + side * profit / rules.leverage) * _cost(account, rules) - side * _funding(account)
    return value / (account.amount * (1 - side * rules.fee))


def _gain(side: Tensor, amount: Tensor, entry_price: Tensor, price: Tensor, fee: Tensor) -> Tensor:
    fee = side * fee
    return side * amount * (price * (1 - fee) - entry_price * (1 + fee))


def _cost(account: Accounts, rules: PairRules) -> Tensor:
    return account.amount * account.entry_price * (1 + account.side * rules.fee)


def _funding(account: Accounts) -> Tensor:
    return account.funding_booked + account.funding_running
