"""The charts of a run's trainings and searches."""

import html
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import optuna
import pandas as pd
import plotly.graph_objects as go
from optuna.distributions import json_to_distribution

from reinforge.records.training import TrainingRecord
from reinforge.report.figures import BLUE, bars, new_figure
from reinforge.report.names import feature_label
from reinforge.report.verdict import works_orders
from reinforge.search.sampling import memory_study

MOST_TRAININGS = 60  # in one chart


def latest(records: Sequence[TrainingRecord]) -> list[TrainingRecord]:
    return sorted(records, key=lambda record: record.window)[-MOST_TRAININGS:]


def learning_curves(records: Sequence[TrainingRecord]) -> go.Figure | None:
    figure = new_figure(300, ".3%" if any(map(works_orders, records)) else ".1%").update_layout(
        showlegend=False, hovermode="closest", xaxis_title="training steps"
    )
    for record in records:
        for history in record.courses:
            steps = [each.steps for each in history.evaluations]
            returns = [each.score.net_return for each in history.evaluations]
            sizes = [7 * (each == history.best) for each in history.evaluations]
            style = {"line": {"color": BLUE, "width": 1}, "marker_size": sizes, "opacity": 0.6}
            figure.add_scatter(
                x=steps, y=returns, name=_name(record), mode="lines+markers", **style
            )
    has_curves = any(len(history.evaluations) > 1 for each in records for history in each.courses)
    return figure if has_curves else None


def features(records: Sequence[TrainingRecord]) -> go.Figure | None:
    rows = [
        {feature_label(name, record): shift for name, shift in record.importances.items()}
        for record in records
    ]
    return bars(pd.DataFrame(rows).mean(), ".1%")


def trial_history(records: Sequence[TrainingRecord]) -> go.Figure | None:
    searches = [(record, record.search) for record in records if record.search]
    if not searches:
        return None
    figure = new_figure(300).update_layout(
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
                "marker": {"color": np.where(complete, BLUE, "#c3c9d1"), "size": 5},
            }
            figure.add_scatter(x=scored["number"], y=scored["value"], name=_name(record), **dots)
            best = scored["value"].where(complete).cummax().ffill()
            line = {"color": BLUE, "width": 1, "shape": "hv"}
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
    return bars(pd.Series({name: np.mean(shares) for name, shares in found.items()}), ".0%")


def _name(record: TrainingRecord) -> str:
    return html.escape(f"{record.pair} {pd.Timestamp(record.window, unit='s'):%F}", quote=False)
