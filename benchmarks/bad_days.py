"""A pooled, sized futures bot under seeded faults of its exchange, and killed twice in each run.

python -m benchmarks.bad_days [--seeds 20] [--first 1] [--jobs 1] [--days 30] [--keep DIR]
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import freqtrade.worker  # noqa: F401  (each replay is a fork, and finds it imported)
import numpy as np
import pandas as pd
from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_seconds

import reinforge.cli.replay
import reinforge.freqai.model  # noqa: F401
from benchmarks.user_dir import UserDir
from reinforge.cli.main import main as reinforge_main
from reinforge.data.generated import PlantedMarket
from reinforge.offline.binance.audit import audit
from reinforge.offline.binance.ledger import read_ledger

# Each coin's first price, and its decimals.
COINS = {
    **{"BTC": (60_000, 1), "ETH": (3000, 2), "BNB": (500, 2), "SOL": (150, 3), "LTC": (80, 2)},
    **{"AVAX": (35, 3), "LINK": (15, 3), "XRP": (0.6, 4), "ADA": (0.5, 4), "DOGE": (0.15, 5)},
}
PAIRS = [f"{coin}/USDT:USDT" for coin in COINS]
START, TRAINING_DAYS, RETRAINING_DAY, KILLS = pd.Timestamp("2024-03-01", tz="UTC"), 180, 25, 2
_SECONDS_BEFORE_A_RESTART = 120
MARKET = PlantedMarket(persistence=0.9, strength=0.008, noise=0.025)

STRATEGY = """
import json

import numpy as np
from reinforge import ReinforgeStrategyBase


class Watched(ReinforgeStrategyBase):
    stoploss = -0.1
    startup_candle_count = 20

    def feature_engineering_expand_basic(self, dataframe, **kwargs):
        dataframe["%-volume"] = np.log1p(dataframe["volume"])
        dataframe["%-change"] = dataframe["close"].pct_change()
        return dataframe

    def populate_indicators(self, dataframe, metadata):
        dataframe = super().populate_indicators(dataframe, metadata)
        if self.dp.runmode.value == "live":
            last = dataframe.iloc[-1]
            row = [metadata["pair"], last["date"].timestamp()]
            row += [float(last[name]) for name in ("do_predict", "&-action", "rl_model_age_hours")]
            with (self.config["user_data_dir"] / "decisions.jsonl").open("a") as file:
                file.write(json.dumps(row) + "\\n")
        return dataframe
"""


def make_user(folder, timeframe, days):
    """Return a user whose identifier holds the model of a backtest."""
    user, candle = (
        UserDir(folder, PAIRS, timeframe),
        pd.Timedelta(seconds=timeframe_to_seconds(timeframe)),
    )
    first = START - pd.Timedelta(days=TRAINING_DAYS) - 60 * candle
    count = (START + pd.Timedelta(days=days + 1) - first) // candle
    for seed, (pair, (price, decimals)) in enumerate(zip(PAIRS, COINS.values(), strict=True)):
        candles = MARKET.candles(first, count, seed, candle // pd.Timedelta("1min"), decimals=8)
        prices, at_start = ["open", "high", "low", "close"], candles["date"].searchsorted(START)
        candles[prices] = (candles[prices] * price / candles["open"][at_start]).round(decimals)
        user.store(pair, candles)
        dates = pd.date_range(first.ceil("8h"), candles["date"].iloc[-1], freq="8h")
        rates = np.random.default_rng(seed).normal(1e-4, 1e-4, len(dates))
        funding = pd.DataFrame({"date": dates, "funding_rate": rates})
        get_datahandler(user.datadir).ohlcv_store(pair, "1h", funding, CandleType.FUNDING_RATE)
    user.write("strategies/Watched.py", STRATEGY)
    user.config["freqai"]["rl_config"] = {
        "model_type": "Planner",
        "action_space": "target",
        "pool_pairs": True,
        "leverage": 2,
        "dead_band": 0.25,
    }
    user.config["freqai"]["data_split_parameters"] = {}
    features = {"include_corr_pairlist": PAIRS[:1], "indicator_periods_candles": [1]}
    user.configure(
        dry_run_wallet=10_000,
        stake_amount=500,
        order_types={"stoploss_on_exchange": True},
        freqai={
            "train_period_days": TRAINING_DAYS,
            "backtest_period_days": 30,
            "live_retrain_hours": 24 * RETRAINING_DAY,
            "expiration_hours": 0,
            "feature_parameters": features,
        },
    )
    user.backtest(timerange(2), strategy="Watched").succeeded()
    assert run(user.reinforge("promote", "live"), folder / "promote.log") == 0
    user.configure(freqai={"identifier": "live"}).reinforge("replay")  # which saves the config
    return user


def timerange(days):
    return f"{START:%Y%m%d}-{START + pd.Timedelta(days=days):%Y%m%d}"


def run(arguments, log, should_kill=lambda: False):
    """Run the command in a fork, and return its status."""

    def command():
        with log.open("a") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        sys.exit(reinforge_main([*map(str, arguments)]))

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    try:
        while process.is_alive() and not should_kill():
            process.join(0.02)
    finally:
        process.kill()
        process.join()
    return process.exitcode


def replay(user, folder, days, seed=None):
    """Run it to its end, starting it again as a supervisor would. Count its own exits."""
    # The edge alarm changes no action, and its downloads would be a third of the work.
    alarm = "warn" if seed is not None and seed % 5 == 1 else "off"
    own = folder.with_suffix(".json")
    own.write_text(json.dumps({"freqai": {"rl_config": {"edge_alarm": alarm}}}))
    arguments = [
        *("replay", "--config", user.path / "config.json", "--config", own, "--userdir", user.path),
        *("--strategy", "Watched", "--timerange", timerange(days), "--loops", 1),
        *("--datadir", user.datadir, "--keep", folder),
        *(() if seed is None else ("--fault-seed", seed)),
    ]
    rng, clock, counts = random.Random(seed), folder / "clock", Counter()
    moments = [START.timestamp() + 86400 * rng.uniform(0.5, days - 1) for _ in range(KILLS)]
    kills = [] if seed is None else sorted(moments)

    def should_kill():
        if not (kills and clock.exists() and float(clock.read_text()) > kills[0]):
            return False
        time.sleep(rng.uniform(0, 1))  # to land anywhere in a loop
        counts["kills"] += 1
        return kills.pop(0)

    log = folder.with_suffix(".log")
    while status := run(arguments, log, should_kill):
        if status != -9:
            # freqtrade does not start without the markets, and no model is loaded before them.
            is_start = "Could not load markets, therefore cannot start" in log.read_text()[-300:]
            counts["failed starts" if is_start else "exits"] += 1
            clock.write_text(repr(float(clock.read_text()) + _SECONDS_BEFORE_A_RESTART))
        assert counts.total() < 20, f"The bot does not get through. See {log}"
    return counts


def decisions(folder, candle_seconds):
    """By pair and candle: the action, the model's window, and the position at the exchange."""
    rows = map(json.loads, (folder / "decisions.jsonl").read_text().splitlines())
    # Reinforge also probes the strategy with made-up values, whose age is no whole candle.
    acted = {
        (pair, date): (action, age)
        for pair, date, status, action, age in rows
        if status == 1 and age > 0 and 3600 * age % candle_seconds == 0
    }
    fills = [event for event in read_ledger(folder) if event["event"] == "fill"]
    result = {}
    for (pair, date), (action, age) in acted.items():
        close, position, held = date + candle_seconds, [], 0.0
        for fill in (each for each in fills if each["pair"] == pair):
            if fill["time"] < 1000 * close:
                held = round(held + fill["side"] * fill["amount"], 8)
                step = fill["time"] // (1000 * candle_seconds), held, fill["price"]
                position = [*position, step] if held else []
        result[pair, date] = action, round(close / 3600 - age), position
    return result


