"""`reinforge explain`: why a pair was held as it was at one moment."""

from collections.abc import Sequence
from pathlib import Path

from reinforge.cli.locating import find_runs
from reinforge.report.explanation import Explanation


def explain(
    config: Sequence[Path] | None,
    userdir: Path | None,
    pair: str,
    moment: str | None,
    identifier: str | None,
    run: str | None,
) -> int:
    ((_, found),) = find_runs(config, userdir, [identifier] if identifier else [], run)
    print(Explanation.of(found, pair, moment))
    return 0
