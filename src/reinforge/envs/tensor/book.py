"""The differentiable book of `portfolio.simulator` in tensors, with all episodes side by side.

The optima are found first, without gradients. Around them the weights are linear in the terms and
in the holdings, by the implicit function theorem, and autograd differentiates that linear form.
"""

from typing import Any

import torch
from torch import Tensor

from reinforge.envs.tensor.optimiser import Point, Step, effects, hessian, solve
from reinforge.portfolio.simulator import LEAST_EQUITY, Problems

_NO_LIMIT = 1e12  # infinity times a step of 0 would be NaN


def roll_out(problems: Problems, returns: Tensor, first_held: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights and the trades (rows, pairs), as `Rollout` does, from float64 tensors.

    Gradients reach the expected returns, the costs, the impact and the risk model.
    """
    episodes = len(first_held)
    own: Any = problems  # its fields are annotated as arrays
    gross, net, weight = own.limits.clamp(max=_NO_LIMIT).split(1, dim=1)
    lower, upper = own.lower.maximum(-weight), own.upper.minimum(weight)
    limits = torch.cat([net, gross], dim=1)
    steps = Step(
        own.expected, own.cost, own.impact, lower, upper, own.specific, own.loadings, limits
    )

    def by_candle(values: Tensor) -> tuple[Tensor, ...]:
        return values.unflatten(0, (episodes, -1)).unbind(1)

    def joined(candles: Any) -> Tensor:
        return torch.stack(list(candles), dim=1).flatten(0, 1)

    with torch.no_grad():
        holdings, points = [first_held], []
        for after, *terms in zip(*map(by_candle, (returns, *steps)), strict=True):
            points.append(solve(Step(*terms), holdings[-1]))
            holdings.append(_drifted(points[-1].weights, after))
        optima = Point(*map(joined, zip(*points, strict=True)))
    linear = _linearised(steps, optima, joined(holdings[:-1]))

    holdings, weights = [first_held], []
    for after, direct, kept, shares, own_effects in zip(
        *map(by_candle, (returns, *linear)), strict=True
    ):
        moved = kept * _change(holdings[-1])
        weights.append(direct + moved - (shares @ (moved[:, None] @ own_effects).mT)[..., 0])
        holdings.append(_drifted(weights[-1], after))
    every = joined(weights)
    return every, every - joined(holdings[:-1])


def _linearised(steps: Step, optima: Point, held: Tensor) -> tuple[Tensor, ...]:
    """Return the weights as functions of the terms, and three factors of their change by `held`.

    Those are the share of a holding's change that its pair keeps, (rows, pairs); how the pairs
    answer a change of the exposures, the net and the gross; and their `effects` on those.
    """
    (dual, weights, responses), trades = optima, optima.weights - held
    with torch.no_grad():
        moves = dual[:, -2:] != 0
        own_effects = effects(steps, weights)
        own_effects[..., -2:] *= moves[:, None]
        answers = torch.linalg.solve_ex(hessian(steps, optima, moves), own_effects.mT).result
        shares = responses[..., None] * answers.mT
        rests = (trades == 0) & (steps.lower < weights) & (weights < steps.upper)
        kept = torch.where(responses > 0, 1 - steps.specific * responses, rests.to(weights))

    # What a last unit of each trade gains. Only its change matters, as it is 0 at the optimum.
    exposures = weights[:, None] @ steps.loadings
    risk = steps.specific * weights + (steps.loadings @ exposures.mT)[..., 0]
    costs = trades.sign() * (steps.cost + 1.5 * steps.impact * trades.abs().sqrt())
    moved = responses * _change(steps.expected - risk - costs)
    direct = weights + moved - (shares @ (moved[:, None] @ own_effects).mT)[..., 0]
    return direct, kept, shares, own_effects


def _change(values: Tensor) -> Tensor:
    """Return zeros with the gradient of `values`."""
    return values - values.detach()


def _drifted(weights: Tensor, returns: Tensor) -> Tensor:
    equity = 1 + (weights * returns).sum(dim=1, keepdim=True)
    return weights * (1 + returns) / equity.clamp(min=LEAST_EQUITY)
