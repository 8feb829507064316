"""What a step of the portfolio environment pays."""

from collections import namedtuple
from typing import NamedTuple

import numpy as np

from reinforge.envs.spec import EnvSpec
from reinforge.errors import DivergedError, SettingsError
from reinforge.portfolio.terms import RowTerms
from reinforge.rewards.custom import is_field_name

_FORECAST_SCALE = 0.1  # so that a pair's discounted sum of rewards is near 1
_MOST_AVERSION = 10.0  # over the target. Beyond it, a weak forecast is scaled down instead
_LONGEST_POTENTIAL = 50  # candles, as the default discount looks ahead
_LARGEST = float(np.finfo(np.float32).max)


class BookSteps(NamedTuple):
    """One candle of each book. Money is in shares of the equity before it."""

    row: np.ndarray  # at whose close it was decided
    # These are (books, pairs).
    returns: np.ndarray  # of each price
    funding: np.ndarray  # the ratio that a long paid
    weights: np.ndarray  # after the orders
    previous_weights: np.ndarray
    costs: np.ndarray  # fees, slippage and impact
    expected_returns: np.ndarray  # by the Planner's forecast, less funding
    # These are (books,).
    turnover: np.ndarray
    net_return: np.ndarray  # after all costs and funding
    equity: np.ndarray  # as a share of the episode's first
    drawdown: np.ndarray  # from the episode's peak, as a ratio


class BookReward:
    """After a call, `own_parts` (books, pairs) is what of the rewards each pair decided alone."""

    def __init__(self, spec: EnvSpec, n_envs: int) -> None:
        assert spec.book is not None
        self._rl, self._function, self._columns = (
            spec.settings.rl,
            spec.user_reward,
            spec.book.columns,
        )
        self._follows_forecast = spec.settings.reward == "forecast" and not spec.user_reward
        self._worst, self._sums = np.zeros(n_envs), np.zeros(5)
        given = self._rl.model_reward_parameters.for_user_code()
        self._constants = {name: own for name, own in given.items() if is_field_name(name)}
        names = [*BookSteps._fields, *self._columns, *self._constants] * bool(self._function)
        if clashes := sorted({name for name in names if names.count(name) > 1}):
            raise SettingsError(
                f"A reward's step would have two fields called {clashes}. "
                "Rename them in reward_columns or model_reward_parameters."
            )
        self._step_class = namedtuple("BookStep", names)  # type: ignore[misc]

    def restart(self, env: int) -> None:
        self._worst[env] = 0.0

    def __call__(self, steps: BookSteps, terms: RowTerms) -> np.ndarray:
        """`terms` are those of the steps' rows."""
        own, shared = self._users(steps) if self._function else self._built_in(steps, terms)
        self.own_parts = self._rl.reward_scale * own
        rewards = self.own_parts.sum(axis=1) + self._rl.reward_scale * shared
        if not (is_finite := np.abs(rewards) < _LARGEST).all():
            raise DivergedError(
                f"The reward is {rewards[~is_finite][0]} on row {steps.row[~is_finite][0]}. "
                "A reward must be a finite number: check its code and its parameters."
            )
        shown = rewards, np.abs(steps.weights), steps.turnover, steps.costs
        self._sums += [len(rewards), *(own.sum() for own in shown)]
        return rewards

    def potential(self, terms: RowTerms, weights: np.ndarray) -> np.ndarray:
        """Return (books, pairs): about what the weights will be paid in their holding period."""
        if not self._follows_forecast:
            return np.zeros_like(weights)
        gains, risk, scale = _utility(terms, terms.expected, weights)
        scale *= self._rl.reward_scale * np.minimum(terms.holding, _LONGEST_POTENTIAL)
        return scale[:, None] * (gains - risk[:, None])

    def pop_metrics(self) -> dict[str, float]:
        """Return the means of a step since the last call."""
        (count, *sums), self._sums = self._sums, np.zeros(5)
        names = "reward/mean", "book/gross", "book/turnover", "book/costs"
        return {name: own / count for name, own in zip(names, sums, strict=True)} if count else {}

    def _users(self, steps: BookSteps) -> tuple[np.ndarray, np.ndarray]:
        assert self._function is not None
        columns = (own[steps.row] for own in self._columns.values())
        paid = [
            float(self._function(self._step_class(*step, *self._constants.values())))
            for step in zip(*steps, *columns, strict=True)
        ]
        return np.zeros_like(steps.weights), np.array(paid)

    def _built_in(self, steps: BookSteps, terms: RowTerms) -> tuple[np.ndarray, np.ndarray]:
        """`forecast` is the Planner's objective. `pnl` is the log return over the target."""
        given, weights = self._rl.model_reward_parameters, steps.weights
        trades, depth = (
            np.abs(weights - steps.previous_weights),
            -np.log1p(-steps.drawdown.clip(max=0.99)),
        )
        own = -steps.costs - given.turnover_penalty * trades - given.size_penalty * trades**2
        shared = -given.drawdown_penalty * (depth - self._worst).clip(0)
        shared -= given.risk_aversion * np.log1p(steps.net_return) ** 2 / terms.target
        self._worst = np.maximum(self._worst, depth)
        if not self._follows_forecast:
            gains = weights * (steps.returns - steps.funding)
            shared += np.log1p(steps.net_return) - (gains - steps.costs).sum(axis=1)
            return (own + gains) / terms.target, shared / terms.target
        gains, risk, scale = _utility(terms, steps.expected_returns, weights)
        return scale[:, None] * (own + gains), scale * (shared - risk)


def _utility(terms: RowTerms, returns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each pair's gain less its own risk, each book's common risk, and the reward's scale.

    Without an edge the Planner holds nothing, so there a position earns only its risk.
    """
    aversion = np.minimum(terms.risk_aversion, _MOST_AVERSION / terms.target_volatility)
    gains = weights * returns * (aversion / terms.risk_aversion)[:, None]
    gains -= aversion[:, None] / 2 * terms.tradable * terms.specific * weights**2
    risk = aversion / 2 * (terms.exposures(weights) ** 2).sum(axis=1)
    pairs = terms.tradable.sum(axis=1).clip(1)
    return gains, risk, _FORECAST_SCALE * pairs / (aversion * terms.target**2)
