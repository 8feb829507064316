"""What all charts share. Plotly reads tags in its labels, so users' text is escaped."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

BLUE, GREY, AMBER, GREEN, RED = "#1f5fbf", "#7a8491", "#d08a1d", "#1d8a4e", "#c23b32"
PURPLE, BLACK = "#8250b8", "#1c232c"
POINTS = 1500  # in a line: more than a page is wide
_MOST_BARS = 15


def new_figure(height: int, tick_format: str = "") -> go.Figure:
    axis = {"gridcolor": "#eceff3", "zerolinecolor": "#d5dae1", "automargin": True}
    return go.Figure(
        layout={
            "template": "none",
            "height": height,
            "margin": {"l": 45, "r": 10, "t": 10, "b": 30},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39424e"},
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
            "hovermode": "x",
            "xaxis": axis,
            "yaxis": axis | {"tickformat": tick_format},
        }
    )


def add_series(figure: go.Figure, series: pd.Series, name: str = "", /, **trace: Any) -> None:
    """Add all of a series by date. Its numbers are stored in binary, which keeps the page small."""
    dates = pd.DatetimeIndex(series.index).as_unit("ms").asi8.astype(np.float64)
    figure.layout.xaxis.type = "date"
    values, name = series.to_numpy(np.float32), html.escape(name, quote=False)
    figure.add_scatter(x=dates, y=values, name=name, **{"mode": "lines", **trace})


def add_line(
    figure: go.Figure, series: pd.Series, name: str, colour: str, points: int = POINTS, **style: Any
) -> None:
    line = {"color": colour, "width": 1.5, **style}
    add_series(figure, thinned(series, points), name, line=line)


def thinned(series: pd.Series, points: int = POINTS) -> pd.Series:
    """Return evenly spaced rows, with the first and the last."""
    if len(series) <= points:
        return series
    return series.iloc[np.linspace(0, len(series) - 1, points).round().astype(int)]


def averaged(series: pd.Series, points: int) -> pd.Series:
    """Return the means of at most `points` stretches, each under its first date."""
    length = -(-len(series) // points)
    return series.groupby(np.arange(len(series)) // length).mean().set_axis(series.index[::length])


def bars(values: pd.Series, tick_format: str) -> go.Figure | None:
    if not values.any():
        return None
    top = values.nlargest(_MOST_BARS)[::-1]
    figure = new_figure(50 + 22 * len(top))
    figure.update_layout(xaxis_tickformat=tick_format, hovermode="y")
    names = [html.escape(name, quote=False) for name in top.index]
    return figure.add_bar(x=top, y=names, orientation="h", marker_color=BLUE, name="")
