"""How a run's result changes when its luckier circumstances are taken away."""

from typing import NamedTuple

import pandas as pd

from reinforge.records.run import Run
from reinforge.report import statistics
from reinforge.report.verdict import daily_returns, uncharged_names

TREND_DAYS = 20
_USUAL_FEE = 0.001  # for the trend rule, beside a run that opened no trade


class Scenario(NamedTuple):
    name: str
    net_return: float  # as a share of the starting wallet
    sharpe: float

    @classmethod
    def of(cls, name: str, gains: pd.Series, compounds: bool = False) -> "Scenario":
        days = daily_returns(gains, compounds)
        return cls(name, float(gains.sum()), float(statistics.sharpe(days)))


def scenarios(run: Run) -> list[Scenario]:
    """Value the same trades under worse conditions. The agent does not get to react to them."""
    gains, held = run.net_gains, run.shares("held")
    missed = (held - held.shift(fill_value=0.0)) * run.by_pair("market_return")
    cases = {"As it ran": run.gains}
    if costs := uncharged_names(run):
        cases[f"After {costs}"] = gains
    cases["At twice the fees"] = gains - run.shares("fees").sum(axis=1)
    cases["With every fill one candle late"] = gains - missed.sum(axis=1)
    if len(run.candles) > 1:
        best = run.net_shares.sum().idxmax()
        cases[f"Without its best pair, {best}"] = gains - run.net_shares[best]
    found = [Scenario.of(name, own, run.is_portfolio) for name, own in cases.items()]
    return [*found, Scenario.of("A plain trend rule instead", trend_rule(run))]


def years(run: Run) -> list[Scenario]:
    """Return each calendar year's result, or nothing for a run within one year."""
    # freqtrade closes its last trades on the candle after the timerange, which is no year.
    gains = run.net_gains
    parts = [(year, part) for year, part in gains.groupby(gains.index.year) if len(part) > 1]
    found = []
    for year, part in parts if len(parts) > 1 else ():
        capital = run.capital[part.index[0]]  # a portfolio's year is measured on its own start
        found.append(Scenario.of(str(year), part / capital, run.is_portfolio))
    return found


def trend_rule(run: Run) -> pd.Series:
    """Return each candle's gain from holding the pairs that closed the last day above their mean.

    The mean is of TREND_DAYS daily closes, or of as many as the run has had. Each pair gets an
    equal share of the wallet, and pays the run's own fee and slippage.
    """
    returns = run.by_pair("market_return")
    closes = (1 + returns).cumprod().resample("D").last()
    is_above = closes > closes.rolling(TREND_DAYS, min_periods=1).mean()
    held = is_above.astype(float).shift(fill_value=0.0).reindex(returns.index, method="ffill")
    cost = _fee(run) + run.slippage_rate
    return (held * returns - cost * held.diff().fillna(held).abs()).mean(axis=1)


def _fee(run: Run) -> float:
    """Return the run's mean fee, as a ratio. Format 1 recorded no fills, only the positions."""
    fees, traded = run.by_pair("fees"), run.by_pair("traded")
    if not traded.any(axis=None):
        traded = run.by_pair("held").diff().abs().where(fees > 0, 0.0)
    return float(fees.sum(axis=None) / total) if (total := traded.sum().sum()) else _USUAL_FEE
