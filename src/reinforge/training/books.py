"""What a policy of the whole book earns on a job's rows."""

from typing import Any, cast

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from reinforge.data.panel import Panel
from reinforge.envs.book import Book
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
    costs = Costs.of_book(panel.rules, panel.candles)
    gains, n_trades = np.zeros(panel.n_rows - 1), 0
    for row in range(len(gains)):
        before = book.holdings(slots=n_pairs)
        if before.equity <= 0:
            break
        amounts = rebalancer.step(row, before).amounts
        legs = book.trade(amounts, panel.candles[row], panel.candles[row + 1])
        impact = costs.at(row + 1).impact_cost(legs["traded"]).sum()  # no wallet pays it
        gains[row] = (book.equity - impact) / before.equity - 1
        n_trades += int(((amounts * before.amounts <= 0) & (amounts != 0)).sum())
    return Returns(gains, n_trades)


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
