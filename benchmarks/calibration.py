"""How often the report's verdict is right, on markets whose truth is known.

python -m benchmarks.calibration
"""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.learning import backtest_planted
from benchmarks.planted import MARKETS
from reinforge.report.verdict import Verdict
from reinforge.walkforward.runs import load_run

# A drift of 1e-4 a candle is 137% a month.
LAWS = {
    "none": MARKETS["none"],
    "rising": replace(MARKETS["none"], drift=1e-4),
    "soaring": replace(MARKETS["none"], drift=3e-4),
    "falling": replace(MARKETS["none"], drift=-1e-4),
}


def verdicts(laws, seeds, **options):
    with tempfile.TemporaryDirectory() as folder:
        results = backtest_planted(Path(folder), laws, seeds, **options)
        (root,) = Path(folder).glob("models/*")
        pairs = [f"{row.market.upper()}{row.seed}/USDT" for row in results.itertuples()]
        found = Counter(Verdict.of(load_run(root, [pair])).headline for pair in pairs)
    return f"{dict(found)}; {(results['log_return'] > 0).sum()} made a profit"


def main():
    print("40 markets without an edge:", verdicts(LAWS, range(10)), flush=True)
    # Trained agents hardly trade there, which makes the verdict's task easy.
    restless = {"model": "Restless", "freqai": {"rl_config": {"train_cycles": 1}}, "fee": 0}
    print("the same, traded at random without fees:", verdicts(LAWS, range(10), **restless))
    print("20 slow planted markets:", verdicts({"slow": MARKETS["slow"]}, range(20)))


if __name__ == "__main__":
    main()
