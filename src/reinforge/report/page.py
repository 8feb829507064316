"""The HTML pages of one run and of two. They need no network."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from reinforge.io.files import atomic_write
from reinforge.records.run import Run
from reinforge.report import charts, execution, fragility, tables
from reinforge.report.comparison import Comparison
from reinforge.report.verdict import EDGE, Verdict, works_orders


def write_page(run: Run, verdict: Verdict, path: Path) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(render(run, verdict), encoding="utf-8")


def write_comparison(comparison: Comparison, verdicts: Sequence[Verdict], path: Path) -> None:
    runs = list(zip("AB", (comparison.a, comparison.b), verdicts, strict=True))
    with atomic_write(path) as scratch:
        page = _render("comparison.html", comparison=comparison, runs=runs)
        scratch.write_text(page, encoding="utf-8")


def render(run: Run, verdict: Verdict) -> str:
    return _render(
        "page.html",
        run=run,
        verdict=verdict,
        has_edge=verdict.headline == EDGE,
        windows=tables.windows(run),
        tables=tables,
        fragility=fragility,
        execution=execution,
        executes=any(map(works_orders, run.records)),
    )


def _render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reinforge.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"chart": _chart, "signed": "{:+.2%}".format, "ratio": _ratio}
    plotly = Markup(get_plotlyjs())
    return environment.get_template(template).render(charts=charts, plotly=plotly, **values)


def _chart(figure: go.Figure) -> Markup:
    config = {"displayModeBar": False, "responsive": True}
    return Markup(
        figure.to_html(
            config,
            include_plotlyjs=False,
            full_html=False,
            default_height=f"{figure.layout.height}px",
        )
    )


def _ratio(value: float) -> str:
    return "over 100" if value > 100 else f"{value:.1f}"
