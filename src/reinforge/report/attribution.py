"""Where a run's money came from: the market, the choice of pairs, funding, fees and slippage."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from reinforge.records.run import Run

_LEAST_SHOWN = 5e-5  # anything less is 0.00%
_PRIOR_CANDLES = 10  # the weight of a beta of 1, which matters for a pair with few candles


class MarketModel(NamedTuple):
    """Each pair's return as its beta times the market's, which is the mean of all listed pairs."""

    market: pd.Series  # by date
    betas: pd.Series  # by pair
    explained: pd.Series  # by pair, the share of its variance that is the market's

    @classmethod
    def of(cls, returns: pd.DataFrame) -> "MarketModel":
        """Fit it to `returns`, dates by pairs, which are NaN where a pair is not listed."""
        market = returns.mean(axis=1).fillna(0.0)
        listed = returns.notna().to_numpy()
        own, common = (returns - returns.mean()).fillna(0.0).to_numpy(), market.to_numpy()
        prior = _PRIOR_CANDLES * common.var() or 1.0
        variances = common**2 @ listed - (common @ listed) ** 2 / listed.sum(axis=0).clip(min=1)
        covariances = common @ own + prior
        betas = covariances / (variances + prior)
        explained = betas * covariances / (np.einsum("ij,ij->j", own, own) + prior)
        return cls(market, *(pd.Series(each, returns.columns) for each in (betas, explained)))


@dataclass(frozen=True, eq=False)
class Attribution:
    """Money is in shares of the starting wallet. A cost is negative."""

    MEANINGS: ClassVar[dict[str, str]] = {
        "market": "Being long or short while the pairs moved together.",
        "selection": "Holding the pairs that then did better or worse than the market.",
        "funding": "Received, less paid.",
        "fees": "The exchange's.",
        "slippage": "What orders paid over the open. freqtrade's backtest charges none.",
    }

    days: pd.DataFrame  # UTC days by the keys of MEANINGS; they add up to the run's gains
    sides: pd.DataFrame  # the same gains, by "long" and "short"
    betas: pd.Series  # by pair

    @classmethod
    def of(cls, run: Run) -> "Attribution":
        returns, held = run.by_pair("market_return", missing=np.nan), run.shares("held")
        model = MarketModel.of(returns)
        fees, funding = run.shares("fees"), run.shares("funding")
        by_prices = run.shares("gain") + fees + run.slippage - funding
        # A stop or a gap makes a position earn other than its candle's return. The market gets its
        # usual share of that, so that a single pair has no selection.
        rest = by_prices - held * returns.fillna(0.0)
        market = held @ model.betas * model.market + rest @ model.explained
        candles = pd.DataFrame(
            {
                "market": market,
                "selection": by_prices.sum(axis=1) - market,
                "funding": funding.sum(axis=1),
                "fees": -fees.sum(axis=1),
                "slippage": -run.slippage.sum(axis=1),
            }
        )
        days = candles.resample("D").sum().rename_axis("date") + 0.0
        return cls(days, _sides(run), model.betas)

    def summary(self) -> str:
        totals = self.days.sum()
        shown = totals[totals.abs() >= _LEAST_SHOWN].sort_values(key=np.abs, ascending=False)
        parts = ", ".join(f"{name} {value:+.2%}" for name, value in shown.items())
        return f"Its {totals.sum():+.2%} is made of: {parts}." if parts else ""


def _sides(run: Run) -> pd.DataFrame:
    """Return each UTC day's gains of the "long" and of the "short" positions, after all costs."""
    gains, held = run.shares("gain"), run.by_pair("held")
    side = np.sign(held).where(held != 0, run.by_pair("side"))  # an exit's costs are its trade's
    side = side.where(side != 0, run.by_pair("entered"))
    short = gains.where(side < 0, 0.0).sum(axis=1)
    return pd.DataFrame({"long": run.gains - short, "short": short}).resample("D").sum()
