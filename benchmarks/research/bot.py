"""A portfolio's decision for 100 pairs, against the time to compute their features.

Both are CPU times of the trading thread, inside the real bot of a short replay of the portfolio
example. The decision is all from the candles to the amounts to hold, less the features.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import pandas as pd

from benchmarks.user_dir import UserDir
from reinforge.cli.init import PORTFOLIO_CONFIG, template
from reinforge.data.generated_portfolio import CorrelatedMarket

START, PERIOD = pd.Timestamp("2024-01-01", tz="UTC"), "20240501T0200-20240501T0630"
TIMED = """
import time

import reinforge
from reinforge.freqai.live.book import LiveBook
from reinforge.freqai.live.bot import LiveBot

spent = {"_features": 0.0, "decide": 0.0}


def timed(cls, name):
    def wrapper(self, *arguments, original=getattr(cls, name)):
        started = time.thread_time()
        result = original(self, *arguments)
        spent[name] += time.thread_time() - started
        if cls is LiveBook:
            if spent["_features"] and self.reasons:
                print("TIMED", len(self.reasons), *spent.values(), flush=True)
            spent.update(_features=0.0, decide=0.0)
        return result

    setattr(cls, name, wrapper)


class Timed(reinforge.Reinforge):
    def __init__(self, **arguments):
        timed(LiveBot, "_features")
        timed(LiveBook, "decide")
        super().__init__(**arguments)
"""


def measure(n_pairs):
    """Return the median seconds of a candle's features, and of the rest of its decision."""
    # A dry run knows only the markets whose leverage tiers come with freqtrade.
    tiers = json.loads((files("freqtrade.exchange") / "binance_leverage_tiers.json").read_bytes())
    pairs = [pair for pair in tiers if re.fullmatch("[A-Z]{3,4}/USDT:USDT", pair)][:n_pairs]
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(folder, pairs, "1h")
        user.config = json.loads(template(PORTFOLIO_CONFIG)) | {"max_open_trades": n_pairs}
        user.configure(dry_run_wallet=1000 * n_pairs, freqai={"train_period_days": 45})
        user.write("freqaimodels/Timed.py", TIMED)
        frames = CorrelatedMarket(n_pairs).planted(START, 123 * 24, 0, funding=5e-4)
        for pair, frame in zip(pairs, frames, strict=True):
            user.store(pair, frame)
        names = {"strategy": "PortfolioStrategy", "model": "Timed"}
        with user.replaying(PERIOD, "--lenient", "--loops=1", **names) as (process, log):
            assert process.wait() == 0, log.read_text()[-6000:]
        found = re.findall(rf"TIMED {n_pairs} (\S+) (\S+)", log.read_text())
        assert len(found) >= 3, log.read_text()[-6000:]
    features, whole = np.array(found, float).T
    return np.median(features), np.median(whole - features)


def rows(options) -> Iterator[tuple[str, str, str]]:
    features, decision = measure(100)
    yield (
        "a bot's decision for 100 pairs, over the time to compute their features",
        f"{decision:.2f} s against {features:.2f} s",
        f"{decision / features:.2f}",
    )
