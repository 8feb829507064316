"""The page's charts. Plotly reads tags in its labels, so users' text is escaped."""

import html
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
import pandas as pd
import plotly.graph_objects as go
from optuna.distributions import json_to_distribution

from reinforge.records.run import Run
from reinforge.records.training import TrainingRecord
from reinforge.report import luck
from reinforge.report.names import feature_label
from reinforge.report.statistics import daily
from reinforge.report.verdict import drawdowns, holding, uncharged_names, works_orders
from reinforge.search.sampling import memory_study

_BLUE, _GREY, _AMBER, _GREEN, _RED = "#1f5fbf", "#7a8491", "#d08a1d", "#1d8a4e", "#c23b32"
_POINTS = 3000  # in a line
_MOST_BARS = 15


def equity(run: Run) -> go.Figure:
    figure, gains = _figure(380, ".1%"), run.gains
    low, high = _random_agents(run)
    figure.add_scatter(x=low.index, y=low, line_width=0, showlegend=False, hoverinfo="skip")
    band = {"fill": "tonexty", "fillcolor": "rgba(122,132,145,.22)", "line_width": 0}
    figure.add_scatter(x=high.index, y=high, name="random agents, 5% to 95%", **band)
    _line(figure, gains.iloc[[0, -1]] * 0, "cash", _GREY, dash="dot")
    _line(figure, holding(run), "buy and hold", _AMBER)
    if costs := uncharged_names(run):
        _line(figure, run.net_gains.cumsum(), f"after {costs}", _BLUE, dash="dot")
    _line(figure, gains.cumsum(), "agent", _BLUE, width=2.5)
    return figure


def both_equities(gains: pd.DataFrame) -> go.Figure:
    figure = _figure(360, ".1%").update_layout(legend_traceorder="normal")
    _line(figure, gains["A"].cumsum(), "A", _AMBER, width=2)
    _line(figure, gains["B"].cumsum(), "B", _BLUE, width=2)
    return figure


def lead(gains: pd.DataFrame) -> go.Figure:
    figure = _figure(200, ".1%")
    _line(figure, (gains["B"] - gains["A"]).cumsum(), "B less A", _GREY)
    return figure.update_traces(fill="tozeroy")


def drawdown(run: Run) -> go.Figure:
    figure, depths = _figure(170, ".1%"), drawdowns(run)
    stride = np.arange(len(depths)) // -(-len(depths) // _POINTS)
    deepest = depths[depths.groupby(stride).idxmin()]
    return figure.add_scatter(
        x=deepest.index, y=deepest, fill="tozeroy", line={"color": _RED, "width": 1}
    )


def exposure(run: Run) -> go.Figure:
    figure, held = _figure(170, ".0%"), run.shares("held")
    stride = np.arange(len(held)) // -(-len(held) // (_POINTS // 6))
    for name, part, colour in (
        ("long", held.clip(lower=0), _BLUE),
        ("short", held.clip(upper=0), _AMBER),
    ):
        if part.any(axis=None):
            means = part.sum(axis=1).groupby(stride).mean()
            dates = held.index[np.searchsorted(stride, means.index)]
            figure.add_scatter(
                x=dates, y=means, name=name, fill="tozeroy", line={"color": colour, "width": 1}
            )
    return figure


def trades(candles: pd.DataFrame) -> go.Figure:
    figure, rows = _figure(320), candles.set_index("date")
    _line(figure, rows["close"], "price", _GREY, width=1)
    for name, prices, symbol, colour in (
        ("long", rows["entry_price"][rows["entered"] > 0], "triangle-up", _BLUE),
        ("short", rows["entry_price"][rows["entered"] < 0], "triangle-down", _AMBER),
        ("exit with a gain", rows["exit_price"][rows["trade_profit"] > 0], "circle-open", _GREEN),
        ("exit with a loss", rows["exit_price"][rows["trade_profit"] <= 0], "x-thin-open", _RED),
    ):
        if len(prices):
            marker = {"symbol": symbol, "color": colour, "size": 7}
            figure.add_scatter(x=prices.index, y=prices, name=name, mode="markers", marker=marker)
    return figure


