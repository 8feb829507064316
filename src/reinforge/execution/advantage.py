"""What an agent that works orders gains over TWAP, on orders that start all over some rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from reinforge.errors import DataError
from reinforge.learners.job import Job
from reinforge.learners.metrics import Metrics, Returns
from reinforge.policy.agent import Agent
from reinforge.policy.network import NetworkChooser
from reinforge.rewards.registry import make_reward
from reinforge.sim.actions import LONG, SHORT
from reinforge.sim.execution import EVENLY
from reinforge.sim.market import Market
from reinforge.sim.simulator import Simulator

logger = logging.getLogger(__name__)

_MOST_STEPS, _FEWEST_STARTS = 50_000, 256  # of each side. Longer data has an order at fewer rows
_LEVEL, _MOST_BLOCKS = 0.025, 30


@dataclass(frozen=True, eq=False)
class Advantages(Returns):
    """`gains` has, for each starting date, the mean over both sides and all pairs.

    `n_trades` counts the orders. They overlap, so only `n_independent` of them are apart.
    """

    n_independent: int = 0
    reward: float = 0.0  # of the mean order

    @classmethod
    def measure(cls, agent: Agent, job: Job, markets: Sequence[Market]) -> "Advantages":
        """TWAP is held to the same least order and cap as the agent."""
        n_candles, policy = job.settings.rl.execution_candles, agent.chooser()
        assert isinstance(policy, NetworkChooser)
        counts = [max(market.n_rows - n_candles, 0) for market in markets]
        if not any(counts):
            raise DataError(
                f"No order of {n_candles} candles fits into the rows that judge {job.name}. Raise "
                "freqai.data_split_parameters.test_size, or lower rl_config.execution_candles."
            )
        stride = -(-sum(counts) // max(_MOST_STEPS // n_candles, _FEWEST_STARTS))
        stride = min(stride, max(counts))
        leads, rewards = [], []
        for market, count in zip(markets, counts, strict=True):
            starts = market.first_row + np.arange(count)
            if len(starts := starts[(market.origin + starts) % stride == 0]):
                own, twap = (_worked(market, agent, starts, each) for each in (policy, None))
                lead = (own["log_return"] - twap["log_return"]).sum(axis=0).reshape(2, -1)
                leads.append(pd.Series(lead.mean(axis=0), market.origin + starts))
                rewards.append(
                    make_reward(job.settings, [market], own.shape[1], None)(own).sum(axis=0)
                )
        by_date = pd.concat(leads).groupby(level=0).mean().to_numpy()
        n_independent = min(len(by_date), max(len(by_date) * stride // n_candles, 1))
        every = np.concatenate(rewards)
        return cls(by_date, len(every), n_independent, float(every.mean()))

    @property
    def net_return(self) -> float:
        """The mean order's advantage, as a ratio of its value."""
        return float(self.gains.mean())

    @property
    def beats_twap(self) -> bool:
        """A t-test of stretches of at least two orders' length, since some checkpoint is lucky."""
        n_blocks = min(self.n_independent // 2, _MOST_BLOCKS)
        if n_blocks < 2:
            return False
        means = np.array([block.mean() for block in np.array_split(self.gains, n_blocks)])
        error = means.std(ddof=1) / np.sqrt(n_blocks)
        return bool(means.mean() > -stdtrit(n_blocks - 1, _LEVEL) * error)

    def metrics(self) -> Metrics:
        return super().metrics().model_copy(update={"candles": self.n_independent})


def require_advantage(
    agent: Agent, job: Job, held_back: tuple[Market, ...], name: str
) -> tuple[Agent, Metrics | None]:
    """Leave the orders to TWAP unless the agent beats it on `held_back`, or else in validation."""
    found = Advantages.measure(agent, job, held_back or job.validation)
    logger.info(
        "%s gains %+.2f basis points over TWAP on the %s candles, %s.",
        *(name, 1e4 * found.net_return, "held-back" if held_back else "validation"),
        "so the agent works the orders"
        if found.beats_twap
        else "which is no clear lead, so TWAP works the orders until its next training",
    )
    agent = replace(agent, stands_aside=not found.beats_twap)
    return agent, found.metrics() if held_back else None


def _worked(
    market: Market, agent: Agent, starts: np.ndarray, policy: NetworkChooser | None
) -> np.ndarray:
    """Return the steps, (candles, orders), of a buy from each start and then of a sale."""
    simulator = Simulator(market, agent.layout, 2 * len(starts))
    simulator.place_orders(np.tile(starts, 2), np.repeat([LONG, SHORT], len(starts)))
    actions, steps = np.full(simulator.n_envs, EVENLY), []
    for _ in range(market.rules.execution_candles):
        if policy:
            actions = policy.sizes(simulator.observe().reshape(simulator.n_envs, -1))
        steps.append(simulator.step(actions)[0])
    return np.array(steps)
