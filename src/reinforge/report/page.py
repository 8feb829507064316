"""One HTML page that needs no network."""

from importlib.resources import files
from pathlib import Path

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from reinforge.io.files import atomic_write
from reinforge.records.run import Run
from reinforge.report import charts, tables
from reinforge.report.verdict import EDGE, Verdict


def write_page(run: Run, verdict: Verdict, path: Path) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(render(run, verdict), encoding="utf-8")


def render(run: Run, verdict: Verdict) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"chart": _chart, "signed": "{:+.2%}".format, "ratio": _ratio}
    template = files("reinforge.report").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        run=run,
        verdict=verdict,
        has_edge=verdict.headline == EDGE,
        windows=tables.windows(run),
        tables=tables,
        charts=charts,
        plotly=Markup(get_plotlyjs()),
    )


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
