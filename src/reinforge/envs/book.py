"""The simulator's account for a whole book: one wallet that compounds, and a trade in each pair.

Each trade follows the rules of `sim`, with its exposure counted in the stake currency.
"""

import math
from collections.abc import Sequence

import numpy as np

from reinforge.compiled import TypedCall, exact, inlined
from reinforge.portfolio.rebalancing import LOCKED, STAKED_SHARE, Holdings
from reinforge.sim.account import (
    ACCOUNT,
    BY_HALT,
    BY_SIGNAL,
    NO_EXIT,
    STEP,
    accrue_funding,
    close_trade,
    open_trade,
    resize,
    whole_profit,
)
from reinforge.sim.actions import FLAT, NEUTRAL
from reinforge.sim.exits import check_exits
from reinforge.sim.market import PAIR_RULES, Rules
from reinforge.sim.segments import SEGMENT, rules_of

# What one candle did to one pair's trade. Profits are after fees and funding, before slippage.
LEG = np.dtype(
    [
        ("amount", "f8"),  # signed, after the order at the open
        ("closed_price", "f8"),  # of the trade that ended at the open
        ("closed_profit", "f8"),
        ("stopped_price", "f8"),  # of the trade that ended within the candle
        ("stopped_profit", "f8"),
        ("traded", "f8"),  # the value of its fills
        ("closed_by", "i1"),  # each an index into EXIT_REASONS, and 0 if there was none
        ("stopped_by", "i1"),
    ],
    align=True,
)


class Book:
    def __init__(self, rules: Sequence[Rules], wallet: float) -> None:
        """`rules` are each pair's."""
        self._rules, self._wallet = rules[0], wallet
        self._own = np.array([(0, 0, *own[: len(PAIR_RULES)]) for own in rules], dtype=SEGMENT)
        self._accounts, self._scratch = np.zeros(len(rules), ACCOUNT), np.zeros(1, STEP)
        self._realised, self._prices = np.zeros(1), np.ones(len(rules))
        self._amounts, self._worth = np.zeros((2, len(rules)))
        self._trade, self.equity = TypedCall(_trade_candle), float(wallet)

    def holdings(self, slots: int) -> Holdings:
        """Return the account at the last close."""
        state, locks = np.empty((2, len(self._worth))), np.empty(len(self._worth), np.uint8)
        cash = _read(self._accounts, self._amounts, self._worth, self.equity, state, locks)
        return Holdings(state[0], state[1], cash, self.equity, locks, slots)

    def trade(
        self, amounts: np.ndarray, seen: np.ndarray, candles: np.ndarray, ends: bool = False
    ) -> np.ndarray:
        """Hold `amounts` from the open of `candles`, live through them, and return each LEG.

        `seen` are the candles before. A pair without a candle is closed at its last price.
        If the run `ends` here, its exits count as forced.
        """
        legs = np.zeros(len(amounts), LEG)
        self.equity = self._wallet + self._trade(
            *(self._accounts, amounts, seen, candles, self._own, self._rules, self._scratch),
            *(legs, self._realised, self._prices, self._amounts, self._worth),
        )
        if ends:
            legs["closed_by"][legs["closed_by"] > 0] = BY_HALT
        return legs


@exact
def _read(
    accounts: np.ndarray,
    amounts: np.ndarray,
    worth: np.ndarray,
    equity: float,
    state: np.ndarray,
    locks: np.ndarray,
) -> float:
    """Copy the amounts and their worth into `state`, fill in `locks`, and return the free cash."""
    margins = held = 0.0
    for pair in range(len(accounts)):
        state[0, pair], state[1, pair], held = amounts[pair], worth[pair], held + worth[pair]
        margins += accounts[pair]["exposure"] if amounts[pair] else 0.0
        locks[pair] = LOCKED if accounts[pair]["cooldown"] > 0 else 0
    return STAKED_SHARE * (equity - held + margins) - margins  # no unrealised profit is staked


@exact
def _trade_candle(
    accounts: np.ndarray,
    wanted: np.ndarray,
    seen: np.ndarray,
    candles: np.ndarray,
    segments: np.ndarray,
    shared: Rules,
    scratch: np.ndarray,
    legs: np.ndarray,
    realised: np.ndarray,
    prices: np.ndarray,
    amounts: np.ndarray,
    worth: np.ndarray,
) -> float:
    """Update the last five, and return the profit so far, realised or not."""
    unrealised, step = 0.0, scratch[0]
    for pair in range(len(accounts)):
        account, candle, leg = accounts[pair], candles[pair], legs[pair]
        rules, is_listed = rules_of(segments[pair], shared), not math.isnan(candle["open"])
        price, target = (candle["open"], wanted[pair]) if is_listed else (prices[pair], 0.0)
        traded = abs(target - amounts[pair]) * price
        account["cooldown"] = max(account["cooldown"] - 1, 0)

        if account["side"] != FLAT:
            accrue_funding(account, candle)
            if target * account["side"] <= 0:
                is_halted = not is_listed or seen[pair]["forced"] >> NEUTRAL & 1
                leg["closed_by"], leg["closed_price"] = BY_HALT if is_halted else BY_SIGNAL, price
                leg["closed_profit"] = _profit(account, price, rules)
                close_trade(account, step, price, BY_SIGNAL, rules)
                account["cooldown"] = candle["cooldown"]
            elif target != amounts[pair]:
                resize(account, _margin(account, abs(target), price, rules), candle, rules)
        if account["side"] == FLAT and target:
            if account["cooldown"]:  # the exit has just locked the pair
                traded -= abs(target) * price
            else:
                margin = abs(target) * price / rules.leverage
                open_trade(account, 1 if target > 0 else -1, margin, candle, rules)
        if target != amounts[pair]:  # this open's funding was for the amount before the order
            account["funding_per_unit"] = account["funding_running"] = 0.0
        side, amount = account["side"], account["amount"]
        leg["amount"] = side * amount

        if side != FLAT:
            step["exit_reason"] = NO_EXIT
            check_exits(account, step, candle, rules)
            if step["exit_reason"] != NO_EXIT:
                leg["stopped_by"], leg["stopped_price"] = step["exit_reason"], step["exit_price"]
                leg["stopped_profit"] = step["realized_profit"] * (1 + side * rules.fee)
                account["cooldown"] = candle["cooldown"]
                traded += amount * step["exit_price"]
        realised[0] += leg["closed_profit"] + leg["stopped_profit"] - rules.slippage * traded
        leg["traded"] = traded

        close = prices[pair] = candle["close"] if is_listed else price
        amounts[pair], worth[pair] = account["side"] * account["amount"], 0.0
        if account["side"] != FLAT:
            account["age"] += 1
            worth[pair] = account["exposure"] + amounts[pair] * (close - account["average_price"])
            # The fee of the exit is not yet paid.
            unrealised += _profit(account, close, rules) + rules.fee * account["amount"] * close
    return realised[0] + unrealised


@inlined
def _margin(account: np.void, amount: float, price: float, rules: Rules) -> float:
    """Return the trade's margin once it holds `amount`. A margin is at cost."""
    if amount > account["amount"]:
        return account["exposure"] + (amount - account["amount"]) * price / rules.leverage
    return account["exposure"] * amount / account["amount"]


@inlined
def _profit(account: np.void, price: float, rules: Rules) -> float:
    return whole_profit(account, price, rules) * (1 + account["side"] * rules.fee)
