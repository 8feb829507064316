"""The example strategy on real candles, beside buy-and-hold.

python -m benchmarks.walk_forward DATADIR [--study 5m|1h]
"""

import argparse
import tempfile
from pathlib import Path

from reinforge.report.verdict import EDGE, Verdict
from reinforge.walkforward.runs import load_run
from tests.support.freqtrade_run import UserDir

PAIRS = ["BTC/USDT", "ETH/USDT", "XRP/USDT"]
# The timerange, and the days to train and to trade.
STUDIES = {"5m": ("20240301-20240901", 30, 23), "1h": ("20210101-20241211", 240, 180)}
VARIANTS = {
    "plain": {},
    "`require_edge`": {"require_edge": True},
    "`ensemble` 3": {"ensemble": 3},
    "both": {"require_edge": True, "ensemble": 3},
}


def verdicts(datadir, pairs, timeframe, timerange, freqai):
    """For all the pairs together, and for each."""
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(Path(folder), pairs, timeframe, datadir).configure(freqai=freqai)
        user.backtest(timerange).succeeded()
        return [Verdict.of(load_run(user.models, some)) for some in (pairs, *zip(pairs))]


def example(datadir):
    freqai = {"rl_config": {"require_edge": True}}
    _, *each = verdicts(datadir, PAIRS[:2], "5m", "20240301-20240601", freqai)
    print("| pair | trades | return after fees | buy-and-hold |\n|---|---|---|---|")
    for pair, verdict in zip(PAIRS, each, strict=False):
        figures = f"{verdict.net_return.value:+.1%} | {verdict.buy_and_hold:+.1%}"
        print(f"| {pair} | {verdict.n_trades} | {figures} |")


def study(datadir, timeframe):
    timerange, training, trading = STUDIES[timeframe]
    print("| candles | settings | return after fees, by seed | trades | edges | buy-and-hold |")
    print("|---|---|---|---|---|---|")
    for name, rl in VARIANTS.items():
        freqai = {"train_period_days": training, "backtest_period_days": trading, "rl_config": rl}
        seeded = [freqai | {"model_training_parameters": {"seed": seed}} for seed in range(3)]
        found = [verdicts(datadir, PAIRS, timeframe, timerange, each)[0] for each in seeded]
        returns = ", ".join(f"{verdict.net_return.value:+.1%}" for verdict in found)
        trades = ", ".join(str(verdict.n_trades) for verdict in found)
        edges = sum(verdict.headline == EDGE for verdict in found)
        cells = timeframe, name, returns, trades, f"{edges} of 3", f"{found[0].buy_and_hold:+.1%}"
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datadir", type=Path)
    parser.add_argument("--study", choices=STUDIES, help="three pairs, three seeds, four settings")
    options = parser.parse_args()
    if options.study:
        study(options.datadir.resolve(), options.study)
    else:
        example(options.datadir.resolve())


if __name__ == "__main__":
    main()
