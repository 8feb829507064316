"""`reinforge report`: a verdict on one run or on two, and a page with the evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reinforge.cli.text import say
from reinforge.data.features import without_own_name
from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.models.store import stored_models, stored_names
from reinforge.records.run import Run
from reinforge.records.tries import count_tries
from reinforge.report.attribution import Attribution
from reinforge.report.comparison import Comparison
from reinforge.report.page import write_comparison, write_page
from reinforge.report.tables import forecast_summary, refusals, windows
from reinforge.report.verdict import Verdict
from reinforge.walkforward.runs import load_run, run_folder


def report(
    config: Sequence[Path] | None,
    userdir: Path | None,
    names: Sequence[str],
    run: str | None = None,
    output: Path | None = None,
    strategy: str | None = None,
) -> int:
    if not (config or names):
        raise ReinforgeError("Give an identifier, or --config.")
    if len(names) > 2:
        raise ReinforgeError(f"It compares two runs, and was given {len(names)}. Name one or two.")
    given = read_config(config) if config else {"freqai": {}}
    user_dir = user_directory(given, userdir)
    places = [_locate(name, given, user_dir) for name in names]
    places = places or [(models_folder(given, user_dir), None)]
    runs = [load_run(root, run_id or run, strategy) for root, run_id in places]
    verdicts = [Verdict.of(each, count_tries(each.info, user_dir / "models")) for each in runs]
    if len(runs) == 2:
        runs = [_with_features(each, root) for each, (root, _) in zip(runs, places, strict=True)]
        _compare(Comparison.of(*runs), verdicts, output or places[1][0] / "comparison.html")
    else:
        _describe(runs[0], verdicts[0], output or places[0][0] / "report.html")
    return 0


def _locate(name: str, config: Mapping[str, Any], user_dir: Path) -> tuple[Path, str | None]:
    """Return the identifier's folder, and the run's id if `name` is one and not an identifier."""
    root = models_folder({"freqai": {"identifier": name}}, user_dir)
    if root.exists():
        return root, None
    homes = [path.parents[1] for path in user_dir.glob("models/*/runs/*") if path.name == name]
    if homes:
        return homes[0], name
    if name in ("live", "backtest") and config["freqai"].get("identifier"):
        return models_folder(config, user_dir), name
    return root, None  # loading it says that there is no such run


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
