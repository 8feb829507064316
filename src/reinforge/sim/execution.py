"""Working one order over a few candles, as an episode.

The account's `side` is the order's, 1 to buy. Its `exposure` is the share that is filled, and its
`age` the candles that are used.
"""

import math

import numpy as np

from reinforge.compiled import exact, inlined
from reinforge.sim.account import NO_EXIT
from reinforge.sim.actions import FLAT, LONG, NEUTRAL, SHORT, entry_to
from reinforge.sim.episodes import EpisodeSpec, _draw_below
from reinforge.sim.market import Rules
from reinforge.sim.trading import largest_order

EVENLY = 0.0  # the action that gives TWAP
LEAST_ORDER_MARGIN = 1.1  # the exchange judges a slice at the next open, which is not yet known
_TIE = 1e-6  # so that the exchange's rounding of an amount decides no comparison of round shares


@inlined
def slice_of(
    action: float, left: float, candles_left: int, n_candles: int, least: float, most: float
) -> float:
    """Return how much of `left` the next open fills. Sizes are shares of the stake.

    -1 waits, 0 keeps an even pace and 1 fills all. The action moves the root of the pace, because
    the marginal impact does, so the best action is about linear in the expected return.
    """
    if candles_left <= 1:
        return left
    action = min(max(action, -1.0), 1.0)
    root = 1 + action + max(math.sqrt(candles_left) - 2, 0.0) * max(action, 0.0) ** 2
    fill = left * min(root * root / candles_left, 1.0)
    if fill < least - _TIE:  # small slices are saved up, until an even schedule would be ahead
        is_behind = left - least / 2 > (candles_left - 1) / n_candles + _TIE
        fill = least if action >= EVENLY and is_behind else 0.0
    if fill > most:
        fill = most if most >= least else 0.0
    if fill and left - fill < least - _TIE:  # that remainder could not be filled
        return left if left <= most else left - least if left >= 2 * least else 0.0
    return min(fill, left)


@exact
def plan_order(
    episode: np.void, plan: EpisodeSpec, row: int, segments: np.ndarray, n_candles: int
) -> tuple[int, int]:
    """Set the next order's pair and end, and return its start and side. No order is cut short."""
    n_starts = 0
    for index in range(len(segments)):
        n_starts += _n_starts(segments[index], n_candles)
    if not n_starts:
        raise RuntimeError("The market is shorter than execution_candles.")
    index = episode["segment"]
    if plan.length:
        index, drawn = 0, int(_draw_below(episode, n_starts))
        while drawn >= _n_starts(segments[index], n_candles):
            drawn -= _n_starts(segments[index], n_candles)
            index += 1
        row = segments[index]["first_row"] + drawn
    while row + n_candles > segments[index]["last_row"]:
        index = (index + 1) % len(segments)
        row = segments[index]["first_row"]
    episode["segment"], episode["end_row"] = index, row + n_candles
    return row, LONG if _draw_below(episode, 2) else SHORT


@inlined
def _n_starts(segment: np.void, n_candles: int) -> int:
    return max(segment["last_row"] - segment["first_row"] - n_candles + 1, 0)


@inlined
def show_order(history: np.ndarray, account: np.void, n_candles: int) -> None:
    """Write the time left, the side and the amount left into every frame of `history`."""
    for frame in range(len(history)):
        history[frame, 0] = 1 - account["age"] / n_candles
        history[frame, 1] = account["side"]
        history[frame, 2] = 1 - account["exposure"]


@inlined
def work_order(
    account: np.void, step: np.void, action: float, seen: np.void, candle: np.void, rules: Rules
) -> None:
    """Fill a slice at the open of `candle`. An order's `log_return`s sum to its lead over TWAP.

    Whatever is filled ahead of TWAP gains as the price moves against the order. Paying that move
    by move credits each slice with the prices that follow it, and not with those before it.
    """
    side, age, n_candles = account["side"], account["age"], rules.execution_candles
    if side == FLAT or age >= n_candles:
        raise RuntimeError("No order is under way. Reset the environment first.")
    least = LEAST_ORDER_MARGIN * max(rules.least_order, rules.least_amount * seen["close"])
    action = action if seen["usable"] and not math.isnan(action) else EVENLY
    left, even = 1 - account["exposure"], 1 / n_candles
    fill = slice_of(action, left, n_candles - age, n_candles, least, largest_order(seen, rules))

    ahead = account["exposure"] - age * even
    gain = ahead * math.log(candle["open"] / seen["close"])
    gain += (ahead + fill - even) * math.log(candle["close"] / candle["open"])
    extra_impact = candle["impact"] * (fill * math.sqrt(fill) - even * math.sqrt(even))
    account["exposure"] = 1.0 if fill == left else account["exposure"] + fill
    account["age"] += 1

    step["log_return"], step["exposure"] = side * gain - extra_impact, side * account["exposure"]
    step["order_size"], step["turnover"] = side * fill, fill
    step["fill_price"], step["volatility"] = candle["open"], seen["volatility"]
    step["position"] = step["next_position"] = side
    step["action"], step["valid"], step["age"] = entry_to(side) if fill else NEUTRAL, True, age
    step["entered"], step["exit_reason"] = FLAT if age else side, NO_EXIT
    step["log_drawdown"] = step["profit_at_fill"] = step["exit_price"] = 0.0
    step["realized_profit"] = step["unrealized_profit"] = step["wallet_gain"] = 0.0
