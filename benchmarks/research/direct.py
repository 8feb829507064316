"""DirectRL against SB3's own PPO on `make_vec_env`: CPU time to 70% of the Planner's share.

DirectRL starts as the Planner, so it has that share from its first step. Its time is nonetheless
that of its whole training. Both times include fitting the Planner, whose forecast PPO is shown and
paid. PPO is scored out of sample, off the clock, and is given up at the last of CHECKS.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from stable_baselines3 import PPO

import reinforge
from benchmarks.agent_markets import WALLET
from benchmarks.portfolio import PORTFOLIO
from benchmarks.portfolio_agents import Comparison
from benchmarks.portfolio_markets import MARKETS
from reinforge.parallel.threads import threads
from reinforge.policy.book_networks import BookActor

SEED, WANTED = 900, 0.7
CHECKS = 1, 3, 10, 21  # when PPO is scored, in DirectRL's times
# SB3's defaults but for larger batches, and for noise of a weight's size in place of 1.
N_ENVS = 8
ARGUMENTS = {"n_steps": 256, "batch_size": 256, "policy_kwargs": {"log_std_init": -3.0}}


class StockActor(BookActor):
    """Trades the weights that an SB3 model gives for the whole book's observation."""

    def actor(self):
        return lambda seen: self.design["model"].predict(seen, deterministic=True)[0]

    def moved(self, terms, held, actions):
        return actions[None] * terms.has_edge[0]


def rows(options) -> Iterator[tuple[str, str, str]]:
    book = replace(MARKETS["relative"], trade_days=90).generate(SEED)
    frames = {pair: frame.iloc[: book.first] for pair, frame in book.frames.items()}
    sizes = {"wallet": WALLET, "stake_amount": WALLET / book.market.pairs}
    past = reinforge.Dataset.from_frames(frames, book.market.fee, can_short=True, **sizes)
    rl = {"portfolio": PORTFOLIO, "progress_bar": False}
    with threads(1):
        comparison = Comparison(book)
        planned = comparison.planned["share"]
        direct = comparison.measure("DirectRL", {})["share"] / planned  # this also warms up

        started = time.process_time()
        reinforge.train(past, {"rl_config": rl | {"model_type": "DirectRL"}})
        ours = time.process_time() - started

        started = time.process_time()
        config = {"rl_config": rl | {"model_type": "PPO", "reward": "forecast"}}
        model = PPO("MlpPolicy", reinforge.make_vec_env(past, config, N_ENVS), seed=0, **ARGUMENTS)
        stock = StockActor.on(comparison.planner, {"": 0}, model=model, follows_forecast=True)
        best = -np.inf
        for ratio in CHECKS:
            while (theirs := time.process_time() - started) < ratio * ours:
                model.learn(1, reset_num_timesteps=False)  # one rollout
            best = max(best, comparison.trade(stock)["share"] / planned)
            started = time.process_time() - theirs
            if best >= WANTED:
                break

    bound = "" if best >= WANTED else "over "
    yield (
        "`DirectRL` against SB3's PPO on the portfolio environment, to 70% of the Planner's share",
        f"DirectRL, which starts as the Planner, has {direct:.0%} after its whole training of "
        f"{ours:.1f} s; PPO has at best {best:.0%} after {theirs:.0f} s and "
        f"{model.num_timesteps:,} steps; both times include the Planner's fit",
        f"{bound}{theirs / ours:.0f}x" if direct >= WANTED else "not reached",
    )
