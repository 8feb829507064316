"""What a policy of the whole book earns on a job's rows."""

import numpy as np

from reinforge.data.panel import Panel
from reinforge.envs.book import Book
from reinforge.learners.job import Job
from reinforge.learners.metrics import Returns
from reinforge.policy.agent import Agent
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
