"""Whether `reinforge reconcile` finds a cause that is planted in a real replay.

python -m benchmarks.reconciliation [pairs] [portfolio] [slippage]

A frozen Planner trades three generated 1h perpetuals for 36 hours. Except where it is the planted
cause, the stand-in exchange has no spread or steps to speak of. The seeds of `slippage` take
the stand-in's fills of random orders, without a replay.
"""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from copy import deepcopy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import time_machine
from freqtrade.enums import CandleType
from freqtrade.main import main as freqtrade

import reinforge.cli.reconcile
import reinforge.cli.replay  # noqa: F401  (imported once, for all the forks)
from benchmarks.user_dir import UserDir
from reinforge.cli.main import main as reinforge_main
from reinforge.data.candles import PRICES
from reinforge.data.generated_portfolio import CorrelatedMarket, autoregressions
from reinforge.offline.binance.api import Binance
from reinforge.offline.binance.faults import Script
from reinforge.offline.exchange import loopback_exchange, symbol_of
from reinforge.offline.feed import Feed
from reinforge.records.fills import dates_of
from reinforge.records.orders import SentOrder
from reinforge.records.run import Run, RunInfo
from reinforge.report.reconciliation.evidence import Grid
from reinforge.report.reconciliation.slippage import Slippage

PAIRS = [f"{coin}/USDT:USDT" for coin in ("ADA", "DOT", "LINK")]
START, FIRST = pd.Timestamp("2024-01-01", tz="UTC"), pd.Timestamp("2024-03-11", tz="UTC")
HOUR, HOURS, SPREAD = pd.Timedelta(hours=1), 36, 0.1
FINE = {"price_step": 1e-8, "amount_step": 1e-6, "min_amount": 1e-6}
KINDS = {
    "pairs": {"pool_pairs": True, "action_space": "target"},
    "portfolio": {"portfolio": {"max_weight": 0.5, "target_volatility": 0.4}},
}
STRATEGY = """
import numpy as np
from freqtrade.persistence import Trade
from reinforge import ReinforgeStrategyBase


class Planted(ReinforgeStrategyBase):
    startup_candle_count, stoploss = 30, -0.9

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-volume"] = np.log(dataframe["volume"])
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)

    def bot_loop_start(self, current_time, **kwargs):
        if self.dp.runmode == "live" and f"{current_time:%F %R}" == self.config.get("by_hand"):
            self.config["by_hand"] = ""
            largest = max(Trade.get_open_trades(), key=lambda trade: trade.stake_amount)
            self.dp._DataProvider__rpc._rpc._rpc_force_exit(str(largest.id))
"""


def forked(function, arguments, log):
    """Run a command in a fork of this process, and return what it printed."""

    def run():
        with log.open("w") as file, redirect_stdout(file):
            os.dup2(file.fileno(), 2)
            status = function([*map(str, arguments)])
        sys.exit(status)

    (process := multiprocessing.get_context("fork").Process(target=run)).start()
    process.join()
    assert not process.exitcode, log.read_text()[-4000:]
    return log.read_text()


def candles(seed, funding):
    """The log volume tells a drift that is strong, and fast enough for a trade every few hours."""
    law, count = CorrelatedMarket(len(PAIRS), noise=0.004), 24 * 75
    signals = autoregressions(count, len(PAIRS), 0.8, (seed, 3))
    rates = funding * autoregressions(count, len(PAIRS), 0.99, (seed, 4))
    returns = 0.3 * law.noise * signals + law.draw_noise(count, seed).returns
    frames = law.frames(START, returns, signals, rates)
    scale = [100 / frame.set_index("date").loc[FIRST, "open"] for frame in frames]
    return [f.assign(**(f[PRICES] * s).round(4)) for f, s in zip(frames, scale, strict=True)]


