"""Following the actions of freqtrade's three- and four-action environments too."""

import numpy as np

from reinforge.compiled import exact
from reinforge.sim.account import BY_SIGNAL, NO_EXIT
from reinforge.sim.actions import (
    ENTER_LONG,
    ENTER_SHORT,
    FLAT,
    LONG,
    N_ACTIONS,
    SHORT,
    entry_to,
    exit_from,
)
from reinforge.sim.batch import Batch, step_all

# An order is one of the five actions, or one of these, whose meaning depends on the position.
CLOSE, TURN_LONG, TURN_SHORT = range(N_ACTIONS, N_ACTIONS + 3)


@exact
def side_after(order: int, side: int, can_short: bool) -> int:
    """The side that `order` asks for."""
    if order == TURN_LONG or (order == ENTER_LONG and side == FLAT):
        return LONG
    if order == TURN_SHORT or (order == ENTER_SHORT and side == FLAT):
        return SHORT if can_short else FLAT
    return FLAT if order == CLOSE or (side != FLAT and order == exit_from(side)) else side


@exact
def follow_orders(
    batch: Batch, orders: np.ndarray, steps: np.ndarray, accounts: np.ndarray
) -> None:
    """Step one environment through `orders`, (candles, 1), which are replaced by actions.

    `steps`, (candles, 1), and `accounts`, (candles,), get the records after each candle.
    """
    for candle in range(len(orders)):
        if batch.rules.sized or orders[candle, 0] < N_ACTIONS:
            step_all(batch, orders[candle], steps[candle])
        else:
            _follow_relative_order(batch, orders[candle], steps[candle])
        accounts[candle] = batch.accounts[0]


@exact
def _follow_relative_order(batch: Batch, action: np.ndarray, step: np.ndarray) -> None:
    account = batch.accounts[0]
    side = account["side"]
    wanted = side_after(int(action[0]), side, batch.rules.can_short)
    action[0] = 0 if wanted == side else entry_to(wanted) if side == FLAT else exit_from(side)
    step_all(batch, action, step)
    if side != FLAT and wanted == -side and account["side"] == FLAT and not account["cooldown"]:
        # The backtester reverses by going through the same candle again.
        gained, profit = step[0]["log_return"], step[0]["realized_profit"]
        price, wallet_gain = step[0]["exit_price"], step[0]["wallet_gain"]
        batch.rows[0] -= 1
        action[0] = entry_to(wanted)
        step_all(batch, action, step)
        step[0]["log_return"] += gained
        step[0]["wallet_gain"] += wallet_gain
        step[0]["realized_profit"] += profit
        step[0]["turnover"] += 1
        if step[0]["exit_reason"] == NO_EXIT:
            step[0]["exit_reason"], step[0]["exit_price"] = BY_SIGNAL, price
