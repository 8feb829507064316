"""The charts of what was traded."""

from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from reinforge.records.run import Run
from reinforge.report.figures import (
    AMBER,
    BLACK,
    BLUE,
    GREEN,
    GREY,
    POINTS,
    PURPLE,
    RED,
    add_line,
    add_series,
    averaged,
    new_figure,
    thinned,
)
from reinforge.report.luck import RandomAgents
from reinforge.report.risk import Risk
from reinforge.report.verdict import drawdowns, holding, uncharged_names

_POINTS_OF_ALL_PAIRS = 50_000  # so that the page's size does not follow their number
_MEANS = 400  # in a line of something that changes with every candle
_COLOURS = {"market": AMBER, "selection": BLUE, "funding": GREEN, "fees": RED, "slippage": PURPLE}


def attribution(days: pd.DataFrame) -> go.Figure:
    figure = new_figure(380, ".1%")
    for name, colour in _COLOURS.items():
        if days[name].abs().max() > 1e-12:
            add_line(figure, _from_zero(days[name]), name, colour, width=2)
    add_line(figure, _from_zero(days.sum(axis=1)), "total", BLACK, dash="dot")
    return figure


def sides(days: pd.DataFrame) -> go.Figure:
    figure = new_figure(220, ".1%")
    add_line(figure, _from_zero(days["long"]), "long", BLUE)
    add_line(figure, _from_zero(days["short"]), "short", AMBER)
    return figure


def equity(run: Run, agents: RandomAgents) -> go.Figure:
    figure, gains = new_figure(380, ".1%"), run.gains
    figure.update_layout(legend_traceorder="reversed")
    ends = (agents.passive.index + pd.Timedelta(days=1)).map(lambda end: min(end, gains.index[-1]))
    low, high = (
        thinned(pd.Series(np.r_[0.0, edge], gains.index[:1].append(ends)))
        for edge in agents.band((0.05, 0.95), run.is_portfolio)
    )
    add_series(figure, low, line_width=0, showlegend=False, hoverinfo="skip")
    band = {"fill": "tonexty", "fillcolor": "rgba(122,132,145,.22)", "line_width": 0}
    add_series(figure, high, "random agents, 5% to 95%", **band)
    add_line(figure, gains.iloc[[0, -1]] * 0, "cash", GREY, dash="dot")
    add_line(figure, holding(run), "buy and hold", AMBER)
    if costs := uncharged_names(run):
        add_line(figure, run.net_gains.cumsum(), f"after {costs}", BLUE, dash="dot")
    add_line(figure, gains.cumsum(), "agent", BLUE, width=2.5)
    return figure


def both_equities(gains: pd.DataFrame) -> go.Figure:
    """`gains` has a column for each of two runs, under its name."""
    figure = new_figure(360, ".2~%")
    for name, colour in zip(gains, (AMBER, BLUE), strict=True):
        add_line(figure, gains[name].cumsum(), name, colour, width=2)
    return figure


def causes(shares: pd.DataFrame) -> go.Figure:
    """`shares` are candles by causes."""
    figure = new_figure(320, ".2%")
    for name, colour in zip(shares, cycle((BLUE, AMBER, GREEN, RED, PURPLE, GREY))):
        add_line(figure, shares[name].cumsum(), name, colour, width=2)
    return figure.update_layout(showlegend=True)


def lead(gains: pd.DataFrame) -> go.Figure:
    figure = new_figure(200, ".1%")
    add_line(figure, (gains["B"] - gains["A"]).cumsum(), "B less A", GREY)
    return figure.update_traces(fill="tozeroy")


def drawdown(run: Run) -> go.Figure:
    figure, depths = new_figure(170, ".1%"), drawdowns(run)
    stride = np.arange(len(depths)) // -(-len(depths) // POINTS)
    deepest = depths[depths.groupby(stride).idxmin()]
    add_series(figure, deepest, fill="tozeroy", line={"color": RED, "width": 1})
    return figure


def exposure(exposures: pd.DataFrame) -> go.Figure:
    figure = new_figure(240, ".0%")
    add_line(figure, averaged(exposures["gross"], _MEANS), "gross", GREY, width=1)
    figure.update_traces(fill="tozeroy", fillcolor="rgba(122,132,145,.18)")
    add_line(figure, averaged(exposures["net"], _MEANS), "net", BLUE)
    add_line(figure, averaged(exposures["beta"], _MEANS), "beta", AMBER)
    return figure


def volatility(risk: Risk) -> go.Figure:
    figure = new_figure(200, ".0%").update_layout(yaxis_rangemode="tozero")
    add_line(figure, risk.rolling, "realised", BLUE)
    if risk.target:
        target = pd.Series(risk.target, risk.rolling.index[[0, -1]])
        add_line(figure, target, "target", GREY, dash="dot")
    return figure


def pairs(run: Run) -> dict[str, go.Figure]:
    """Return each pair's price, with its trades or a portfolio's weight in it."""
    points, figures = min(_POINTS_OF_ALL_PAIRS // len(run.candles), POINTS), {}
    for pair, candles in run.candles.items():
        figure, rows = new_figure(320), candles.set_index("date")
        add_line(figure, rows["close"], "price", GREY, points, width=1)
        if run.is_portfolio:
            weights = averaged(run.weights[pair][rows.index], points)
            style = {"line": {"color": BLUE, "width": 1}, "fill": "tozeroy", "yaxis": "y2"}
            add_series(figure, weights, "weight", **style)
            axis = {"overlaying": "y", "side": "right", "tickformat": ".1%", "tickmode": "auto"}
            figure.update_layout(
                yaxis2=axis | {"showgrid": False, "zeroline": False, "automargin": True}
            )
        else:
            _mark_trades(figure, rows, most=points // 3)
        figures[pair] = figure
    return figures


def _mark_trades(figure: go.Figure, rows: pd.DataFrame, most: int) -> None:
    for name, prices, symbol, colour in (
        ("long", rows["entry_price"][rows["entered"] > 0], "triangle-up", BLUE),
        ("short", rows["entry_price"][rows["entered"] < 0], "triangle-down", AMBER),
        ("exit with a gain", rows["exit_price"][rows["trade_profit"] > 0], "circle-open", GREEN),
        ("exit with a loss", rows["exit_price"][rows["trade_profit"] <= 0], "x-thin-open", RED),
    ):
        if len(prices):
            label = f"{name} ({most} of {len(prices)})" if len(prices) > most else name
            marker = {"symbol": symbol, "color": colour, "size": 7}
            add_series(figure, thinned(prices, most), label, mode="markers", marker=marker)


def _from_zero(days: pd.Series) -> pd.Series:
    """Return the running total at each midnight, from the first day's start."""
    dates = days.index.append(days.index[-1:] + pd.Timedelta(days=1))
    return pd.Series(np.r_[0.0, days.cumsum()], dates)
