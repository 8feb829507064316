"""From holdings to orders: what the rules allow, what the policy wants, and what the cash buys.

Arrays are (pairs,), in the panel's order.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact, on_matrices
from reinforge.data.panel import Panel
from reinforge.errors import SettingsError
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.limits import BOUNDS, Limits, enforce_into, exposures_of
from reinforge.portfolio.moment import Moment, Targets
from reinforge.settings.rl import RLSettings
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT, NEUTRAL

# Why a rule closes a position, whatever the policy wants.
CLOSING_RULES = ("", "halt", "strategy", "liquidation distance", "pairlist")
_HALT, _STRATEGY, _LIQUIDATION, _PAIRLIST = 1, 2, 3, 4
_LEAST_MARGIN_LEFT = 0.5  # of a new position's. Below it, an isolated one is closed and opened anew
_CASH_ROUNDS = 6
# The rows of a step's table. The first five are as `enforce_into` reads them.
_WANTED, _HELD, _HARD_LOWER, _HARD_UPPER, _LEAST, _PRICE, _LOWER, _UPPER = range(8)

# Of the wallet, as freqtrade's default has it. The rest covers a price's move before the fill.
STAKED_SHARE = 0.99

# The bits of `Holdings.restrictions`. NOT_LONG and NOT_SHORT close such a position, and LEAVING
# any. FROZEN outranks every other rule: the pair takes no order at all.
NO_NEW_LONG, NO_NEW_SHORT, NO_INCREASE, NO_DECREASE, NOT_LONG, NOT_SHORT, LEAVING, FROZEN = (
    1 << bit for bit in range(8)
)
LOCKED = NO_NEW_LONG | NO_NEW_SHORT
NO_GROWTH = LOCKED | NO_INCREASE


class Holdings(NamedTuple):
    """An account at a candle's close. Money is in the stake currency."""

    amounts: np.ndarray  # signed, in each pair's base currency
    worth: np.ndarray  # each position's margin and unrealised profit
    cash: float  # that is free to be staked
    equity: float
    restrictions: np.ndarray  # of uint8: what the account forbids, beyond what the candles do
    slots: int  # how many pairs may be held
    least: np.ndarray | None = None  # the amount of each least order, if the exchange tells it


class Orders(NamedTuple):
    """What to hold after the next open."""

    amounts: np.ndarray  # signed; exactly the present one where there is no order
    weights: np.ndarray
    held: np.ndarray  # the weights before
    targets: Targets  # the policy's answer, with the `bound` that held in the end
    closed_by: np.ndarray  # an index into CLOSING_RULES

    def reason(self, index: int) -> str:
        """Return a word or two on why a pair is ordered. They are few, so that tags group."""
        targets, change = self.targets, self.weights[index] - self.held[index]
        if self.closed_by[index]:
            return CLOSING_RULES[self.closed_by[index]]
        if targets.bound is not None and targets.bound[index]:
            return BOUNDS[targets.bound[index]]
        if targets.expected is None:
            return "policy"
        return "forecast" if targets.expected[index] * change > 0 else "risk"


