"""Whether a run's timing or its choice of pairs earned more than its exposure to the market did.

A random agent holds the market at the run's mean exposure. It strays from that as much as the run
did, without skill: its days are the run's own leads over the market, less their mean, resampled.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.records.run import Run
from reinforge.report import statistics
from reinforge.report.attribution import MarketModel

_ROUNDING = 1e-9  # of the wallet


class RandomAgents(NamedTuple):
    """Gains are daily shares of `Run.capital`, before the `costs` that both sides pay."""

    passive: pd.Series  # of holding the market
    leads: np.ndarray  # the run's gains less those
    luck: float  # the share of random agents that do as well as the run
    costs: pd.Series  # fees, stated slippage and impact

    @classmethod
    def of(cls, run: Run) -> "RandomAgents":
        """Return those that come closest to the run, among the ways of holding the market."""
        paid = run.shares("fees") + run.charged_slippage + run.uncharged_costs
        costs = statistics.daily(paid.sum(axis=1) / run.capital)
        gross = statistics.daily(run.net_returns) + costs
        rivals = []
        for gains in _passive_gains(run):
            passive = statistics.daily(gains)
            leads = (gross - passive).to_numpy()
            is_level = np.abs(leads).max() < _ROUNDING
            luck = 1.0 if is_level else statistics.t_test(leads).p_value
            rivals.append(cls(passive, leads, luck, costs))
        return max(rivals, key=lambda rival: rival.luck)

    def band(self, quantiles: tuple[float, float], compounds: bool) -> np.ndarray:
        """Return those quantiles of their net gains up to the end of each day: (2, days)."""
        usual = (self.passive - self.costs).to_numpy()
        days = usual + statistics.resampled(self.leads - self.leads.mean())
        totals = (1 + days).cumprod(axis=1) - 1 if compounds else days.cumsum(axis=1)
        return np.quantile(totals, quantiles, axis=0)


def _passive_gains(run: Run) -> list[pd.Series]:
    """Return each candle's gain, funding included, from holding all pairs alike.

    The exposure is matched in money and by beta, or a rising market would be credited to a choice
    of wilder pairs. The pairs are rebalanced or bought once, or the way in which a position's value
    follows the price would pass for timing.
    """
    moves, held = run.by_pair("market_return", missing=np.nan), run.shares("held")
    held = held.div(run.capital, axis=0)
    returns = moves - run.by_pair("funding_rate")
    market, betas, _ = MarketModel.of(returns)
    values = (1 + moves.fillna(0.0)).cumprod().shift(fill_value=1.0).where(moves.notna())
    bought_once = ((values * returns).mean(axis=1) / values.mean(axis=1).mean()).fillna(0.0)
    exposures = held.sum(axis=1).mean(), (held * betas).sum(axis=1).mean()
    return [exposure * gains for exposure in exposures for gains in (market, bought_once)]
