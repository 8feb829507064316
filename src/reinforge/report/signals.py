"""What the forecast learned while it traded: its belief, and each signal's weight through time."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from reinforge.records.run import Run
from reinforge.report.figures import BLUE, GREEN, add_series, new_figure, thinned
from reinforge.report.signal_table import weights_table

MOST_SIGNALS = 40  # that a page draws, and as many models' beliefs
_POINTS = 500  # in a line
_BAND = {"fill": "tonexty", "fillcolor": "rgba(31,95,191,.16)"}


def beliefs(run: Run) -> dict[str, pd.Series]:
    """Return each model's belief by the date of the update, within the run."""
    parts: dict[str, list[pd.Series]] = {}
    for record in sorted(run.records, key=lambda each: each.window):
        if own := record.signal_weights:
            parts.setdefault(record.pair, []).append(pd.Series(own.belief, own.dates))
    found = {name: pd.concat(own).groupby(level=0).last() for name, own in sorted(parts.items())}
    return {name: _within(series, run) for name, series in found.items() if len(series)}


def belief_charts(run: Run) -> dict[str, go.Figure]:
    """Return a chart by the model's name, or by "" if there is only one."""
    found, figures = beliefs(run), {}
    for name in sorted(found, key=lambda name: -found[name].mean())[:MOST_SIGNALS]:
        figure = new_figure(150, ".0%").update_layout(yaxis_range=[-0.03, 1.03])
        line = {"color": GREEN, "width": 1.5, "shape": "hv"}
        add_series(figure, thinned(found[name], _POINTS), "belief", line=line, fill="tozeroy")
        figures[name if len(found) > 1 else ""] = figure
    return figures


def weight_charts(run: Run) -> dict[str, go.Figure]:
    """Return a chart for each of the signals with the most weight, the heaviest first."""
    table, updates, figures = weights_table(run.records), beliefs(run), {}
    by_signal = table.groupby(["model", "signal"])
    totals = table["weight"].abs().groupby([table["model"], table["signal"]]).sum()
    for model, signal in totals.astype(float).nlargest(MOST_SIGNALS).index:
        rows = by_signal.get_group((model, signal)).set_index("date")[["weight", "error"]]
        dates = updates[model].index
        # The first and the last date are the run's, and show the entry that acted then.
        rows = rows.reindex(rows.index.union(dates[1:-1])).reindex(dates, method="ffill")
        figures[signal if len(updates) == 1 else f"{model}: {signal}"] = _weight_chart(rows)
    return figures


def _weight_chart(rows: pd.DataFrame) -> go.Figure:
    figure = new_figure(240, ".1%").update_layout(showlegend=False, yaxis_rangemode="tozero")
    weight, error = (thinned(rows[name].fillna(0.0), _POINTS) for name in ("weight", "error"))
    edge = {"line": {"width": 0, "shape": "hv"}, "hoverinfo": "skip"}
    add_series(figure, weight - 2 * error, **edge)
    add_series(figure, weight + 2 * error, **edge, **_BAND)
    line = {"color": BLUE, "width": 1.5, "shape": "hv"}
    add_series(figure, weight.where(error > 0, np.nan), "weight", line=line)
    return figure


def _within(series: pd.Series, run: Run) -> pd.Series:
    """Return it from the run's first candle to its last. A promoted model's record has more."""
    first, last = max(run.gains.index[0], series.index[0]), run.gains.index[-1]
    dates = series.index[(series.index > first) & (series.index < last)].union([first, last])
    return series.reindex(dates, method="ffill")