class Rebalancer:
    def __init__(
        self, policy: Callable[[Moment], Targets], panel: Panel, rl: RLSettings, stake: float
    ) -> None:
        """`stake` is the unit of the rules' least orders, or 0 if there are none."""
        self._policy, self._candles, self._rules = policy, panel.candles, panel.rules[0]
        self._limits = limits_of(panel, rl)
        self._dead_band, self._unit = float(rl.dead_band), stake * self._rules.leverage
        self._least_orders = np.array([[own.least_order, own.least_amount] for own in panel.rules])
        self._none = np.zeros(len(panel.pairs))
        self._fees = Costs.of_book(panel.rules, panel.candles[0]).proportional

    def step(self, row: int, holdings: Holdings) -> Orders:
        rules, limits, equity = self._rules, self._limits, max(float(holdings.equity), 1e-12)
        count, slots = self._candles.shape[1], int(min(holdings.slots, self._candles.shape[1]))
        if not count == len(holdings.amounts) == len(holdings.worth) == len(holdings.restrictions):
            raise ValueError(f"Holdings of {len(holdings.amounts)} pairs, for {count}")
        book, closed_by = np.empty((_UPPER + 1, count)), np.zeros(count, np.int8)
        _read_rules(
            *(self._candles[row], holdings.amounts, holdings.worth, holdings.restrictions),
            self._least_orders,
            self._none if holdings.least is None else holdings.least,
            *(equity, self._unit, self._dead_band, limits.max_weight * (holdings.equity > 0)),
            *(rules.can_short, rules.leverage, rules.max_volume_share),
            *(book, closed_by),
        )
        held = book[_HELD]
        targets = self._policy(
            Moment(row, held, equity, book[_LOWER], book[_UPPER], book[_LEAST], slots, limits)
        )
        book[_WANTED] = targets.weights
        bound = np.zeros(count, np.uint8)
        if targets.bound is not None:
            bound[:] = targets.bound
        weights, amounts, is_finite = _orders(
            *(book, holdings.amounts, holdings.worth, self._fees, closed_by, bound, slots),
            *(equity, float(holdings.cash), rules.leverage, *limits),
        )
        if not is_finite:
            raise FloatingPointError(f"The policy gave the weights {targets.weights}")
        return Orders(amounts, weights, held, Targets(*targets[:-1], bound), closed_by)


def limits_of(panel: Panel, rl: RLSettings) -> Limits:
    """Return the limits, less what the dearest rebalancing would take from the equity."""
    portfolio, rules = rl.portfolio, panel.rules[0]
    assert portfolio is not None
    if portfolio.max_gross > 1 and not (rules.can_short or rules.long_liquidation):
        raise SettingsError(
            f"freqai.rl_config.portfolio.max_gross is {portfolio.max_gross:g}, and spot has no "
            "leverage. Set it to 1 or less, or trade futures (in the API, can_short=True)."
        )
    if not (portfolio.max_net or rules.can_short):
        raise SettingsError(
            "freqai.rl_config.portfolio.max_net is 0, so a book without shorts holds nothing. "
            "Raise it, or trade futures (in the API, can_short=True)."
        )
    fill = Costs.of_book(panel.rules, panel.candles[0]).proportional.max()
    share = max(1 - 2 * portfolio.max_gross * fill, 0.5)
    return Limits(
        share * portfolio.max_gross, share * portfolio.max_net, share * portfolio.max_weight
    )


