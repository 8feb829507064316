"""A book's limits, and the nearest weights that keep them with orders that an exchange takes."""

from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact

# Why a pair's weight is not the one that was wanted. "restricted" is a halt, a lock, a missing
# feature or spot's ban on shorts. The last three are a policy's own.
BOUNDS = (
    "",
    "restricted",
    "max_weight",
    "max_gross",
    "max_net",
    "slots",
    "least_order",
    "cost",
    "no_edge",
    "no_history",
)
(
    FREE,
    RESTRICTED,
    MAX_WEIGHT,
    MAX_GROSS,
    MAX_NET,
    SLOTS,
    LEAST_ORDER,
    COST,
    NO_EDGE,
    NO_HISTORY,
) = range(len(BOUNDS))

_ROUNDING = 1e-12
_INCUMBENCY = 2.0  # a held pair counts this much for a slot, so that two do not keep swapping
_BISECTIONS = 48


class Limits(NamedTuple):
    """In shares of equity."""

    max_gross: float  # of the sum of the absolute weights
    max_net: float  # of the absolute sum of the weights
    max_weight: float  # of each absolute weight


def enforce(
    wanted: np.ndarray,
    held: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    least: np.ndarray,
    slots: float,
    limits: Limits,
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights near `wanted` that comply, and each pair's index in `BOUNDS`.

    All arrays are (pairs,), in shares of equity. Weights comply if they lie from `lower` to `upper`
    and keep the `limits`, at most `slots` are not 0, and each is as `held`, is 0, or is at least
    `least` from both. Those that do are returned unchanged.

    `lower` and `upper` come before the limits. A pair that is not wanted is opened only where
    nothing else cures a breach. A `max_net` below a least order is kept to within one such order.
    """
    given = np.array([wanted, held, lower, upper, least], dtype=np.float64)
    if given.ndim != 2 or np.isnan(given).any() or np.isinf(given[:2]).any():
        raise ValueError(f"Weights and their bounds must be numbers, one for each pair: {given}")
    count = given.shape[1]
    weights, bound = np.empty(count), np.zeros(count, np.uint8)
    gross, net, weight = map(float, limits)
    enforce_into(
        given, int(min(slots, count)), gross, net, weight, weights, bound, np.empty((5, count))
    )
    return weights, bound


@exact
def enforce_into(
    given: np.ndarray,
    slots: int,
    max_gross: float,
    max_net: float,
    max_weight: float,
    weights: np.ndarray,
    bound: np.ndarray,
    work: np.ndarray,
) -> None:
    """`enforce` for kernels. The rows of `given` are its first five arguments."""
    wanted, held, lower, upper, least = given[0], given[1], given[2], given[3], given[4]
    low, high, aim, other, other_bound = work[0], work[1], work[2], work[3], work[4]
    largest = 0.0
    for i in range(len(weights)):
        low[i] = min(max(-max_weight, lower[i]), upper[i])
        high[i] = min(max(max_weight, lower[i]), upper[i])
        aim[i] = min(max(wanted[i], low[i]), high[i])
        if abs(aim[i] - wanted[i]) > _ROUNDING:
            bound[i] = MAX_WEIGHT if abs(aim[i]) == max_weight else RESTRICTED
        largest = max(largest, least[i] * (low[i] < high[i]))
    book = (held, low, high, least)
    fill_slots(aim, book, slots, bound)
    _project(aim, low, high, max_gross, max_net, bound)
    excess = _settle(weights, aim, book, slots, max_gross, max_net, bound)

    if excess > (0.0 if max_net else largest) + _ROUNDING:
        # Least orders stand in the way. Rather than add to a breach, only cure the present one.
        for i in range(len(weights)):
            aim[i] = min(max(held[i], low[i]), high[i])
        if _settle(other, aim, book, slots, max_gross, max_net, other_bound) < excess - _ROUNDING:
            for i in range(len(weights)):
                if other[i] != weights[i]:
                    weights[i], bound[i] = other[i], MAX_NET


@exact
def _settle(
    weights: np.ndarray,
    aim: np.ndarray,
    book: tuple,
    slots: int,
    max_gross: float,
    max_net: float,
    bound: np.ndarray,
) -> float:
    """Round `aim` to whole orders, and cure what that breaches. Return the excess that is left."""
    held, low, high, least = book
    slack = np.inf
    for i in range(len(weights)):
        weights[i] = _nearest(aim[i], held[i], low[i], high[i], least[i], -np.inf, np.inf)
        if np.isnan(weights[i]):  # the bounds ask for less than a least order
            weights[i] = held[i]
        if abs(weights[i] - aim[i]) > _ROUNDING and bound[i] == FREE:
            bound[i] = LEAST_ORDER
        if low[i] < high[i]:
            slack = min(slack, least[i])
    fill_slots(weights, book, slots, bound)

    for _ in range(4 * len(weights)):
        gross, net = exposures_of(weights)
        if gross > max_gross + _ROUNDING and _cut_gross(weights, aim, book, max_gross, bound):
            continue
        may_order = max_net > 0 or abs(net) > slack
        if abs(net) <= max_net + _ROUNDING or not _cut_net(
            weights, aim, book, slots, max_gross, max_net, may_order, bound
        ):
            break
    gross, net = exposures_of(weights)
    return max(gross - max_gross, 0.0) + max(abs(net) - max_net, 0.0)


@exact
def _cut_gross(
    weights: np.ndarray, aim: np.ndarray, book: tuple, max_gross: float, bound: np.ndarray
) -> bool:
    """Reduce the pair for which that costs least. Return whether there was one."""
    held, low, high, least = book
    excess = exposures_of(weights)[0] - max_gross
    best, best_weight, best_price = -1, 0.0, np.inf
    for i in range(len(weights)):
        now = weights[i]
        goal = np.sign(now) * max(abs(now) - excess, 0.0)
        floor = min(max(0.0, low[i]), high[i])
        goal = max(goal, floor) if now > 0 else min(goal, floor)
        new = _nearest(goal, held[i], low[i], high[i], least[i], min(goal, 0.0), max(goal, 0.0))
        if abs(now) - abs(new) > _ROUNDING:
            price = _price(now, new, aim[i], held[i], least[i]) / min(abs(now - new), excess)
            if price < best_price:
                best, best_weight, best_price = i, new, price
    if best >= 0:
        weights[best], bound[best] = best_weight, MAX_GROSS
    return best >= 0


@exact
def _cut_net(
    weights: np.ndarray,
    aim: np.ndarray,
    book: tuple,
    slots: int,
    max_gross: float,
    max_net: float,
    may_order: bool,
    bound: np.ndarray,
) -> bool:
    """Move the pair for which that costs least against the net. Return whether there was one.

    Unless it `may_order`, only the size of an order that is placed anyway changes.
    """
    held, low, high, least = book
    gross, net = exposures_of(weights)
    excess, has_slot = abs(net) - max_net, count_held(weights) < slots
    best, best_weight, best_price = -1, 0.0, np.inf
    for i in range(len(weights)):
        now = weights[i]
        if (now == 0 and not (has_slot and may_order)) or (now == held[i] and not may_order):
            continue
        room = abs(now) + max(max_gross - gross, 0.0)
        first, last = max(low[i], -room), min(high[i], room)
        goal = min(max(now - np.sign(net) * excess, first), last)
        if goal * now < 0 and goal * aim[i] <= 0:  # close it before thinking of the other side
            goal = 0.0
        for start, stop in ((first, goal), (goal, last)):
            new = _nearest(goal, held[i], low[i], high[i], least[i], start, stop)
            gain = excess - max(abs(net + new - now) - max_net, 0.0)
            if not gain > _ROUNDING or np.isnan(new) or (not may_order and gain < excess / 2):
                continue
            price = _price(now, new, aim[i], held[i], least[i]) / gain
            if new != 0 and new * aim[i] <= 0 and new != held[i]:
                price += 1e9  # a side that was not wanted is the last resort
            if price < best_price:
                best, best_weight, best_price = i, new, price
    if best >= 0:
        weights[best], bound[best] = best_weight, MAX_NET
    return best >= 0


@exact
def _price(now: float, new: float, aim: float, held: float, least: float) -> float:
    """What a move adds to the squared distance from `aim`, with a charge for one more order."""
    return (new - aim) ** 2 - (now - aim) ** 2 + (now == held) * (least**2 + _ROUNDING)


@exact
def _nearest(
    goal: float, held: float, low: float, high: float, least: float, start: float, stop: float
) -> float:
    """The weight nearest to `goal` that one order reaches, from `start` to `stop`; else NaN."""
    start, stop = max(start, low), min(stop, high)
    best, distance = np.nan, np.inf
    for weight in (goal, held, 0.0, held - least, held + least, -least, least, start, stop):
        is_whole = min(abs(weight), abs(weight - held)) >= least - _ROUNDING
        is_reached = is_whole or weight == held or weight == 0
        if is_reached and start <= weight <= stop and abs(weight - goal) < distance:
            best, distance = weight, abs(weight - goal)
    return best


@exact
def fill_slots(weights: np.ndarray, book: tuple, slots: int, bound: np.ndarray) -> None:
    """Drop the smallest weights until the rest have a slot each."""
    held, low, high, _ = book
    for _excess in range(count_held(weights) - slots):
        smallest, size = -1, np.inf
        for i in range(len(weights)):
            own = abs(weights[i]) * (_INCUMBENCY if held[i] * weights[i] > 0 else 1.0)
            if 0 < own < size and low[i] <= 0 <= high[i]:
                smallest, size = i, own
        if smallest >= 0:
            weights[smallest], bound[smallest] = 0.0, SLOTS


@exact
def _project(
    aim: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    max_gross: float,
    max_net: float,
    bound: np.ndarray,
) -> None:
    """Replace `aim` by its Euclidean projection on the limits, with each pair on its side."""
    gross, net = exposures_of(aim)
    if gross <= max_gross + _ROUNDING and abs(net) <= max_net + _ROUNDING:
        return
    reach, cut = 2 * gross, 0.0
    shift = _shift_for(aim, low, high, cut, max_net, reach)
    if _moved_exposures(aim, low, high, cut, shift)[0] > max_gross:
        below, cut = 0.0, reach
        for _ in range(_BISECTIONS):
            middle = (below + cut) / 2
            shift = _shift_for(aim, low, high, middle, max_net, reach)
            if _moved_exposures(aim, low, high, middle, shift)[0] > max_gross:
                below = middle
            else:
                cut = middle
        shift = _shift_for(aim, low, high, cut, max_net, reach)
    for i in range(len(aim)):
        new = _moved(aim[i], low[i], high[i], cut, shift)
        if new != aim[i]:
            aim[i], bound[i] = new if abs(new) > _ROUNDING else 0.0, MAX_GROSS if cut else MAX_NET


@exact
def _shift_for(
    aim: np.ndarray, low: np.ndarray, high: np.ndarray, cut: float, max_net: float, reach: float
) -> float:
    """The least shift of all weights that keeps `max_net`."""
    net = _moved_exposures(aim, low, high, cut, 0.0)[1]
    if abs(net) <= max_net:
        return 0.0
    side, below, above = np.sign(net), 0.0, reach
    for _ in range(_BISECTIONS):
        middle = (below + above) / 2
        if side * _moved_exposures(aim, low, high, cut, side * middle)[1] > max_net:
            below = middle
        else:
            above = middle
    return side * above


@exact
def _moved(aim: float, low: float, high: float, cut: float, shift: float) -> float:
    side = np.sign(aim)
    return min(max(side * max(abs(aim) - cut - side * shift, 0.0), low), high)


@exact
def _moved_exposures(
    aim: np.ndarray, low: np.ndarray, high: np.ndarray, cut: float, shift: float
) -> tuple[float, float]:
    gross = net = 0.0
    for i in range(len(aim)):
        weight = _moved(aim[i], low[i], high[i], cut, shift)
        gross, net = gross + abs(weight), net + weight
    return gross, net


@exact
def exposures_of(weights: np.ndarray) -> tuple[float, float]:
    gross = net = 0.0
    for weight in weights:
        gross, net = gross + abs(weight), net + weight
    return gross, net


@exact
def count_held(weights: np.ndarray) -> int:
    count = 0
    for weight in weights:
        count += weight != 0
    return count
