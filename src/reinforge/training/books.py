"""What a policy of the whole book earns on a job's rows."""

from typing import Any, cast

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from reinforge.data.panel import Panel
from reinforge.envs.book import LEG, Book
from reinforge.envs.book_envs import PairwiseVecEnv
from reinforge.learners.job import Job
from reinforge.learners.metrics import Returns
from reinforge.policy.agent import Agent
from reinforge.policy.book_networks import BookActor
from reinforge.policy.protocol import BookPolicy
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.rebalancing import Rebalancer


def book_returns(agent: Agent, job: Job) -> Returns:
    """Trade the job's rows. Each gain is a share of the equity before it, after all costs."""
    assert isinstance(agent.policy, BookPolicy)
    panel, n_pairs = Panel.of(job.train), len(job.train)
    stake = panel.rules[0].stake
    rebalancer = Rebalancer(agent.policy.start(panel), panel, job.settings.rl, stake)
    book = Book(panel.rules, n_pairs * stake or 1.0)
    candles, equity = panel.candles, np.full(panel.n_rows, book.equity)
    amounts, legs = np.zeros(candles.shape), np.zeros(candles.shape, LEG)
    for row in range(1, panel.n_rows):
        if book.equity > 0:
            amounts[row] = rebalancer.step(row - 1, book.holdings(slots=n_pairs)).amounts
            legs[row] = book.trade(amounts[row], candles[row - 1], candles[row])
        equity[row] = book.equity
    # No wallet pays the impact.
    impact = Costs.of_book(panel.rules, candles).impact_cost(legs["traded"]).sum(axis=1)
    gains = np.divide(
        np.diff(equity) - impact[1:], equity[:-1], np.zeros(len(equity) - 1), where=equity[:-1] > 0
    )
    before = np.where(legs["stopped_by"] > 0, 0.0, legs["amount"])[:-1]
    return Returns(gains, int(((amounts[1:] * before <= 0) & (amounts[1:] != 0)).sum()))


def book_episode(policy: BookActor, env: VecEnv) -> tuple[Returns, float]:
    """Play one book's evaluation environment once. Return its gains and its total reward."""
    act, books = policy.actor(), cast(PairwiseVecEnv, env.unwrapped).books
    observations: Any = env.reset()
    gains, reward, n_trades, is_done = [], 0.0, 0, False
    while not is_done:
        weights = policy.moved(books.terms, books.held, act(observations.reshape(env.num_envs, -1)))
        observations, rewards, (is_done,), _ = books.step(weights)
        steps = books.steps
        gains.append(steps.net_return[0])
        reward += float(rewards[0])
        n_trades += int(
            ((steps.weights * steps.previous_weights <= 0) & (steps.weights != 0)).sum()
        )
    return Returns(np.array(gains), n_trades), reward
