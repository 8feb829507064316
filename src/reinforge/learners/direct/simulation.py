"""A book on a panel's rows, as a function of the networks' outputs that PyTorch differentiates."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from reinforge.data.halts import is_halted
from reinforge.data.panel import update_period
from reinforge.envs.spec import BookRows
from reinforge.envs.tensor.book import roll_out
from reinforge.policy.departures import revised
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.limits import Limits
from reinforge.portfolio.simulator import Problems, Rollout
from reinforge.portfolio.step import HEADROOM, OUT_OF_TURN, rebalancing_interval


class Gains(NamedTuple):
    """For each row, in shares of equity, after costs and funding."""

    realised: Any
    expected: Any  # by the forecast
    variance: Any  # by the risk model


class Played(NamedTuple):
    weights: torch.Tensor  # (rows, pairs) after each decision
    held: np.ndarray  # and before it
    costs: torch.Tensor  # (rows,) in shares of equity

    @property
    def entries(self) -> np.ndarray:
        """(rows,): how many trades each decision opened."""
        weights = self.weights.detach().cpu().numpy()
        return ((weights * self.held <= 0) & (weights != 0)).sum(axis=1)


class BookSimulation:
    """It knows the limits, fees, slippage, impact and funding, and no stop, slot or least order."""

    def __init__(self, book: BookRows, limits: Limits) -> None:
        panel, terms = book.panel, book.terms
        self.terms, self._limits = terms, np.array(limits)
        self._can_short = panel.rules[0].can_short
        self._costs = Costs.of_book(panel.rules, panel.candles).in_units_of(book.wallet)
        self._returns, self.net_returns = book.returns, book.returns - book.funding
        self._may_hold = terms.tradable & ~is_halted(panel.candles)
        period = update_period(panel.candle_minutes)
        holdings, index = np.unique(terms.holding, return_inverse=True)
        intervals = np.array([rebalancing_interval(own, period) for own in holdings])[index]
        self._is_routine = (panel.origin + terms.rows) % intervals == 0

    def play(
        self,
        rows: np.ndarray,
        first_held: np.ndarray,
        changes: torch.Tensor | None = None,
        in_tensors: bool = False,
    ) -> Played:
        """Trade `rows`: one episode for each row of `first_held` (episodes, pairs), in turn.

        `changes` are a departure from the Planner. `in_tensors` the book is simulated on their
        device, and otherwise by the compiled optimiser.
        """
        terms, costs, is_routine = self.terms.take(rows), self._costs, self._is_routine[rows]
        if changes is None:
            changes = torch.zeros(1, dtype=torch.float64).expand(*terms.tradable.shape, 5)
        own, tensor = revised(torch, terms, changes), partial(torch.asarray, device=changes.device)
        aversion = own.risk_aversion[:, None]
        share = (np.where(is_routine, 1.0, OUT_OF_TURN) / terms.holding)[:, None] / aversion
        multiples = own.cost_multiples * tensor(share)
        upper = np.where(self._may_hold[rows] & np.isfinite(aversion), np.inf, 0.0)
        fixed = (
            -upper if self._can_short else np.zeros_like(upper),
            upper,
            terms.loadings[terms.period],
            np.where(is_routine, HEADROOM, 1.0)[:, None] * self._limits,
            self._returns[rows],
            first_held,
        )
        weights, trades = (_tensor_steps if in_tensors else _Steps.apply)(
            own.expected / tensor(aversion),
            multiples * tensor(costs.proportional),
            multiples * tensor(costs.impact[rows]),
            own.specific,
            own.common.log(),
            fixed,
        )
        sizes = trades.abs()
        paid = sizes * tensor(costs.proportional) + sizes**1.5 * tensor(costs.impact[rows + 1])
        return Played(weights, (weights - trades).detach().cpu().numpy(), paid.sum(dim=1))

    def gains(self, rows: np.ndarray, played: Played, corrections: np.ndarray) -> Gains:
        """Value a book, with `corrections_of` the Planner's forecast and risk model."""
        terms, weights = self.terms.take(rows), played.weights
        tensor = partial(torch.asarray, device=weights.device)
        realised, expected = (
            (weights * tensor(returns)).sum(dim=1) - played.costs
            for returns in (
                self.net_returns[rows],
                terms.next_returns + corrections[..., :2].sum(2),
            )
        )
        specific = terms.specific * np.exp(corrections[..., 2])
        common = terms.common * np.exp((terms.shares * corrections[..., 3]).sum(axis=1))
        exposures = (weights[:, None] @ tensor(terms.loadings[terms.period]))[:, 0]
        variance = (tensor(specific) * weights**2).sum(dim=1)
        return Gains(realised, expected, variance + tensor(common) * (exposures**2).sum(dim=1))


def _tensor_steps(*arguments: Any) -> tuple[torch.Tensor, torch.Tensor]:
    expected, cost, impact, specific, common, fixed = arguments
    given: Any = (torch.asarray(own, device=expected.device) for own in fixed)
    lower, upper, loadings, limits, returns, first_held = given
    loadings = loadings * (common / 2).exp()[:, None, None]
    problems = Problems(expected, cost, impact, lower, upper, specific, loadings, limits)
    return roll_out(problems, returns, first_held)


class _Steps(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> tuple[torch.Tensor, torch.Tensor]:
        expected, cost, impact, specific, common = (own.detach().numpy() for own in arguments[:5])
        lower, upper, loadings, limits, returns, first_held = arguments[5]
        loadings = loadings * np.exp(common / 2)[:, None, None]
        problems = Problems(expected, cost, impact, lower, upper, specific, loadings, limits)
        context.rollout = rollout = Rollout(problems, returns, first_held)
        return torch.tensor(rollout.weights), torch.tensor(rollout.trades)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[Any, ...]:
        found = context.rollout.gradients(*(own.numpy() for own in gradients))
        return (*map(torch.asarray, found), None)
