"""The convex step of `portfolio.optimiser` for many books at once, in tensors.

It is the same Newton's method on the dual. Masks take the place of branches, and the host reads
only whether any book is still searching.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_TOLERANCE = 1e-12  # of the limits, in shares of equity
_DAMPING = 1e-9  # keeps the Hessian regular where no pair responds to a limit's price
_MOST_STEPS, _MOST_TRIALS = 200, 80


class Step(NamedTuple):
    """One problem for each book, at a risk aversion of 1. The first six are (books, pairs)."""

    expected: Tensor
    cost: Tensor
    impact: Tensor
    lower: Tensor  # at most 0, so that every limit is in reach
    upper: Tensor  # at least 0
    specific: Tensor
    loadings: Tensor  # (books, pairs, factors)
    limits: Tensor  # (books, 2): the largest net and the largest gross


class Point(NamedTuple):
    """The pairs' best weights at some prices. `size` is the number of factors plus two."""

    dual: Tensor  # (books, size): the factors' exposures, and the prices of the net and the gross
    weights: Tensor  # (books, pairs)
    responses: Tensor  # each weight's derivative by its gain; 0 where it rests or is at a bound


def solve(step: Step, held: Tensor) -> Point:
    """Return the optimum from the weights `held`, (books, pairs)."""
    exposures = (held[:, None] @ step.loadings)[:, 0]
    point = _respond(step, held, torch.cat([exposures, torch.zeros_like(step.limits)], dim=1))
    scale = 1e3 * step.loadings.square().sum(dim=2).amax(dim=1, keepdim=True).sqrt() + 1e-300
    tolerance = _TOLERANCE * torch.cat([scale.expand_as(exposures), 1 + 0 * step.limits], dim=1)
    is_stuck = torch.zeros_like(held[:, :1], dtype=torch.bool)
    for _ in range(_MOST_STEPS):
        gradient, prices = _gradient(step, point), point.dual[:, -2:]
        # The sign that each limit's price must keep.
        sides = torch.where(prices != 0, prices, gradient[:, -2:]).sign()
        sides[:, 1] = 1
        targets = _padded(sides * step.limits, gradient, 0)
        gradient = gradient - targets
        moves = (prices != 0) | (sides * gradient[:, -2:] > _TOLERANCE)
        errors = _padded(moves, gradient, True) & (gradient.abs() > tolerance)
        is_open = errors.any(dim=1, keepdim=True) & ~is_stuck
        if not is_open.any():
            break

        while True:  # a price that is 0 and would turn negative stays out of the step
            matrix = hessian(step, point, moves)
            wanted = gradient * _padded(moves, gradient, True)
            direction = torch.linalg.solve_ex(matrix, wanted).result
            blocked = moves & (prices == 0) & (sides * direction[:, -2:] < 0)
            if not blocked.any():
                break
            blocked[:, 0] &= ~blocked[:, 1]
            moves = moves & ~blocked
        is_stuck = is_stuck | (is_open & ~(_dot(gradient, direction) > 0))
        direction = torch.where(is_open & ~is_stuck, direction, 0.0)
        point = _search(step, held, point, direction, sides, targets)
    return point


def effects(step: Step, weights: Tensor) -> Tensor:
    """Return (books, pairs, size): what a weight adds to the exposures, the net and the gross."""
    ends = torch.stack([torch.ones_like(weights), weights.sign()], dim=2)
    return torch.cat([step.loadings, ends], dim=2)


def hessian(step: Step, point: Point, moves: Tensor) -> Tensor:
    """Return the dual's, negated. A limit's price that never `moves`, (books, 2), stands apart."""
    own = effects(step, point.weights) * _padded(moves, point.dual, True)[:, None]
    damping = _DAMPING * step.specific.reciprocal().sum(dim=1, keepdim=True)
    diagonal = _padded(torch.where(moves, damping, 1.0), point.dual, 1)
    return (own * point.responses[..., None]).mT @ own + diagonal.diag_embed()


def _search(
    step: Step, held: Tensor, start: Point, direction: Tensor, sides: Tensor, targets: Tensor
) -> Point:
    """Return the point along `direction` at which the dual stops rising."""
    first, ends = _dot(_gradient(step, start) - targets, direction), direction[:, -2:]
    to_zero = torch.where(sides * ends < 0, -start.dual[:, -2:] / ends, math.inf)
    longest = to_zero.amin(dim=1, keepdim=True)
    length, below, above = longest.clamp(max=1), 0 * first, torch.full_like(first, math.inf)
    for trial in range(_MOST_TRIALS):
        dual = (start.dual + length * direction) * _padded(length < to_zero, direction, True)
        point = _respond(step, held, dual)
        slope = _dot(_gradient(step, point) - targets, direction)
        is_done = (slope >= -1e-6 * first) & ((slope <= 0.1 * first) | (length == longest))
        if is_done.all():
            break
        below, above = torch.where(slope > 0, length, below), torch.where(slope > 0, above, length)
        changes = (effects(step, point.weights) @ direction[..., None])[..., 0]
        curvature = _dot(point.responses, changes**2) + _dot(direction[:, :-2], direction[:, :-2])
        guess = length + (slope - 0.01 * first) / curvature
        halfway = torch.where(below > 0, (below + above) / 2, above / 16)
        safe = torch.where(above.isinf(), 8 * length, halfway)
        guess = torch.where((below < guess) & (guess < above) & (trial % 4 != 3), guess, safe)
        length = torch.where(is_done, length, guess.minimum(longest))
    return point


def _respond(step: Step, held: Tensor, dual: Tensor) -> Point:
    net, gross = dual[:, -2:-1], dual[:, -1:]
    pull = step.expected - net - (step.loadings @ dual[:, :-2, None])[..., 0] - step.specific * held
    # The best weight if it were long, and if it were short.
    pulls, impact = torch.stack([pull - gross, pull + gross]), 1.5 * step.impact
    excess = (pulls.abs() - step.cost).clamp(min=0)
    divisor = impact + (impact**2 + 4 * step.specific * excess).sqrt()
    roots = 2 * excess / divisor.clamp(min=1e-300)
    long, short = held + pulls.sign() * roots**2
    is_long = (long > 0) | (gross == 0)
    weights = torch.where(is_long, long, short.clamp(max=0))
    root = torch.where(is_long, roots[0], roots[1])
    is_free = (step.lower < weights) & (weights < step.upper) & (is_long | (short < 0)) & (root > 0)
    responses = torch.where(is_free, root / (step.specific * root + impact / 2), 0.0)
    return Point(dual, weights.clamp(step.lower, step.upper), responses)


def _gradient(step: Step, point: Point) -> Tensor:
    """Return the dual's, (books, size). Its last two entries are the net and the gross."""
    sums = (point.weights[:, None] @ effects(step, point.weights))[:, 0]
    sums[:, :-2] -= point.dual[:, :-2]
    return sums


def _padded(ends: Tensor, like: Tensor, value: float) -> Tensor:
    """Return (books, size), with `value` for each factor before the two limits' `ends`."""
    return torch.nn.functional.pad(ends, (like.shape[1] - 2, 0), value=value)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(dim=1, keepdim=True)