class Bot:
    """A user with a promoted model, who can replay it under other conditions."""

    def __init__(self, folder, kind):
        self.user = user = UserDir(folder, PAIRS, "1h")
        # freqtrade's backtester charges a lone pair's funding twice on a candle with a fill.
        self.frames = candles(seed=0, funding=2e-4 * (kind == "portfolio"))
        for pair, frame in zip(PAIRS, self.frames, strict=True):
            user.store(pair, frame)
        user.write("strategies/Planted.py", STRATEGY)
        user.config["freqai"]["data_split_parameters"] = {}
        user.config["freqai"]["rl_config"] = {"model_type": "Planner", **KINDS[kind]}
        periods = {
            "train_period_days": 60,
            "backtest_period_days": 1,
            "activate_tensorboard": False,
        }
        user.configure(fee=0.0002, dry_run_wallet=100_000, freqai=periods, strategy="Planted")
        user.configure(**self.orders("market", "other"))
        with loopback_exchange(PAIRS) as exchange:
            arguments = user.arguments("backtesting", exchange, "Planted", "Reinforge")
            self.run(freqtrade, *arguments, "--timerange", timerange(FIRST, FIRST + 4 * HOUR))
        self.run(reinforge_main, *user.reinforge("promote", "live"))
        user.configure(freqai={"identifier": "live", "rl_config": {"freeze_model": True}})

    @staticmethod
    def orders(kind, side):
        types = {"entry": kind, "exit": kind, "stoploss": "market", "stoploss_on_exchange": False}
        pricing = {"price_side": side}
        return {"order_types": types, "entry_pricing": pricing, "exit_pricing": pricing}

    def run(self, function, *arguments):
        return forked(function, arguments, self.user.path / "last.log")

    def replay(self, faults=(), limits=FINE, hours=((1, HOURS),), **config):
        """Replay afresh, started anew for each of `hours`. Return what `reconcile` prints."""
        user, usual = self.user, deepcopy(self.user.config)
        shutil.rmtree(keep := user.path / "replay", ignore_errors=True)
        user.write(
            "faults.json", json.dumps({"faults": faults, "markets": dict.fromkeys(PAIRS, limits)})
        )
        user.configure(**config)
        for first, last in hours:
            period = timerange(FIRST + first * HOUR, FIRST + (last + 0.1) * HOUR)
            places = (
                "--datadir",
                user.datadir,
                "--keep",
                keep,
                "--faults",
                user.path / "faults.json",
            )
            self.run(
                reinforge_main,
                *user.reinforge("replay", "--timerange", period, "--loops", 2, *places),
            )
        try:
            return self.reconcile()
        finally:
            user.config = usual

    def reconcile(self):
        places = "--datadir", self.user.datadir, "--replay", self.user.path / "replay"
        return self.run(reinforge_main, *self.user.reinforge("reconcile", *places))

    def revised(self):
        """The last replay, against stored candles of which one has since been revised."""
        frame = self.frames[0].copy()
        is_revised = frame["date"] == FIRST + 20 * HOUR
        frame.loc[is_revised, "volume"] = 1e10 / frame["volume"]
        self.user.store(PAIRS[0], frame)
        try:
            return self.reconcile()
        finally:
            self.user.store(PAIRS[0], self.frames[0])


def timerange(first, last):
    return f"{first:%Y%m%dT%H%M}-{last:%Y%m%dT%H%M}"


def causes_in(printed):
    """Return the money of each cause that the command lists."""
    rows = re.findall(r"^  ([a-z ]+?) +([+-][\d,.]+) USDT", printed, re.MULTILINE)
    return {cause: float(money.replace(",", "")) for cause, money in rows}


