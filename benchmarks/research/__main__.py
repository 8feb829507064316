"""The speed of pooled forecasts and portfolios, each beside its baseline, in one run.

python -m benchmarks.research [--only NAME ...] [--datadir DIR] [--before COMMIT]

Run it on an idle machine, from a git checkout. It takes about 50 minutes on two cores.
"""

import argparse
from importlib import import_module
from pathlib import Path

PARTS = ["backtests", "second_run", "cores", "step", "scale", "growth", "direct", "bot", "user_env"]
RELEASE = "af6d0c1"  # 0.3.0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--datadir", type=Path, help="real candles; default: generated ones")
    parser.add_argument("--before", default=RELEASE, help="the commit that `scale` compares with")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path(".venv/benchmarks"),
        help="keeps that commit's source, and the environment of cvxportfolio",
    )
    options = parser.parse_args()
    print("| work | measured | ratio |\n|---|---|---|")
    for name in options.only:
        for row in import_module(f"benchmarks.research.{name}").rows(options):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
