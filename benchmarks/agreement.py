"""The portfolio example's weights through the API, `freqtrade backtesting` and a replayed bot.

python -m benchmarks.agreement DATADIR FOLDER [--first 20260506] [--hours 50] [--strict]

DATADIR has 1h perpetuals. The bot trades the backtest's frozen model, which keeps updating, and is
restarted within a candle. With --strict it meets the stand-in's spread, steps and least orders.
It prints how far the weights differ, and no returns.
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path

import pandas as pd
from freqtrade.data.history import get_datahandler
from freqtrade.enums import TradingMode

import reinforge
from benchmarks.user_dir import UserDir
from reinforge.cli.init import PORTFOLIO_CONFIG, template
from reinforge.cli.main import main as command

STRATEGY, HOUR = "PortfolioStrategy", pd.Timedelta(hours=1)


def compare(name, run, backtest):
    weights = run.weights.loc[: backtest.weights.index[-2]].iloc[:-1]
    gaps = (weights - backtest.weights.loc[weights.index]).fillna(weights).abs()
    fills = backtest.fills["date"].dt.floor("h").isin(weights.index).sum()
    own = run.fills["date"].dt.floor("h").isin(weights.index).sum()
    print(
        f"{name}: {len(weights)} candles, {own} fills against {fills}. Mean gross "
        f"{weights.abs().sum(axis=1).mean():.3f}; a weight differs by {gaps.mean().mean():.6f} on "
        f"average, and {gaps.max().max():.6f} at most."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datadir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", default="20260506", help="the first traded day")
    parser.add_argument("--hours", type=int, default=50, help="that the bot trades")
    parser.add_argument("--days", type=int, default=8, help="that the backtest trades")
    parser.add_argument("--train-days", type=int, default=270)
    parser.add_argument("--config", type=json.loads, default={}, help="changes to the example's")
    parser.add_argument("--strict", action="store_true")
    options = parser.parse_args()

    stored = get_datahandler(options.datadir, "feather").ohlcv_get_available_data(
        options.datadir, TradingMode.FUTURES
    )
    pairs = sorted({pair for pair, *_ in stored})
    user = UserDir(options.folder, pairs, "1h", options.datadir)
    user.config = json.loads(template(PORTFOLIO_CONFIG)) | {"max_open_trades": len(pairs)}
    user.configure(fee=0.0005, freqai={"train_period_days": options.train_days})
    user.configure(**options.config)
    first = pd.Timestamp(options.first, tz="UTC")
    days = f"{first:%Y%m%d}-{first + 24 * options.days * HOUR:%Y%m%d}"

    user.backtest(days, strategy=STRATEGY).succeeded()
    backtest = user.load_run()
    places = {"user_dir": user.path, "datadir": user.datadir}
    data = reinforge.load_dataset(user.path / "config.json", days, strategy=STRATEGY, **places)
    compare("The API", reinforge.walk_forward(data, user.config["freqai"]), backtest)
    if not options.hours:
        return

    assert command(user.reinforge("promote", "live", "--standing-aside")) == 0
    user.configure(freqai={"identifier": "live", "rl_config": {"freeze_model": True}})
    times = [first + hours * HOUR for hours in (1, options.hours // 2 + 0.4, options.hours + 1.1)]
    extra = ["--loops=2", *["--lenient"] * (not options.strict)]
    for start, stop in pairwise(times):
        period = f"{start:%Y%m%dT%H%M}-{stop:%Y%m%dT%H%M}"
        with user.replaying(period, *extra, strategy=STRATEGY) as (process, log):
            assert process.wait() == 0, log.read_text()[-6000:]
    compare("The bot", reinforge.load_run("live", user.path / "replay"), backtest)


if __name__ == "__main__":
    main()
