"""The HTML pages, which need no network: one run, two runs, and a bot against its backtest."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from reinforge.io.files import atomic_write
from reinforge.records.run import Run
from reinforge.report import (
    charts,
    execution,
    fragility,
    signals,
    statistics,
    tables,
    training_charts,
)
from reinforge.report.attribution import Attribution
from reinforge.report.comparison import Comparison
from reinforge.report.reconciliation.result import Reconciliation
from reinforge.report.risk import Risk
from reinforge.report.verdict import EDGE, Verdict, works_orders

# A run's page, in order. To add a section, write sections/<name>.html, and give its title here.
# It can use what `render` passes and _HELPERS, and is left out if it comes out empty.
SECTIONS = {
    "attribution": "Where the money came from",
    "execution": "Execution",
    "equity": "Equity",
    "risk": "Exposure and risk",
    "fragility": "How fragile is it?",
    "forecast": "The forecast",
    "signals": "What the forecast learned",
    "trades": "Trades",
    "windows": "Windows",
    "training": "Training",
}
_HELPERS = {
    "charts": charts,
    "training_charts": training_charts,
    "tables": tables,
    "execution": execution,
    "fragility": fragility,
    "signals": signals,
    "Risk": Risk,
}
_MOST_ROWS = 200  # in a table of trainings


def write_page(run: Run, verdict: Verdict, path: Path) -> None:
    _write(path, render(run, verdict))


def write_comparison(comparison: Comparison, verdicts: Sequence[Verdict], path: Path) -> None:
    runs = list(zip("AB", (comparison.a, comparison.b), verdicts, strict=True))
    _write(path, _page("comparison.html", comparison=comparison, runs=runs))


def write_reconciliation(result: Reconciliation, path: Path) -> None:
    _write(path, _page("reconciliation.html", result=result))


def render(run: Run, verdict: Verdict) -> str:
    values = {
        "run": run,
        "verdict": verdict,
        "attribution": Attribution.of(run),
        "windows": tables.windows(run),
    }
    sections = [
        (name, title, Markup(content))
        for name, title in SECTIONS.items()
        if (content := _templates().get_template(f"sections/{name}.html").render(values).strip())
    ]
    return _page("page.html", sections=sections, has_edge=verdict.headline == EDGE, **values)


def _page(template: str, **values: object) -> str:
    return _templates().get_template(template).render(plotly=Markup(get_plotlyjs()), **values)


def _write(path: Path, page: str) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reinforge.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= _HELPERS
    environment.tests["works_orders"] = works_orders
    environment.filters |= {
        "chart": lambda figure: _charts({"": figure}),
        "charts_to_choose": _charts,
        "signed": "{:+.2%}".format,
        "ratio": lambda value: "over 100" if value > 100 else f"{value:.1f}",
        "strength": statistics.in_words,
        "latest": _latest,
    }
    return environment


def _charts(figures: Mapping[str, go.Figure]) -> Markup:
    """Return one chart, which draws whichever of `figures` is chosen by its name."""
    options = Markup("").join(Markup("<option>{}</option>").format(name) for name in figures)
    choice = (
        Markup('<select aria-label="Chart">{}</select>').format(options) if any(figures) else ""
    )
    # Plotly's JSON escapes whatever could end the script.
    scripts = (f'<script type="application/json">{f.to_json()}</script>' for f in figures.values())
    height = next(iter(figures.values())).layout.height
    return Markup('<div>{}<div class="chart" style="height: {}px"></div>{}</div>').format(
        choice, height, Markup("".join(scripts))
    )


def _latest(windows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(windows) <= _MOST_ROWS:
        return windows
    return sorted(windows, key=lambda row: row["record"].window)[-_MOST_ROWS:]
