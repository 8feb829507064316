"""How often a forecast is found on markets that are a fair game, where every one is false.

python -m benchmarks.fair [--markets 200] [--laws ...] [--features ...]
"""

import argparse
import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import reinforge
from reinforge.api.arguments import Experiment
from reinforge.api.training import latest_request
from reinforge.data.scaling import scale_rows
from reinforge.models.training_data import prepare

FREQAI = {"rl_config": {"model_type": "Planner", "pool_pairs": True, "forecast": {"folds": 2}}}
FEATURES = ("useless", "volatility", "prices")


@dataclass(frozen=True)
class FairMarket:
    """Each candle's simple return has a mean of exactly 0, whatever came before it."""

    noise: float
    freq: str
    count: int
    pairs: int = 1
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
            "date": pd.date_range("2015-01-01", periods=self.count, freq=self.freq, tz="UTC"),
            "open": opens,
            "high": np.maximum(opens, closes),
            "low": np.minimum(opens, closes),
            "close": closes,
        }
        return pd.DataFrame(candles | columns)


LAWS = {
    "5% a day": FairMarket(0.05, "D", 1500, pairs=4),
    "1.5% an hour": FairMarket(0.015, "h", 8760),
    "squeezes": FairMarket(0.015, "h", 4000, pairs=4, squeezes=0.004),
}


def mean_side(market, features, seed):
    """Return the mean sign of the forecast on later candles, or None if none was found.

    A forecast counts even if no fold confirms it, though the model then stays flat.
    """
    frames = replace(market, count=2 * market.count).frames(features, seed)
    earlier = {pair: frame[: market.count] for pair, frame in frames.items()}
    data = reinforge.Dataset.from_frames(earlier, 0.0005, can_short=True)
    experiment = Experiment.of(data, FREQAI, None, None)
    given = experiment.settings, experiment.user_code
    prepared = prepare(latest_request(experiment, "pooled", experiment.pairs), *given)
    forecaster = prepared.job(*given).forecast.model.forecaster
    if not forecaster.predicts:
        return None
    later = np.vstack([frame[prepared.features][market.count :] for frame in frames.values()])
    shown = scale_rows(prepared.scaler, later, np.ones(len(later), bool))
    return np.sign(forecaster.predict(shown)[:, 0]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--laws", nargs="+", choices=LAWS, default=list(LAWS))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.markets)
    print("| market | features | a forecast found | mostly short; long |\n|---|---|---|---|")
    for law, features in itertools.product(options.laws, options.features):
        found = [mean_side(LAWS[law], features, seed) for seed in seeds]
        means = np.array([mean for mean in found if mean is not None])
        sides = f"{(means < 0).sum()}; {(means > 0).sum()}"
        print(f"| {law} | {features} | {len(means) / len(seeds):.1%} | {sides} |", flush=True)


if __name__ == "__main__":
    main()
