"""The portfolio's Planner on generated markets, in walk forwards of the API.

python -m benchmarks.portfolio RESULTS.jsonl [--markets ...] [--seeds ...] [--law pairs=8 ...]
    [--portfolio max_net=0 ...] [--window-days 360] [--frozen]

Each walk's result is added to the file, and one that is there already is not run again.
"""

import argparse
import itertools
import json
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pandas as pd

import reinforge
from benchmarks.portfolio_markets import MARKETS
from reinforge.forecast import OnlineForecast
from reinforge.policy.portfolio import PortfolioPlanner

GRACE_DAYS = 120  # after an edge ends, before its fees count
# The limits seldom bind, and none does for the optimum.
PORTFOLIO = {"target_volatility": 0.15, "max_gross": 2, "max_net": 2, "max_weight": 1}


def walk(book, portfolio=PORTFOLIO, window_days=90, **rl):
    market = book.market
    data = reinforge.Dataset.from_frames(book.frames, market.fee, can_short=True)
    config = {
        "train_period_days": market.train_days,
        "backtest_period_days": window_days,
        "activate_tensorboard": False,
        "rl_config": {"model_type": "Planner", "portfolio": portfolio, "progress_bar": False, **rl},
    }
    return reinforge.walk_forward(data, config)


def score(book, weights, target):
    market, fees = book.market, book.fees(weights)
    result = {"volatility": book.volatility(weights) / target}
    if market.edge == "ends":
        end, late = (market.candles_in(market.change_day + days) for days in (0, GRACE_DAYS))
        result |= {"fees_before": fees[:end].mean(), "fees_after": fees[late:].mean()}
    elif book.net_drift.any():
        result |= {"share": book.share_of_optimum(weights), "best": book.best_sharpe}
    return result | {"fees": fees.mean() * market.candles_in(365)}


@contextmanager
def frozen_forecast():
    """Each window keeps the forecast that its own training ended with. Risk is still followed."""
    partial_fit = OnlineForecast.partial_fit
    with (
        mock.patch("reinforge.walkforward.walk.is_renewable", return_value=False),
        mock.patch.object(PortfolioPlanner, "continued_from", lambda self, earlier: self),
        mock.patch.object(
            OnlineForecast,
            "partial_fit",
            lambda self, panel: self if len(self.tracker.pairs) else partial_fit(self, panel),
        ),
    ):
        yield


def measure(name, seed, law, changes, window_days, frozen):
    book, portfolio = replace(MARKETS[name], **law).generate(seed), PORTFOLIO | changes
    with frozen_forecast() if frozen else nullcontext():
        run = walk(book, portfolio, window_days)
    orders = len(run.fills) / book.market.pairs / book.market.trade_days
    weights = book.decided(run.weights)
    return score(book, weights, portfolio["target_volatility"]) | {"orders": orders}


def describe(runs):
    runs, cells = runs.dropna(axis=1), {"seeds": len(runs)}
    if "share" in runs:
        shares, sizes = runs["share"], runs["volatility"]
        cells["best Sharpe"] = f"{runs['best'].mean():.1f}"
        cells["share"] = f"{shares.mean():.0%} ({shares.min():.0%} to {shares.max():.0%})"
        cells["volatility/target"] = f"{sizes.mean():.2f} ({sizes.min():.2f} to {sizes.max():.2f})"
    if "fees_before" in runs:
        cells["fees after/before"] = f"{runs['fees_after'].sum() / runs['fees_before'].sum():.0%}"
    cells["fees a year"] = f"{runs['fees'].mean():.2%} (at most {runs['fees'].max():.2%})"
    return cells | {"orders a pair and day": f"{runs['orders'].mean():.2f}"}


def assignments(texts):
    return {key: json.loads(value) for key, value in (text.split("=") for text in texts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=list(MARKETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(700, 705))
    parser.add_argument("--law", nargs="+", default=[], help="fields of PortfolioMarket")
    parser.add_argument("--portfolio", nargs="+", default=[], help="keys of rl_config.portfolio")
    parser.add_argument("--window-days", type=int, default=90)
    parser.add_argument("--frozen", action="store_true", help="without the forecast's updates")
    options = parser.parse_args()
    variant = {"law": assignments(options.law), "changes": assignments(options.portfolio)}
    variant |= {"window_days": options.window_days, "frozen": options.frozen}
    options.results.touch()
    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    rows = [row for row in rows if row["variant"] == variant]
    done = {(row["seed"], row["market"]) for row in rows}
    for seed, name in itertools.product(options.seeds, options.markets):
        if (seed, name) not in done:
            result = measure(name, seed, **variant)
            rows.append({"market": name, "seed": seed, "variant": variant, **result})
            with options.results.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
            print(rows[-1], flush=True)
    cells = {
        name: describe(runs) for name, runs in pd.DataFrame(rows).groupby("market", sort=False)
    }
    print(pd.DataFrame(cells).T.fillna("").to_string())


if __name__ == "__main__":
    main()
