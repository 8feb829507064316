"""What a run's worked orders cost, beside filling them at once, by TWAP and by VWAP."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import timestamps
from reinforge.portfolio.costs import Costs
from reinforge.records.run import Run
from reinforge.report import statistics

SCHEDULES = {"worked": "As worked", "at_once": "At once", "twap": "TWAP", "vwap": "VWAP"}
VWAP_DAYS = 7
_BASIS_POINTS = 1e4
_NO_FILL = 1e-6  # of an order, which is the exchange's rounding


class Benchmark(NamedTuple):
    """In basis points of the orders' value."""

    name: str
    cost: float  # against the first open of each order, with the modelled impact
    advantage: float  # of the orders as they were worked
    low: float
    high: float


def order_costs(run: Run) -> pd.DataFrame:
    """Return a row for each order, with its cost in basis points under each of SCHEDULES."""
    rows = [row for pair, candles in run.candles.items() for row in _orders(pair, candles)]
    table = pd.DataFrame(rows, columns=["pair", "date", "is_buy", "value", *SCHEDULES])
    return table.sort_values(["date", "pair"], ignore_index=True)


def benchmarks(orders: pd.DataFrame) -> list[Benchmark]:
    """Orders count by their value. The intervals are of 90%, from the days' sums."""
    weights = orders["value"] / orders["value"].sum()
    found = []
    for column, name in SCHEDULES.items():
        leads = orders[column] - orders["worked"]
        lead = float(weights @ leads)
        days = statistics.daily((weights * (leads - lead)).set_axis(orders["date"])).to_numpy()
        low, high = statistics.interval(days, statistics.total) if len(days) > 1 else [np.nan] * 2
        found.append(
            Benchmark(name, float(weights @ orders[column]), lead, lead + low, lead + high)
        )
    return found


def summary(run: Run, orders: pd.DataFrame) -> str:
    _, at_once, twap, vwap = benchmarks(orders)
    interval = "too few days for an interval"
    if not np.isnan(twap.low):
        interval = f"90% interval {twap.low:+.2f} to {twap.high:+.2f}"
    text = (
        f"Its {len(orders)} orders gained {twap.advantage:+.2f} basis points over TWAP "
        f"({interval}), {vwap.advantage:+.2f} over VWAP and {at_once.advantage:+.2f} over filling "
        "at once."
    )
    if aside := sum(record.stands_aside for record in run.records):
        text += (
            f" TWAP traded in {aside} of {len(run.records)} windows, where the agent did not beat "
            "it in validation."
        )
    return text


def _orders(pair: str, candles: pd.DataFrame) -> Iterator[tuple]:
    if "order" not in candles or not (candles["order"] > 0).any():
        return
    candles = candles.reset_index(drop=True)
    opens, prices = timestamps(candles["date"]), candles["open"].to_numpy()
    impacts, volumes = candles["impact"].fillna(0.0).to_numpy(), candles["volume"].to_numpy()
    amounts = candles["held"].to_numpy() / prices
    stops = np.abs(amounts) * candles["exit_price"].fillna(0.0).to_numpy()  # within the candle
    earlier = np.where(candles["side"] != 0, np.r_[0.0, amounts[:-1]], 0.0)
    bought = np.sign(amounts - earlier) * (candles["traded"].to_numpy() - stops)
    a_day = max(round(86_400 / np.median(np.diff(opens))), 1) if len(opens) > 1 else 1

    for start, rows in candles[candles["order"] > 0].groupby("order"):
        first, n_candles = int(opens.searchsorted(start)), int(rows["order_candles"].iloc[0])
        left, slots = rows["order_left"].iloc[0], rows.index.to_numpy() - first
        side, value, length = np.sign(left), abs(left), max(n_candles, slots[-1] + 1)
        worked = np.zeros(length)
        slices = (side * bought[rows.index]).clip(min=0)
        if side == -rows["side"].iloc[0]:  # an exit is for an amount, whatever that cost
            slices = slices / prices[rows.index] * prices[first]
            value = slices.sum() + abs(amounts[rows.index[-1]]) * prices[first] or value
        worked[slots] = slices / value
        # freqtrade refused it, or it does not lie within the run.
        if worked.sum() < _NO_FILL and not rows["side"].iloc[0]:
            continue
        if opens[first] != start or first + length > len(candles):
            continue
        # Leaving out the orders that a stop or a signal ended would choose them by their prices.
        rest = worked[min(slots[-1] + 1, length - 1) :]
        rest += max(1 - worked.sum(), 0.0) / len(rest)

        within, span = np.arange(length) < n_candles, slice(first, first + length)
        usual = _usual_volumes(volumes, first, length, a_day) * within
        shares = np.array(
            [worked, np.arange(length) == 0, within, usual if usual.any() else within]
        )
        shares /= shares.sum(axis=1, keepdims=True)
        costs = side * (shares @ prices[span] / prices[first] - 1)
        costs += Costs(impact=impacts[span]).in_units_of(value).impact_cost(shares).sum(axis=1)
        yield pair, candles["date"].iloc[first], side > 0, value, *(_BASIS_POINTS * costs)


def _usual_volumes(volumes: np.ndarray, first: int, length: int, a_day: int) -> np.ndarray:
    """Return the sums at the same times of the whole days before `first`, or 0 without any."""
    starts = first - a_day * (-(-length // a_day) + np.arange(VWAP_DAYS))
    return np.nansum(volumes[starts[starts >= 0, None] + np.arange(length)], axis=0)
