"""How a run's result changes when its luckier circumstances are taken away."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.records.run import Run
from reinforge.report import statistics
from reinforge.report.verdict import uncharged_names

TREND_DAYS = 20
_USUAL_FEE = 0.001  # for the trend rule, beside a run that opened no trade


class Scenario(NamedTuple):
    name: str
    net_return: float  # as a share of the starting wallet
    sharpe: float

    @classmethod
    def of(cls, name: str, gains: pd.Series) -> "Scenario":
        days = statistics.daily(gains).to_numpy()
        return cls(name, float(days.sum()), float(statistics.sharpe(days)))


def scenarios(run: Run) -> list[Scenario]:
    """Value the same trades under worse conditions. The agent does not get to react to them."""
    gains, held = run.net_gains, run.shares("held")
    missed = (held - held.shift(fill_value=0.0)) * run.by_pair("market_return")
    found = [Scenario.of("As it ran", run.gains)]
    if costs := uncharged_names(run):
        found.append(Scenario.of(f"After {costs}", gains))
    found += [
        Scenario.of("At twice the fees", gains - run.shares("fees").sum(axis=1)),
        Scenario.of("With every fill one candle late", gains - missed.sum(axis=1)),
    ]
    if len(run.candles) > 1:
        by_pair = run.shares("gain") - run.uncharged_costs
        best = by_pair.sum().idxmax()
        found.append(Scenario.of(f"Without its best pair, {best}", gains - by_pair[best]))
    return [*found, Scenario.of("A plain trend rule instead", trend_rule(run))]


def years(run: Run) -> list[Scenario]:
    """Return each calendar year's result, or nothing for a run within one year."""
    # freqtrade closes its last trades on the candle after the timerange, which is no year.
    gains = run.net_gains
    parts = [(year, part) for year, part in gains.groupby(gains.index.year) if len(part) > 1]
    return [Scenario.of(str(year), part) for year, part in parts] if len(parts) > 1 else []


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
    candles = pd.concat(run.candles.values())
    entries = candles[(candles["entered"] != 0) & (candles["held"] != 0)]
    # A trade that ended in its first candle paid twice there.
    fills = 1 + entries["exit_price"].notna()
    return (
        float(np.median(entries["fees"] / entries["held"].abs() / fills))
        if len(entries)
        else _USUAL_FEE
    )