@exact
def _read_rules(
    candles: np.ndarray,
    amounts: np.ndarray,
    worth: np.ndarray,
    restrictions: np.ndarray,
    least_orders: np.ndarray,
    least_amounts: np.ndarray,
    equity: float,
    unit: float,
    dead_band: float,
    max_weight: float,
    can_short: bool,
    leverage: float,
    max_volume_share: float,
    book: np.ndarray,
    closed_by: np.ndarray,
) -> None:
    """Fill in the last two. `unit` is the value of a levered stake."""
    held, least, prices = book[_HELD], book[_LEAST], book[_PRICE]
    for pair in range(len(candles)):
        candle = candles[pair]
        is_listed, blocked, forced = (
            not math.isnan(candle["close"]),
            candle["blocked"],
            candle["forced"],
        )
        price = prices[pair] = candle["close"] if is_listed else 1.0
        weight = held[pair] = amounts[pair] * price / equity if is_listed else 0.0
        by_exchange = max(least_orders[pair, 0], least_orders[pair, 1] * price) * unit / equity
        least[pair] = np.fmax(max(dead_band, by_exchange), least_amounts[pair] * price / equity)

        own = restrictions[pair]
        not_long = own & NOT_LONG or forced >> EXIT_LONG & 1
        not_short = own & NOT_SHORT or forced >> EXIT_SHORT & 1
        low, high = -max_weight if can_short else 0.0, max_weight
        if weight <= 0 and (own & NO_NEW_LONG or blocked >> ENTER_LONG & 1 or not_long):
            high = 0.0
        if weight >= 0 and (own & NO_NEW_SHORT or blocked >> ENTER_SHORT & 1 or not_short):
            low = 0.0
        if (own & NO_INCREASE and weight) or blocked >> NEUTRAL & 1 or not candle["usable"]:
            low, high = max(low, min(weight, 0.0)), min(high, max(weight, 0.0))
        if max_volume_share:  # it yields to max_weight
            most = max_volume_share * candle["volume"] * unit / equity
            low, high = min(max(low, weight - most), high), max(min(high, weight + most), low)
        if own & NO_DECREASE and weight > 0:
            low, high = weight, max(high, weight)
        elif own & NO_DECREASE and weight < 0:
            low, high = min(low, weight), weight

        if own & FROZEN:
            low = high = weight
        elif forced >> NEUTRAL & 1:
            closed_by[pair] = _HALT
        elif own & LEAVING:
            closed_by[pair] = _PAIRLIST
        elif weight and (not_long if weight > 0 else not_short):
            closed_by[pair] = _STRATEGY
        elif weight and worth[pair] * leverage < _LEAST_MARGIN_LEFT * abs(weight) * equity:
            closed_by[pair] = _LIQUIDATION
        low, high = (0.0, 0.0) if closed_by[pair] else (low, high)
        book[_HARD_LOWER, pair], book[_HARD_UPPER, pair] = low, high
        if not candle["usable"]:  # it keeps its position, unless a limit needs less of it
            low = high = min(max(weight, low), high)
        book[_LOWER, pair], book[_UPPER, pair] = low, high


@on_matrices
def _orders(
    book: np.ndarray,
    before: np.ndarray,
    worth: np.ndarray,
    fees: np.ndarray,
    closed_by: np.ndarray,
    bound: np.ndarray,
    slots: int,
    equity: float,
    cash: float,
    leverage: float,
    max_gross: float,
    max_net: float,
    max_weight: float,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the weights and amounts that the limits and the cash allow, and amend `bound`.

    The last result is whether the wanted and the held weights were numbers.
    """
    count, wanted, held = len(before), book[_WANTED], book[_HELD]
    weights, amounts, work = np.empty(count), np.empty(count), np.empty((5, count))
    for pair in range(count):
        if not math.isfinite(wanted[pair] + held[pair]):
            return weights, amounts, False
        wanted[pair] = min(max(wanted[pair], book[_LOWER, pair]), book[_UPPER, pair])
    for _ in range(_CASH_ROUNDS):
        limited = np.zeros(count, np.uint8)
        enforce_into(book, slots, max_gross, max_net, max_weight, weights, limited, work)
        lacking = _cash_needed(weights, held, worth, fees, equity, leverage) - max(cash, 0.0)
        if lacking <= 0:
            break
        max_gross = max(exposures_of(weights)[0] - 1.5 * leverage * lacking / equity, 0.0)
    for pair in range(count):
        is_kept, ordered = weights[pair] == held[pair], weights[pair] * equity / book[_PRICE, pair]
        amounts[pair] = 0.0 if closed_by[pair] else before[pair] if is_kept else ordered
        bound[pair] = limited[pair] if limited[pair] else bound[pair]
    return weights, amounts, True


@exact
def _cash_needed(
    weights: np.ndarray,
    held: np.ndarray,
    worth: np.ndarray,
    fees: np.ndarray,
    equity: float,
    leverage: float,
) -> float:
    """Return the margin and fees of the additions, less what the reductions set free."""
    needed, adds = 0.0, False
    for pair in range(len(weights)):
        before, after = abs(held[pair]), abs(weights[pair])
        kept = min(before, after) if weights[pair] * held[pair] > 0 else 0.0
        if before:
            needed -= worth[pair] * (1 - kept / before)
        needed += equity * (
            (after - kept) / leverage + fees[pair] * abs(weights[pair] - held[pair])
        )
        adds |= after > kept
    return needed if adds else 0.0
