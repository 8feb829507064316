"""What differs between two runs, and whether their results differ by more than noise."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reinforge.errors import ReinforgeError
from reinforge.records.run import LEAST_CAPITAL, Run
from reinforge.report import statistics
from reinforge.report.names import with_colons
from reinforge.report.verdict import FEWEST_DAYS, TOO_LITTLE, Estimate, uncharged_names

LEVEL = 0.95
NO_DIFFERENCE = "No evidence of a difference"
_FEWEST_TRAININGS = 4
_UNSET = "(default)"


class Difference(NamedTuple):
    name: str
    a: str
    b: str


@dataclass(frozen=True, eq=False)
class Comparison:
    """Runs A and B on the candles that both cover. Gains are each one's `net_gains`."""

    a: Run
    b: Run
    gains: pd.DataFrame  # candles by "A" and "B"
    lead: Estimate  # B's return less A's
    leads: np.ndarray  # the same, for each pair of trainings that traded against each other

    @classmethod
    def of(cls, a: Run, b: Run) -> "Comparison":
        first = max(run.gains.index[0] for run in (a, b))
        last = min(run.gains.index[-1] for run in (a, b))
        if first >= last:
            periods = (f"{run.gains.index[0]:%F} to {run.gains.index[-1]:%F}" for run in (a, b))
            raise ReinforgeError(
                f"The runs share no candles: they cover {' and '.join(periods)}. Backtest both "
                "on one timerange."
            )
        returns = pd.DataFrame({"A": a.net_returns, "B": b.net_returns}).sort_index()
        returns = returns[first:last].fillna(0.0)
        # A portfolio compounds from the first shared candle, whatever it had made before.
        compounds = np.array([a.is_portfolio, b.is_portfolio])
        growth = (1 + returns * compounds).cumprod().shift(fill_value=1.0)
        gains, days = returns * growth, statistics.daily(returns * growth)
        days = days / (1 + days.cumsum() * compounds).shift(fill_value=1.0).clip(
            lower=LEAST_CAPITAL
        )

        def difference(rows: np.ndarray) -> np.ndarray:
            of_a, of_b = (
                (statistics.compounded if own else statistics.total)(days[name].to_numpy()[rows])
                for name, own in zip("AB", compounds, strict=True)
            )
            return of_b - of_a

        # Both are resampled on the same days, which removes what they have in common.
        rows = np.arange(len(days))
        lead = Estimate(float(difference(rows)), *statistics.interval(rows, difference, LEVEL))
        return cls(a, b, gains, lead, _leads_by_training(a, b, first, last))

    @property
    def days(self) -> int:
        return round((self.gains.index[-1] - self.gains.index[0]) / pd.Timedelta(days=1))

    @property
    def headline(self) -> str:
        return self._judgement()[0]

    @property
    def reason(self) -> str:
        return self._judgement()[1]

    @property
    def cautions(self) -> list[str]:
        runs = ("A", self.a.info), ("B", self.b.info)
        return [
            f"In {name}, {', '.join(info.leaks)} saw the future, so its result means nothing."
            if info.leaks
            else f"In {name}, a look-ahead is not ruled out. {info.unchecked}"
            for name, info in runs
            if info.leaks or info.unchecked
        ]

    def settings(self) -> list[Difference]:
        """Return the settings, and the facts of the runs, that are not the same."""
        facts = _differences(*(dict(_facts(run)) for run in (self.a, self.b)))
        return facts + setting_differences(self.a, self.b)

    def features(self) -> tuple[list[str], list[str]]:
        """Return the features that only A had, and those that only B had."""
        a, b = set(self.a.info.features), set(self.b.info.features)  # older runs list none
        return (_listed(a - b), _listed(b - a)) if a and b else ([], [])

    def _judgement(self) -> tuple[str, str]:
        a, b = self.gains.sum()
        lead, count = self.lead, len(self.leads)
        costs = uncharged_names(self.a) or uncharged_names(self.b)
        after = f" after {costs}" if costs else ""
        made = f"On the {self.days} days that they share, A made {a:+.2%} and B {b:+.2%}{after}."
        if np.allclose(self.gains["A"], self.gains["B"], rtol=0, atol=1e-12):
            return "No difference", f"{made} They earned the same on every candle."
        if self.days < FEWEST_DAYS:
            return TOO_LITTLE, f"{made} A comparison needs {FEWEST_DAYS} days."
        spread = f"B's lead lies between {lead.low:+.2%} and {lead.high:+.2%}"
        if lead.low <= 0 <= lead.high:
            return NO_DIFFERENCE, f"{made} {spread}, so either may be the better."
        winner = "B" if lead.value > 0 else "A"
        if count < _FEWEST_TRAININGS:
            return TOO_LITTLE, (
                f"{made} {spread}, so {winner}'s models were the better. But a lucky seed can do "
                f"that: judging the configs needs {_FEWEST_TRAININGS} trainings in which they "
                f"differ, and there are {count}. Backtest more windows."
            )
        from scipy.stats import ttest_1samp  # slow to import, and a single report needs none of it

        won = f"{winner} won {int((self.leads * lead.value > 0).sum())} of {count} trainings"
        if not ttest_1samp(self.leads, 0.0).pvalue <= 1 - LEVEL:
            return NO_DIFFERENCE, (
                f"{made} {spread}, but that rests on few models: {won}, by margins that the luck "
                "of a seed explains."
            )
        return f"{winner} did better", f"{made} {spread}, and {won}. That is more than noise."


def setting_differences(a: Run, b: Run) -> list[Difference]:
    return _differences(*(dict(_flattened(run.info.settings)) for run in (a, b)))


def _differences(a: dict[str, str], b: dict[str, str]) -> list[Difference]:
    rows = (Difference(name, a.get(name, _UNSET), b.get(name, _UNSET)) for name in a | b)
    return [row for row in rows if row.a != row.b]


def _listed(features: set[str]) -> list[str]:
    return sorted(map(with_colons, features))


def _leads_by_training(a: Run, b: Run, first: pd.Timestamp, last: pd.Timestamp) -> np.ndarray:
    """Sum B's lead over the candles of each model, in the run that has the fewer models.

    A training is one draw of a seed's luck, however many days and pairs its model trades.
    """
    coarser = min(a, b, key=lambda run: len(run.records))
    of_a, of_b = (run.net_shares.div(run.capital, axis=0) for run in (a, b))
    leads = of_b.sub(of_a, fill_value=0.0)[first:last].fillna(0.0)
    windows = coarser.by_pair("window").reindex_like(leads).fillna(0.0).to_numpy(np.int64)
    is_pooled = any(record.pair not in coarser.candles for record in coarser.records)
    models = windows if is_pooled else windows * leads.shape[1] + np.arange(leads.shape[1])
    has_model = windows > 0
    sums = np.bincount(pd.factorize(models[has_model])[0], leads.to_numpy()[has_model])
    return sums[np.abs(sums) > 1e-12]


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    info = run.info
    yield "kind", info.kind
    yield "strategy", info.strategy
    yield "period", f"{run.gains.index[0]:%F} to {run.gains.index[-1]:%F}"
    yield "pairs", ", ".join(sorted(run.candles))
    yield "wallet", f"{info.wallet:,.6g} {info.currency}"
    yield "stake", f"{info.stake:,.6g} {info.currency}"


def _flattened(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value)