def learning_curves(records: Sequence[TrainingRecord]) -> go.Figure | None:
    figure = _figure(300, ".3%" if any(map(works_orders, records)) else ".1%").update_layout(
        showlegend=False, hovermode="closest", xaxis_title="training steps"
    )
    for record in records:
        for course in record.courses:
            steps = [each.steps for each in course.evaluations]
            returns = [each.score.net_return for each in course.evaluations]
            sizes = [7 * (each == course.best) for each in course.evaluations]
            style = {"line": {"color": _BLUE, "width": 1}, "marker_size": sizes, "opacity": 0.6}
            figure.add_scatter(
                x=steps, y=returns, name=_name(record), mode="lines+markers", **style
            )
    has_curves = any(len(course.evaluations) > 1 for each in records for course in each.courses)
    return figure if has_curves else None


def features(records: Sequence[TrainingRecord]) -> go.Figure | None:
    rows = [
        {feature_label(name, record): shift for name, shift in record.importances.items()}
        for record in records
    ]
    return _bars(pd.DataFrame(rows).mean(), ".1%")


def trial_history(records: Sequence[TrainingRecord]) -> go.Figure | None:
    searches = [(record, record.search) for record in records if record.search]
    if not searches:
        return None
    figure = _figure(300).update_layout(
        hovermode="closest",
        xaxis_title="trial",
        yaxis_title=searches[0][1].objective,
        showlegend=False,
    )
    for record, search in searches:
        scored = pd.DataFrame([t.model_dump() for t in search.trials if t.value is not None])
        if len(scored):
            complete = scored["state"] == "complete"
            dots = {
                "mode": "markers",
                "marker": {"color": np.where(complete, _BLUE, "#c3c9d1"), "size": 5},
            }
            figure.add_scatter(x=scored["number"], y=scored["value"], name=_name(record), **dots)
            best = scored["value"].where(complete).cummax().ffill()
            line = {"color": _BLUE, "width": 1, "shape": "hv"}
            figure.add_scatter(
                x=scored["number"], y=best, mode="lines", line=line, hoverinfo="skip"
            )
    return figure


def parameters(records: Sequence[TrainingRecord]) -> go.Figure | None:
    """Each window's search is judged alone, since scores of different windows do not compare."""
    found = defaultdict(list)
    for search in (record.search for record in records if record.search):
        distributions = {name: json_to_distribution(d) for name, d in search.distributions.items()}
        trials = [
            optuna.trial.create_trial(params=t.params, distributions=distributions, value=t.value)
            for t in search.trials
            if t.state == "complete" and t.params.keys() == distributions.keys()
        ]
        if len({trial.value for trial in trials}) > 2:
            study = memory_study()
            study.add_trials(trials)
            for name, share in optuna.importance.get_param_importances(study).items():
                found[name].append(share)
    return _bars(pd.Series({name: np.mean(shares) for name, shares in found.items()}), ".0%")


def _random_agents(run: Run) -> tuple[pd.Series, pd.Series]:
    agents, dates = luck.RandomAgents.of(run), run.gains.index
    ends = (agents.passive.index + pd.Timedelta(days=1)).map(lambda end: min(end, dates[-1]))
    band = agents.band((0.05, 0.95)) - daily(luck.costs(run)).cumsum().to_numpy()
    low, high = (pd.Series(np.r_[0.0, edge], dates[:1].append(ends)) for edge in band)
    return low, high


def _shown(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, _POINTS).round().astype(int))


def _line(figure: go.Figure, series: pd.Series, name: str, colour: str, **style: Any) -> None:
    series, line = series.iloc[_shown(len(series))], {"color": colour, "width": 1.5, **style}
    figure.add_scatter(x=series.index, y=series, name=name, mode="lines", line=line)


def _bars(values: pd.Series, tick_format: str) -> go.Figure | None:
    if not values.any():
        return None
    top = values.nlargest(_MOST_BARS)[::-1]
    figure = _figure(50 + 22 * len(top)).update_layout(xaxis_tickformat=tick_format, hovermode="y")
    names = [html.escape(name, quote=False) for name in top.index]
    return figure.add_bar(x=top, y=names, orientation="h", marker_color=_BLUE, name="")


def _name(record: TrainingRecord) -> str:
    return html.escape(f"{record.pair} {pd.Timestamp(record.window, unit='s'):%F}", quote=False)


def _figure(height: int, tick_format: str = "") -> go.Figure:
    axis = {"gridcolor": "#eceff3", "zerolinecolor": "#d5dae1", "automargin": True}
    return go.Figure(
        layout={
            "template": "none",
            "height": height,
            "margin": {"l": 60, "r": 10, "t": 10, "b": 30},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39424e"},
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "reversed"},
            "hovermode": "x",
            "xaxis": axis,
            "yaxis": axis | {"tickformat": tick_format},
        }
    )