def count(folder, reference, candle_seconds):
    events, own = list(read_ledger(folder)), decisions(folder, candle_seconds)
    seen, script = audit(events), json.loads((folder / "faults.json").read_text())["faults"]
    # A pair that was listed late has less history, and a later model was trained on other rows.
    listed_late = {fault["pair"] for fault in script if fault["kind"] == "listing"}
    afflicted = {fault["pair"] for fault in script if "end" not in fault and "pair" in fault}
    first_model = min(window for _, window, _ in reference.values())
    comparable = [
        key
        for key, (_, window, position) in own.items()
        if key in reference and key[0] not in listed_late
        if (window, position) == reference[key][1:] and window == first_model
    ]
    differing = [key for key in comparable if abs(own[key][0] - reference[key][0]) > 1e-6]
    # No bot can place a stop while its requests fail.
    loops = [event["time"] for event in events if event["event"] == "loop"]
    failing = ("rate_limit", "server_error", "timeout")
    outages = [e["time"] for e in events if e["event"] == "fault" and e["kind"] in failing]
    down = {loops[min(np.searchsorted(loops, moment), len(loops) - 1)] for moment in outages}
    bare = {moment for moment, _ in seen.unprotected}
    details = {
        "unprotected": [(moment, pair, moment in down) for moment, pair in seen.unprotected],
        "repeated_refusals": seen.repeated_refusals,
        "differing": [(*key, own[key][0], reference[key][0]) for key in differing],
        "undecided": [key for key in reference if key not in own and key[0] not in afflicted],
    }
    (folder / "findings.json").write_text(json.dumps(details, indent=1))
    return {
        "loops": seen.loops,
        "orders": seen.orders,
        "faults": len(script),
        "requests that met a fault": seen.faults.total(),
        "refusals": len(seen.refusals),
        "refusals that were injected": sum(event["injected"] for event in seen.refusals),
        "refused twice": len(seen.repeated_refusals),
        "of those, injected": sum(event["injected"] for event in seen.repeated_refusals),
        "loops without a stop, exchange up": len(bare - down),
        "loops without a stop, exchange failing": len(bare & down),
        "decisions": len(own),
        "decisions compared": len(comparable),
        "actions that differ": len(differing),
        "candles left undecided": len(details["undecided"]),
    }


def one_seed(user, root, days, reference, candle_seconds, seed):
    folder = root / f"seed-{seed}"
    counts = {"exits": 0, "failed starts": 0, **replay(user, folder, days, seed)}
    counts |= count(folder, reference, candle_seconds)
    print(f"seed {seed}: {json.dumps(counts)}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--timeframe", default="1d")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs and their findings")
    options = parser.parse_args()
    seconds, total = timeframe_to_seconds(options.timeframe), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        user = make_user(root / "user", options.timeframe, options.days)
        assert not replay(user, root / "calm", options.days)["exits"]
        reference, calm = decisions(root / "calm", seconds), audit(read_ledger(root / "calm"))
        print(
            f"Without faults: {len(reference)} decisions, {calm.orders} orders, "
            f"{len(calm.refusals)} refused, {len(calm.unprotected)} loops without a stop",
            flush=True,
        )
        work = partial(one_seed, user, root, options.days, reference, seconds)
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
            for counts in pool.map(work, range(options.first, options.first + options.seeds)):
                total.update(counts)
    print(f"| in {options.seeds} runs | count |\n|---|---|")
    for name, number in total.items():
        print(f"| {name} | {number:,} |")
    print(f"| CPU minutes | {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / 60:.0f} |")


if __name__ == "__main__":
    main()
