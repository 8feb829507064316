"""How often an edge is claimed on markets that are a fair game, watched daily for two years.

python -m benchmarks.fair [--markets 200] [--laws ...] [--features ...] [--portfolio]

The markets take the laws and the kinds of feature in turn.
"""

import argparse
import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from reinforge.data.panel import Panel
from reinforge.forecast import OnlineForecast
from reinforge.sim.market import CANDLE, make_rules

FEATURES = ("useless", "volatility", "prices")


@dataclass(frozen=True)
class FairMarket:
    """Each candle's simple return has a mean of exactly 0, whatever came before it."""

    noise: float
    minutes: int
    pairs: int = 1
    count: int = 0
    squeezes: float = 0.0  # the chance of a rise of 12 deviations, which the other candles pay for

    def frames(self, features, seed):
        rng = np.random.default_rng(seed)
        common = rng.standard_normal(self.count)
        return {f"P{n}/USDT": self._frame(features, common, rng) for n in range(self.pairs)}

    def _frame(self, features, common, rng):
        def signal(persistence):
            shocks = rng.standard_normal(self.count)
            return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)

        columns = {f"%-noise_{n}": signal(each) for n, each in enumerate((0, 0.5, 0.9, 0.99))}
        shocks = np.sqrt(0.6) * common + np.sqrt(0.4) * rng.standard_normal(self.count)
        shocks += 12 * ((rng.random(self.count) < self.squeezes) - self.squeezes)
        if features == "volatility":
            columns["%-volatility"] = told = signal(0.98)
            shocks *= np.exp(0.4 * np.r_[0.0, told[:-1]] - 0.16)
        prices = 100 * np.cumprod(np.r_[1.0, 1 + (self.noise * shocks).clip(-0.95)])
        opens, closes = prices[:-1], pd.Series(prices[1:])
        if features == "prices":
            columns |= {"%-close": closes, "%-log_close": np.log(closes)}
            columns |= {f"%-mean_{n}": closes.ewm(span=n).mean() for n in (10, 50, 200)}
        candles = {
            "date": pd.date_range(
                "2015-01-01", periods=self.count, freq=f"{self.minutes}min", tz="UTC"
            ),
            "open": opens,
            "high": np.maximum(opens, closes),
            "low": np.minimum(opens, closes),
            "close": closes,
        }
        return pd.DataFrame(candles | columns)


LAWS = {
    "5% a day": FairMarket(0.05, 1440, pairs=4),
    "1.5% an hour": FairMarket(0.015, 60),
    "squeezes": FairMarket(0.015, 60, pairs=4, squeezes=0.004),
}


class Watched(NamedTuple):
    claimed: bool  # on any watched day
    days_claimed: float  # as a share of those
    size: float  # of the forecast, as a mean share of its whole


def watch(market, features, seed, split=False, days=730):
    """Look at the forecast on each of `days`, from its first on."""
    per_day = 1440 // market.minutes
    frames = replace(market, count=days * per_day).frames(features, seed)
    values = np.stack([frame.filter(like="%").to_numpy() for frame in frames.values()], axis=1)
    scaled = ((values - values.mean(axis=(0, 1))) / values.std(axis=(0, 1))).clip(-10, 10)
    candles = np.zeros(values.shape[:2], CANDLE)
    candles["open"] = np.column_stack([frame["open"] for frame in frames.values()])
    candles["volatility"], candles["usable"] = market.noise, True
    rules = (make_rules(fee=0.0005, candle_minutes=market.minutes, can_short=True),) * len(frames)
    names = tuple(next(iter(frames.values())).filter(like="%"))
    panel = Panel(tuple(frames), rules, 0, candles, candles["usable"], scaled.astype("f4"), names)

    steps = OnlineForecast.fit(panel, split=split).steps[-days:]
    claimed = [any(part.claimed for part in step.estimates) for step in steps]
    size = np.mean([max(part.size for part in step.estimates) for step in steps])
    return Watched(any(claimed), np.mean(claimed), size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--laws", nargs="+", choices=LAWS, default=list(LAWS))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--portfolio", action="store_true", help="forecast as a portfolio does")
    options = parser.parse_args()
    cells = list(itertools.product(options.laws, options.features))
    found = {cell: [] for cell in cells}
    for number, (law, features) in zip(range(options.markets), itertools.cycle(cells)):
        market = replace(LAWS[law], pairs=8) if options.portfolio else LAWS[law]
        seed = options.first_seed + number
        found[law, features].append(watch(market, features, seed, options.portfolio))
    found["all", "all"] = [each for own in found.values() for each in own]
    print("| market | features | ever claimed | days claimed | mean size |\n|---|---|---|---|---|")
    for (law, features), own in found.items():
        ever, days, size = np.mean(own, axis=0)
        count = f"{ever * len(own):.0f} of {len(own)}"
        print(f"| {law} | {features} | {count} | {days:.1%} | {size:.1%} |")


if __name__ == "__main__":
    main()
