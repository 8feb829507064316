"""Whether a run shows an edge, in figures and in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.records.run import LEAST_CAPITAL, Run, is_portfolio
from reinforge.records.training import SearchRecord, TrainingRecord
from reinforge.report import execution, statistics
from reinforge.report.luck import RandomAgents
from reinforge.report.names import with_colons
from reinforge.report.volume import VolumeShare

EDGE, NO_EVIDENCE, TOO_LITTLE = "An edge", "No evidence of an edge", "Too little data"
LEAK = "No verdict: a feature sees the future"
UNCHECKED = "No verdict: a look-ahead is not ruled out"
_GIVEN_FEATURES = (
    "The features were given as finished columns, so they could not be checked for look-ahead."
)
FEWEST_DAYS, _FEWEST_TRADES, _LUCK = 14, 20, 0.05


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Verdict:
    days: int
    n_trades: int
    n_fills: int  # of a portfolio, which resizes its trades; otherwise 0
    net_return: Estimate  # the run's own figure
    after_costs: Estimate  # less the `uncharged` costs. It is judged, and the ratios are of it
    uncharged: str
    charges_slippage: bool
    sharpe: Estimate
    sortino: Estimate
    fees: Estimate
    slippage: float  # charged or not, with the modelled impact
    funding: float  # received
    drawdown: float
    buy_and_hold: float
    agents: RandomAgents = field(compare=False, repr=False)
    exposure: float  # the mean value of the open positions, as a share of `Run.capital`
    test: statistics.Test  # of the return against the days' spread
    n_tried: int  # the distinct backtests on these candles, this one included
    leaks: tuple[str, ...]  # features that see the future
    cautions: tuple[str, ...]  # what the figures leave out
    notes: tuple[str, ...] = ()  # on the fills
    unchecked: str = ""  # why a look-ahead is not ruled out
    given_features: bool = False

    @classmethod
    def of(cls, run: Run, n_tried: int = 1) -> "Verdict":
        gross, net = (daily_returns(own, run.is_portfolio) for own in (run.gains, run.net_gains))
        total = statistics.compounded if run.is_portfolio else statistics.total
        fees = statistics.daily(run.shares("fees").sum(axis=1)).to_numpy()
        slippage = run.slippage if run.info.kind == "live" else run.charged_slippage
        cautions, notes = list(_cautions(run)), list[str]()
        if len(orders := execution.order_costs(run)):
            notes.append(execution.summary(run, orders))
        if share := VolumeShare.of(run):
            (cautions if share.is_large else notes).append(share.summary())
        return cls(
            days=round((run.gains.index[-1] - run.gains.index[0]) / pd.Timedelta(days=1)),
            n_trades=len(run.trades),
            n_fills=len(run.fills) if run.is_portfolio and run.fills is not None else 0,
            net_return=_estimate(gross, total),
            after_costs=_estimate(net, total),
            uncharged=uncharged_names(run),
            charges_slippage=run.info.charges_slippage and run.slippage_rate > 0,
            sharpe=_estimate(net, statistics.sharpe),
            sortino=_estimate(net, statistics.sortino),
            fees=_estimate(fees, statistics.total),
            slippage=float((slippage + run.uncharged_costs).sum(axis=None)),
            funding=float(run.shares("funding").sum(axis=None)),
            drawdown=float(-drawdowns(run).min()) + 0.0,
            buy_and_hold=float(holding(run).iloc[-1]),
            agents=RandomAgents.of(run),
            exposure=float((run.shares("held").abs().sum(axis=1) / run.capital).mean()),
            test=statistics.t_test(net),
            n_tried=n_tried,
            leaks=tuple(map(with_colons, run.info.leaks)),
            cautions=tuple(cautions),
            notes=tuple(notes),
            unchecked=run.info.unchecked,
            given_features=run.info.given_features,
        )

    @property
    def headline(self) -> str:
        return self._judgement()[0]

    @property
    def reason(self) -> str:
        return f"{_GIVEN_FEATURES} " * self.given_features + self._judgement()[1]

    @property
    def luck(self) -> float:
        """The share of random agents that do as well."""
        return self.agents.luck

    @property
    def p_value(self) -> float:
        """The larger one, of the days' spread and of the random agents."""
        return max(self.test.p_value, self.luck)

    @property
    def evidence(self) -> str:
        """The two tests in words and figures, or "" where they do not decide the verdict."""
        if self.headline not in (EDGE, NO_EVIDENCE) or not self.n_trades:
            return ""
        (t_statistic, p_value), in_figures = self.test, statistics.p_in_figures
        return (
            f"Evidence that it earns at all: {statistics.in_words(p_value)} "
            f"(t = {t_statistic:.1f}, {in_figures(p_value)}). That it earns more than its "
            f"exposure to the market does: {statistics.in_words(self.luck)} "
            f"({in_figures(self.luck)})."
        )

    @property
    def charged(self) -> str:
        return "fees and slippage" if self.charges_slippage else "fees"

    @property
    def text(self) -> str:
        return " ".join([f"{self.headline}.", self.reason, *self.cautions, *self.notes])

    def _judgement(self) -> tuple[str, str]:
        gain, n_trades = self.after_costs, max(self.n_trades, self.n_fills // 2)
        fills = f" of {self.n_fills:,} fills" if self.n_fills else ""
        made = (
            f"It made {self.net_return.value:+.2%} after {self.charged} in {self.n_trades} trades"
            f"{fills} over {self.days} days"
        )
        if self.uncharged:
            made += f", or {gain.value:+.2%} after {self.uncharged}"
        if self.leaks:
            return LEAK, (
                f"{made}, but no bot could: {', '.join(self.leaks)} changed when later candles "
                "were removed. Compute features and signals from earlier candles alone."
            )
        if self.unchecked:
            return UNCHECKED, f"{made}. {self.unchecked}"
        if self.days < FEWEST_DAYS or 0 < n_trades < _FEWEST_TRADES:
            return (
                TOO_LITTLE,
                f"{made}. A verdict needs {FEWEST_DAYS} days and {_FEWEST_TRADES} trades.",
            )
        if not self.n_trades:
            return NO_EVIDENCE, f"The agent opened no trade in {self.days} days."
        if gain.value <= 0:
            return NO_EVIDENCE, f"{made}, so cash did better."
        if gain.low <= 0:
            return (
                NO_EVIDENCE,
                f"{made}, but the days vary so much that the true return may be a loss.",
            )
        if self.luck > _LUCK:
            return NO_EVIDENCE, (
                f"{made}, but {self.luck:.0%} of random agents with the same exposure "
                "did as well: the market's own move explains it."
            )
        # The chance that the best of so many tries is as good by luck (Sidak's correction).
        by_trying = 1 - (1 - self.p_value) ** self.n_tried
        if self.n_tried > 1 and by_trying > _LUCK:
            return NO_EVIDENCE, (
                f"{made}. Alone that would pass, but {self.n_tried} different backtests were tried "
                f"on these candles, and luck makes the best of so many this good {by_trying:.0%} "
                "of the time. Test it on later candles."
            )
        tries = f", and allows for the {self.n_tried} backtests on them" * (self.n_tried > 1)
        return EDGE, (
            f"{made}. That is more than the days' spread explains, and it beats "
            f"{min(1 - self.luck, 0.999):.1%} of random agents with the same exposure. "
            f"It describes these days only{tries}."
        )


def _cautions(run: Run) -> Iterator[str]:
    info = run.info
    yield from info.cautions
    yield from info.alarms
    if info.unfollowed_candles:
        yield (
            f"On {info.unfollowed_candles} candles a bot would have given other signals, because "
            "the strategy reads the actions of earlier candles."
        )
    if info.skipped:
        count, first = len(info.skipped), info.skipped[0]
        yield f"The agent did not act in {count} skipped windows or pairs. {first}"
    if run.lacks:
        yield f"From an earlier release, all or part of this run lacks {_listed(run.lacks)}."


def _listed(names: list[str]) -> str:
    return f"{'; '.join(names[:-1])}; and {names[-1]}" if len(names) > 1 else names[0]


def daily_returns(gains: pd.Series, compounds: bool) -> np.ndarray:
    """Sum `gains` by day. If they compound, they are shares of the equity at the day's start."""
    days = statistics.daily(gains)
    if compounds:
        days = days / (1 + days.cumsum()).shift(fill_value=1.0).clip(lower=LEAST_CAPITAL)
    return days.to_numpy()


def uncharged_names(run: Run) -> str:
    """Name the costs that the user states and the run's gains leave out, or return ""."""
    if not run.uncharged_costs.any(axis=None):
        return ""
    slips = run.slippage_rate > 0 and not run.info.charges_slippage
    return " and ".join(
        ["slippage"] * slips + ["the modelled impact"] * bool(run.impact.any(axis=None))
    )


def drawdowns(run: Run) -> pd.Series:
    equity = run.net_gains.cumsum()
    return (1 + equity) / (1 + equity.cummax().clip(lower=0)) - 1


def holding(run: Run) -> pd.Series:
    return ((1 + run.by_pair("market_return")).cumprod() - 1).mean(axis=1)


def deflated_sharpe(search: SearchRecord) -> float | None:
    """Return the winner's on the validation rows, counting pruned and failed trials too."""
    best = next((t.validation for t in search.trials if t.number == search.winner), None)
    if best is None:
        return None
    sharpes = [trial.validation.sharpe for trial in search.trials if trial.validation]
    variance = statistics.variance_of_trials(sharpes, best.candles)
    shape = best.sharpe, max(best.candles, 2), best.skew, best.kurtosis
    return statistics.deflated_sharpe(*shape, len(search.trials), variance)


def works_orders(record: TrainingRecord) -> bool:
    return record.settings.get("rl_config", {}).get("action_space") == "execution"


def why_no_trades(record: TrainingRecord, candles: pd.DataFrame) -> str:
    """Return why no trade was opened on the `candles` of a record's window, or "" if one was."""
    if candles["entered"].any() or (is_portfolio(record.settings) and candles["traded"].any()):
        return ""
    if works_orders(record):
        return "The strategy opened no trade."
    if not candles["usable"].any():
        return "It could act on no candle: a feature was missing, or the model had expired."
    if candles["held"].all():
        return "It held a trade from the window before, all the way through."
    if len(refusals := candles["refused"][candles["refused"] != ""]):
        return f"Its actions were refused, by {refusals.mode()[0]}."
    if forecast := record.forecast:
        if forecast.is_empty:
            return "No feature forecast the returns beyond chance, so it stayed flat."
        if record.stands_aside:
            if record.validation and record.validation.net_return < 0:
                return "It stood aside, as its forecast lost in validation."
            return (
                "It stood aside, as its forecast was not significant and profitable in validation."
            )
    elif record.validation and not record.validation.n_trades:
        return "No checkpoint that traded beat staying flat in validation, so it learned to wait."
    if record.stands_aside and record.held_back and record.held_back.net_return <= 0:
        return f"It stood aside, after {record.held_back.net_return:+.2%} on the held-back candles."
    if record.stands_aside:
        return "It stood aside, as it did not beat staying flat beyond chance in training."
    return "It met no candle that it judged worth the fees."


def _estimate(days: np.ndarray, statistic: statistics.Statistic) -> Estimate:
    return Estimate(float(statistic(days)), *statistics.interval(days, statistic))