def planted_causes(bot):
    """Yield each case's name, the cause that it plants, and what the command prints."""
    refusals = {"start": f"{FIRST + 20 * HOUR}", "end": f"{FIRST + 21 * HOUR}"}
    by_hand = f"{FIRST + 20.5 * HOUR:%F %R}"
    yield "none", None, bot.replay()
    yield "a revised candle", "candles or features that differed", bot.revised()
    yield "a spread", "fill prices", bot.replay(limits=FINE | {"price_step": SPREAD})
    yield "an outage", "time offline", bot.replay(hours=((1, 15), (23, HOURS)))
    unfilled = "refused or unfilled orders"
    yield "rejected orders", unfilled, bot.replay([{"kind": "reject", **refusals}])
    yield "a forced exit", "your own orders", bot.replay(by_hand=by_hand)
    limits = FINE | {"price_step": 1e-4}
    yield "resting limit orders", unfilled, bot.replay(limits=limits, **bot.orders("limit", "same"))


def show_causes(folder, kind):
    for name, cause, printed in planted_causes(Bot(folder, kind)):
        found = causes_in(printed)
        total, others = sum(found.values()), {k: v for k, v in found.items() if k != cause}
        share = f"{found.get(cause, 0) / total:.1%}" if cause and total else "-"
        print(f"| {kind} | {name} | {total:+.2f} | {share} | {others or ''} |", flush=True)
        (folder / f"{name}.txt").write_text(printed)
        shutil.copy(folder / "replay/models/live/reconciliation.html", folder / f"{name}.html")


def slippage_of_random_orders(folder, seed, count=40):
    """Send market orders to the stand-in at each open, with no bot. A purchase pays the spread."""
    frames, rng = dict(zip(PAIRS, candles(seed, 0.0), strict=True)), np.random.default_rng(seed)
    dates, sent = pd.date_range(FIRST, periods=count, freq="h"), []

    def source(pair, timeframe, kind):
        is_funding = kind == CandleType.FUNDING_RATE
        return frames[pair][["date", *(["funding_rate"] if is_funding else [*PRICES, "volume"])]]

    folder.mkdir(parents=True)
    script = Script(markets=dict.fromkeys(PAIRS, FINE | {"price_step": SPREAD}))
    with time_machine.travel(FIRST.timestamp(), tick=False) as clock:
        funds = {"USDT": 1e9}, (0.0, 0.0)
        exchange = Binance(Feed(source, PAIRS, "1h"), PAIRS, script, folder, *funds, print)
        for date, pair in product(dates, PAIRS):
            clock.move_to(moment := date.timestamp() + 1)
            amount = rng.choice([-1, 1]) * round(rng.uniform(1, 30), 2)
            order = {"side": "BUY" if amount > 0 else "SELL", "type": "MARKET"}
            order |= {"symbol": symbol_of(pair), "quantity": str(abs(amount))}
            reply = exchange.serve("POST", "order", order)
            price, number = float(reply["avgPrice"]), str(reply["orderId"])
            sent.append(SentOrder(moment, pair, amount, price, False, False, number))

    orders = pd.DataFrame(sent).assign(date=lambda table: dates_of(table["time"].to_numpy()))
    fills = orders.assign(order_date=orders["date"], fee=0.0, is_stop=False)
    run = Run("bot", RunInfo.starting(), frames, pd.DataFrame(), [], fills)
    grid = Grid(run, dates.as_unit("ms"), PAIRS, 3600)
    return Slippage.of(grid, orders), np.mean(SPREAD / 2 / grid("open"))


def show_slippage(folder, n_seeds=20):
    found = [slippage_of_random_orders(folder / str(seed), seed) for seed in range(n_seeds)]
    covered = sum(each.low <= planted <= each.high for each, planted in found)
    width = 1e4 * np.mean([each.high - each.low for each, _ in found])
    print(
        f"| half the spread, about 5 basis points, lies in the interval in {covered} of {n_seeds} "
        f"seeds; its mean width is {width:.1f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*KINDS, "slippage"])
    parser.add_argument("--keep", type=Path, help="a new folder, for each case's text and page")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            folder = Path(given.keep or scratch, part)
            show_slippage(folder) if part == "slippage" else show_causes(folder, part)


if __name__ == "__main__":
    main()
