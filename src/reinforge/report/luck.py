"""Whether a run's timing or its choice of pairs earned more than its exposure to the market did.

A random agent holds the market at the run's mean exposure. It strays from that as much as the run
did, without skill: its days are the run's own leads over the market, less their mean, resampled.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.records.run import Run
from reinforge.report import statistics

_ROUNDING = 1e-9  # of the wallet


class RandomAgents(NamedTuple):
    """Gains are daily shares of the wallet, before fees and slippage, which both sides pay."""

    passive: pd.Series  # of holding the market
    leads: np.ndarray  # the run's gains less those
    luck: float  # the share of random agents that do as well as the run

    @classmethod
    def of(cls, run: Run) -> "RandomAgents":
        """Return those that come closest to the run, among the ways of holding the market."""
        gross = statistics.daily(run.net_gains + costs(run))
        rivals = []
        for gains in _passive_gains(run):
            passive = statistics.daily(gains)
            leads = (gross - passive).to_numpy()
            is_level = np.abs(leads).max() < _ROUNDING
            rivals.append(
                cls(passive, leads, 1.0 if is_level else statistics.chance_of_no_gain(leads))
            )
        return max(rivals, key=lambda rival: rival.luck)

    def band(self, quantiles: tuple[float, float]) -> np.ndarray:
        """Return those quantiles of their gains up to the end of each day: (2, days)."""
        strays = statistics.resampled(self.leads - self.leads.mean()).cumsum(axis=1)
        return self.passive.cumsum().to_numpy() + np.quantile(strays, quantiles, axis=0)


def costs(run: Run) -> pd.Series:
    """Return each candle's fees, slippage and impact, as a share of the wallet."""
    charged = run.slippage_rate * run.info.charges_slippage * run.shares("traded")
    return (run.shares("fees") + charged + run.uncharged_costs).sum(axis=1)


def _passive_gains(run: Run) -> list[pd.Series]:
    """Return each candle's gain, funding included, from holding all pairs alike.

    The exposure is matched in money and by beta, or a rising market would be credited to a choice
    of wilder pairs. The pairs are rebalanced or bought once, or the way in which a position's value
    follows the price would pass for timing.
    """
    moves, held = run.by_pair("market_return", missing=np.nan), run.shares("held")
    returns = moves - run.by_pair("funding_rate")
    market = returns.mean(axis=1).fillna(0.0)
    betas = (returns.apply(market.cov) / market.var()).fillna(1.0) if market.var() > 0 else 1.0
    values = (1 + moves.fillna(0.0)).cumprod().shift(fill_value=1.0).where(moves.notna())
    bought_once = ((values * returns).mean(axis=1) / values.mean(axis=1).mean()).fillna(0.0)
    exposures = held.sum(axis=1).mean(), (held * betas).sum(axis=1).mean()
    return [exposure * gains for exposure in exposures for gains in (market, bought_once)]
