"""`reinforge report`: a verdict on the terminal, and a page with the evidence."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from reinforge.errors import ReinforgeError
from reinforge.freqai.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.report.page import write_page
from reinforge.report.tables import forecast_summary, refusals, windows
from reinforge.report.verdict import Verdict
from reinforge.walkforward.runs import load_run


def report(
    config: Sequence[Path] | None,
    userdir: Path | None,
    identifier: str | None,
    run: str | None = None,
    output: Path | None = None,
    strategy: str | None = None,
) -> int:
    if not config and identifier is None:
        raise ReinforgeError("Give an identifier, or --config.")
    given = read_config(config) if config else {"freqai": {}}
    given["freqai"] |= {"identifier": identifier} if identifier is not None else {}
    root = models_folder(given, user_directory(given, userdir))
    loaded = load_run(root, run, strategy)
    verdict, output = Verdict.of(loaded), output or root / "report.html"
    write_page(loaded, verdict, output)

    print(
        *(
            textwrap.fill(text, 100)
            for text in (f"{verdict.headline}. {verdict.reason}", *verdict.cautions)
        ),
        sep="\n",
    )
    print(f"Buy and hold made {verdict.buy_and_hold:+.2%}.")
    if summary := forecast_summary(loaded):
        print(textwrap.fill(summary, 100))
    rows = windows(loaded)
    reasons = Counter(row["note"].split(", after")[0].rstrip(".") for row in rows if row["note"])
    for reason, count in reasons.most_common():
        print(f"No trades in {count} of {len(rows)} windows: {reason}.")
    if refused := refusals(loaded):
        counts = ", ".join(f"{count} by {cause}" for cause, count in refused.items())
        print(f"Actions that led to no order: {counts}.")
    print(f"The report of the run {loaded.info.id} is {output}")
    return 0
