"""The agents of a whole book beside the Planner, on generated markets.

python -m benchmarks.portfolio_agents RESULTS.jsonl [--models DirectRL PPO ...] [--markets ...]
    [--seeds ...] [--law pairs=8 ...] [--rl train_cycles=8 ...]

Each agent trains once, and then trades the rest on the API's account, while the forecast under it
keeps learning. The Planner is the one that the agent was built on. Each result is added to the
file, and one that is there already is not run again.
"""

import argparse
import itertools
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import reinforge
from benchmarks.agent_markets import FAILING, WALLET
from benchmarks.portfolio import PORTFOLIO, assignments, score
from benchmarks.portfolio_markets import MARKETS
from reinforge.api.arguments import Experiment
from reinforge.api.training import latest_request
from reinforge.envs.book import Book
from reinforge.learners.book_plan import with_plan
from reinforge.models.training_data import prepare
from reinforge.policy.agent import Agent
from reinforge.portfolio.rebalancing import Rebalancer
from reinforge.training.fit import fit

EVERY_MARKET = MARKETS | FAILING


class Comparison:
    """One draw of a market, with the Planner fitted once for all agents."""

    def __init__(self, book):
        self.book, market = book, book.market
        sizes = {"wallet": WALLET, "stake_amount": WALLET / market.pairs}
        self.data = reinforge.Dataset.from_frames(book.frames, market.fee, can_short=True, **sizes)
        whole = self.experiment("DirectRL", {})
        past = [pair.take(slice(0, book.first)) for pair in whole.pairs]
        given = whole.settings, whole.user_code
        training = prepare(latest_request(whole, "pooled", past), *given)
        self.job = with_plan(training.job(*given))
        agent = Agent("Planner", self.job.layout, self.job.plan.planner)
        self.panel = training.model(agent).panel(whole.pairs)
        self.planner = self.job.plan.planner.partial_fit(self.panel)
        self.planned = self.trade(self.planner)

    def experiment(self, model_type, rl):
        impact = getattr(self.book.market, "impact", 0.0)
        rl = {"model_type": model_type, "portfolio": PORTFOLIO, "impact": impact, **rl}
        return Experiment.of(self.data, {"rl_config": rl}, None, None)

    def measure(self, model_type, rl):
        if model_type == "Planner":
            return self.planned
        started = time.process_time()
        job = replace(self.job, settings=self.experiment(model_type, rl).settings)
        policy = fit(job).agent.policy
        facts = {"seconds": time.process_time() - started}
        if not policy.weights.get("trading/trust", bool(policy.weights)):
            return self.planned | facts  # it is the Planner
        updated = {"forecast": self.planner.forecast, "allocator": self.planner.allocator}
        return self.trade(replace(policy, **updated)) | facts

    def trade(self, policy):
        """Impact is priced at the starting wallet, as the score's is."""
        panel, step = self.panel, policy.start(self.panel)
        rebalancer = Rebalancer(
            lambda moment: step(moment._replace(equity=WALLET)), panel, self.job.settings.rl, 0.0
        )
        account, weights = Book(panel.rules, WALLET), []
        for row in range(self.book.first, panel.n_rows - 1):
            orders = rebalancer.step(row, account.holdings(slots=len(panel.pairs)))
            account.trade(orders.amounts, panel.candles[row], panel.candles[row + 1])
            weights.append(orders.weights)
        return score(self.book, np.array([*weights, weights[-1]]), PORTFOLIO["target_volatility"])


def describe(runs, planned):
    """`planned` are the Planner's runs on the same seeds."""
    cells = {"seeds": len(runs), "training seconds": f"{runs['seconds'].mean():.0f}"}
    if "share" in runs and runs["share"].notna().all():
        own, plan = runs["share"], planned["share"]
        cells["Planner"] = f"{plan.mean():.0%} ({plan.min():.0%} to {plan.max():.0%})"
        cells["agent"] = f"{own.mean():.0%} ({own.min():.0%} to {own.max():.0%})"
        cells["of the Planner's"] = f"{own.mean() / plan.mean():.0%}"
        cells["gap closed"] = f"{(own - plan).mean() / (1 - plan.mean()):.0%}"
        cells["volatility/target"] = f"{runs['volatility'].mean():.2f}"
    cells["as the Planner"] = int((runs["fees"] == planned["fees"]).sum())
    return cells | {"fees a year": f"{runs['fees'].mean():.2%} ({planned['fees'].mean():.2%})"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", nargs="+", default=["DirectRL"])
    parser.add_argument("--markets", nargs="+", choices=EVERY_MARKET, default=list(EVERY_MARKET))
    parser.add_argument("--seeds", nargs="*", type=int, default=range(800, 805))
    parser.add_argument("--law", nargs="+", default=[], help="fields of the market")
    parser.add_argument("--rl", nargs="+", default=[], help="keys of the agents' rl_config")
    options = parser.parse_args()
    law, rl = assignments(options.law), assignments(options.rl)
    options.results.touch()

    def variant(model):
        return {"law": law, "rl": {} if model == "Planner" else rl}

    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    rows = [row for row in rows if row["variant"] == variant(row["model"])]
    done = {(row["seed"], row["market"], row["model"]) for row in rows}
    for seed, name in itertools.product(options.seeds, options.markets):
        comparison = None
        for model in ("Planner", *options.models):
            if (seed, name, model) not in done:
                market = replace(EVERY_MARKET[name], **law)
                comparison = comparison or Comparison(market.generate(seed))
                result = comparison.measure(model, rl)
                rows.append({"market": name, "seed": seed, "model": model, **result})
                with options.results.open("a") as file:
                    print(json.dumps(rows[-1] | {"variant": variant(model)}), file=file)
                print(rows[-1], flush=True)

    table = pd.DataFrame(rows).set_index(["market", "seed"])
    planned = table[table["model"] == "Planner"]
    cells = {
        key: describe(runs, planned.loc[runs.index])
        for key, runs in table[table["model"] != "Planner"].groupby(["model", "market"], sort=False)
    }
    print(pd.DataFrame(cells).T.fillna("").to_string())


if __name__ == "__main__":
    main()
