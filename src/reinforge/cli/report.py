"""`reinforge report`: a verdict on one run or on two, and a page with the evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reinforge.cli.locating import find_runs
from reinforge.cli.text import say
from reinforge.data.features import without_own_name
from reinforge.errors import ReinforgeError
from reinforge.models.store import stored_models, stored_names
from reinforge.records.run import Run
from reinforge.records.tries import count_tries
from reinforge.report.attribution import Attribution
from reinforge.report.comparison import Comparison
from reinforge.report.page import write_comparison, write_page
from reinforge.report.tables import forecast_summary, refusals, windows
from reinforge.report.verdict import Verdict
from reinforge.walkforward.runs import run_folder


def report(
    config: Sequence[Path] | None,
    userdir: Path | None,
    names: Sequence[str],
    run: str | None = None,
    output: Path | None = None,
    strategy: str | None = None,
) -> int:
    if len(names) > 2:
        raise ReinforgeError(f"It compares two runs, and was given {len(names)}. Name one or two.")
    found = find_runs(config, userdir, names, run, strategy)
    verdicts = [Verdict.of(each, count_tries(each.info, root.parent)) for root, each in found]
    if len(found) == 2:
        comparison = Comparison.of(*(_with_features(each, root) for root, each in found))
        _compare(comparison, verdicts, output or found[1][0] / "comparison.html")
    else:
        _describe(found[0][1], verdicts[0], output or found[0][0] / "report.html")
    return 0


def _with_features(run: Run, root: Path) -> Run:
    """Only freqtrade's backtests list their features. Any other run's are in its last models."""
    if run.info.features:
        return run
    home = root if run.info.kind == "live" else run_folder(root, run.info)
    features = {
        without_own_name(feature, name)
        for name in stored_names(home)
        for feature in stored_models(home, name)[0].metadata().get("training_features_list", ())
    }
    return replace(run, info=run.info.model_copy(update={"features": sorted(features)}))


def _describe(run: Run, verdict: Verdict, output: Path) -> None:
    write_page(run, verdict, output)
    say(f"{verdict.headline}. {verdict.reason}", verdict.evidence)
    say(*verdict.cautions, *verdict.notes, Attribution.of(run).summary())
    print(f"Buy and hold made {verdict.buy_and_hold:+.2%}.")
    if summary := forecast_summary(run):
        say(summary)
    rows = windows(run)
    reasons = Counter(row["note"].split(", after")[0].rstrip(".") for row in rows if row["note"])
    for reason, count in reasons.most_common():
        print(f"No trades in {count} of {len(rows)} windows: {reason}.")
    if refused := refusals(run):
        counts = ", ".join(f"{count} by {cause}" for cause, count in refused.items())
        print(f"Actions that led to no order: {counts}.")
    print(f"The report of the run {run.info.id} is {output}")


def _compare(comparison: Comparison, verdicts: Sequence[Verdict], output: Path) -> None:
    write_comparison(comparison, verdicts, output)
    for name, run in (("A", comparison.a), ("B", comparison.b)):
        print(f"{name} is the run {run.info.id} of {run.identifier}.")
    say(f"{comparison.headline}. {comparison.reason}", *comparison.cautions)
    say(*(f"{row.name}: {row.a} in A, {row.b} in B" for row in comparison.settings()))
    for name, features in zip("AB", comparison.features(), strict=True):
        if features:
            say(f"Only {name} has {', '.join(features)}.")
    print(f"The comparison is {output}")
