"""`reinforge report`: a verdict on the terminal, and a page with the evidence."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import optuna

from reinforge.cli.config_files import read_config, user_directory
from reinforge.errors import ReinforgeError
from reinforge.files import models_folder, replacing
from reinforge.report.page import render, windows
from reinforge.report.run import Run
from reinforge.report.verdict import Verdict


def report(
    config: Sequence[Path] | None,
    userdir: Path | None,
    identifier: str | None,
    run: str | None = None,
    output: Path | None = None,
) -> int:
    if not (config or identifier):
        raise ReinforgeError("Give an identifier, or --config.")
    given = read_config(config) if config else {"freqai": {}}
    given["freqai"] |= {"identifier": identifier} if identifier else {}
    root = models_folder(given, user_directory(given, userdir))
    loaded = Run.load(root, given.get("exchange", {}).get("pair_whitelist", ()), run)
    verdict = Verdict.of(loaded)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    output = output or root / "report.html"
    with replacing(output) as scratch:
        scratch.write_text(render(loaded, verdict), encoding="utf-8")

    print(textwrap.fill(f"{verdict.headline}. {verdict.reason}", 100))
    print(f"Buy and hold made {verdict.buy_and_hold:+.2%}.")
    rows = windows(loaded)
    reasons = Counter(row["note"].split(", after")[0].rstrip(".") for row in rows if row["note"])
    for reason, count in reasons.most_common():
        print(f"No trades in {count} of {len(rows)} windows: {reason}.")
    print(f"The report is {output}")
    return 0
