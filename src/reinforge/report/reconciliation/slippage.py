"""What a bot's orders paid over the open, at which a backtest fills them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from reinforge.records.ledger import AT_THE_OPEN
from reinforge.report.reconciliation.evidence import Grid

LEVEL = 0.95
FEWEST_CANDLES = 5  # with orders, for an interval


class LimitOrders(NamedTuple):
    """Each figure is weighed by value. A move is from the candle's open to its close."""

    n_orders: int
    filled: float  # the share that filled within its candle
    move_if_filled: float  # in the order's favour, as a ratio
    move_if_missed: float
    fee: float  # of the limit orders' fills, as a ratio


class Slippage(NamedTuple):
    """The implementation shortfall of the orders that were decided at an open, as a ratio.

    The part of a limit order that its candle left unfilled counts as bought at the close, so the
    price that limit orders save is set against the moves that they miss.
    """

    value: float
    low: float  # NaN with too few orders
    high: float
    n_orders: int
    limit_orders: LimitOrders | None

    @classmethod
    def of(cls, bot: Grid, orders: pd.DataFrame) -> "Slippage | None":
        """Return None if the bot sent no such order."""
        table = _first_orders(bot, bot.placed(orders))
        if table.empty:
            return None
        # The orders of one candle meet the same move of the market, so they count as one.
        candles = table.groupby("row")[["paid", "value"]].sum()
        count, total = len(candles), candles["value"].sum()
        rate, margin = candles["paid"].sum() / total, np.nan
        if count >= FEWEST_CANDLES:
            errors = (candles["paid"] - rate * candles["value"]) / total
            deviation = np.sqrt((errors**2).sum() * count / (count - 1))
            margin = stdtrit(count - 1, (1 + LEVEL) / 2) * deviation
        limits = _limit_orders(table[table["is_limit"]], bot.fills)
        return cls(float(rate), float(rate - margin), float(rate + margin), len(table), limits)


def _first_orders(bot: Grid, orders: pd.DataFrame) -> pd.DataFrame:
    """Return each candle's and pair's orders at the open as one, with what that `paid`."""
    delays = (orders["date"] - orders["candle"]).dt.total_seconds()
    taken = orders[(orders["order_id"] != "") & ~orders["is_forced"]]
    taken = taken[~taken["order_id"].isin(bot.fills["order_id"][bot.fills["is_stop"]])]
    is_counted = delays[taken.index] <= AT_THE_OPEN * bot.seconds
    if bot.run.is_portfolio:  # an addition waits for the reductions, which may rest
        is_prompt = bot("delay")[taken["row"], taken["column"]] <= AT_THE_OPEN * bot.seconds
        is_counted |= is_prompt & ~taken["row"].isin(orders["row"][orders["order_id"] == ""])
    first = taken[is_counted]
    # An order that is sent again in the same direction is for what the first one left.
    first = first.assign(side=np.sign(first["amount"])).drop_duplicates(["row", "column", "side"])
    fills = bot.fills[bot.fills["order_id"].isin(taken["order_id"])]
    fills = fills[fills["order_date"] >= fills["candle"]]
    keys = ["row", "column", "side"]
    sums = (
        fills.assign(side=np.sign(fills["amount"]), filled=fills["amount"].abs())
        .assign(cost=fills["amount"].abs() * fills["price"])
        .groupby(keys)[["filled", "cost"]]
        .sum()
    )
    table = first.join(sums, on=keys).fillna({"filled": 0.0, "cost": 0.0})
    cells = table["row"], table["column"]
    opens, closes = bot("open", np.nan)[cells], bot("close", np.nan)[cells]
    missed = (table["amount"].abs() - table["filled"]).clip(lower=0) * table["is_limit"]
    table = table.assign(
        value=(table["filled"] + missed) * opens,
        missed=missed * opens,
        move=table["side"] * (closes / opens - 1),
        paid=table["side"] * (table["cost"] + missed * closes - (table["filled"] + missed) * opens),
    )
    return table[table["value"] > 0]


def _limit_orders(table: pd.DataFrame, fills: pd.DataFrame) -> LimitOrders | None:
    if table.empty:
        return None

    def mean(values: pd.Series, weights: pd.Series) -> float:
        return float(values @ weights / weights.sum()) if weights.sum() > 0 else np.nan

    fills = fills[fills["is_limit"]]
    values = fills["amount"].abs() * fills["price"]
    # A fee in the coin leaves every order a little short.
    missed = table["missed"].where(table["missed"] > 0.02 * table["value"], 0.0)
    filled = table["value"] - missed
    return LimitOrders(
        len(table),
        float(filled.sum() / table["value"].sum()),
        mean(table["move"], filled),
        mean(table["move"], missed),
        mean(fills["fee"] / values, values),
    )
