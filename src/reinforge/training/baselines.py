"""The rewards of a few baseline policies, which show what a reward would teach."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.envs.spec import EnvSpec
from reinforge.envs.user_env import UserEnv
from reinforge.errors import SettingsError
from reinforge.learners.job import Job
from reinforge.sim.actions import (
    FLAT,
    LONG,
    NEUTRAL,
    SHORT,
    entry_to,
    exit_from,
)
from reinforge.sim.market import Market
from reinforge.sim.simulator import ONE_PASS

STAYING_FLAT, CHURNING, LOSING = "staying flat", "churning", "losing"


class BaselineResult(NamedTuple):
    components: pd.DataFrame  # a row for each step
    gain: float  # in stakes
    n_trades: int

    @property
    def total(self) -> float:
        return float(self.components.to_numpy().sum())


def run_baselines(job: Job) -> dict[str, BaselineResult]:
    """Play each baseline on the first pair's training rows, in episodes as long as training's."""
    if job.settings.rl.executes:
        raise SettingsError(
            'The baselines trade, and the action_space "execution" only works orders. Backtest '
            "it: `reinforge report` compares it with TWAP, VWAP and filling at once."
        )
    market, results = job.train[0], {}
    for name, sides in _baselines(market).items():
        episodes = [_run_episode(spec, sides) for spec in _episodes(job)]
        components, gains, trades = zip(*episodes, strict=True)
        results[name] = BaselineResult(pd.concat(components), sum(gains), sum(trades))
    return results


def _baselines(market: Market) -> dict[str, np.ndarray]:
    """Return the side that each baseline wants after every row."""
    rows = np.arange(len(market.candles))
    moves = np.r_[np.diff(np.log(market.candles["open"]))[1:], 0.0, 0.0]
    sides = (FLAT, LONG, SHORT) if market.rules.can_short else (FLAT, LONG)
    return {
        STAYING_FLAT: 0 * rows,
        "holding": 0 * rows + LONG,
        CHURNING: rows % 2,
        LOSING: _best_sides(-moves, sides, market.rules.fee),
        "perfect hindsight": _best_sides(moves, sides, market.rules.fee),
    }


def _best_sides(moves: np.ndarray, sides: tuple[int, ...], fee: float) -> np.ndarray:
    """Return the sides that earn most, by dynamic programming. A reversal passes through flat."""
    levels = np.array(sides)
    change = np.abs(levels[:, None] - levels)
    costs = np.where(change > 1, np.inf, change * fee)
    ahead, choices = np.zeros(len(sides)), []
    for move in moves[::-1]:
        values = levels * move + ahead - costs
        ahead = values.max(axis=1)
        choices.append(values.argmax(axis=1))
    state, path = 0, []
    for choice in reversed(choices):
        state = choice[state]
        path.append(sides[state])
    return np.array(path)


def _episodes(job: Job) -> Iterator[EnvSpec]:
    market, rl = job.train[0], job.settings.rl
    length = (
        rl.episode_candles if rl.randomize_starting_position and not job.user_env else market.n_rows
    )
    for first in range(market.first_row, market.last_row, length):
        part = market.between(first, min(first + length, market.last_row) + 1)
        yield replace(job.train_spec(), markets=(part,), plan=ONE_PASS)


def _run_episode(spec: EnvSpec, sides: np.ndarray) -> BaselineResult:
    market, simulator, taken = spec.markets[0], spec.simulator(1), []
    wanted = sides[market.first_row : market.last_row]
    for side in wanted:
        held = int(simulator.batch.accounts["side"][0])
        action = NEUTRAL if side == held else exit_from(held) if held else entry_to(side)
        taken.append(
            simulator.step(np.array([simulator.signal(side if market.rules.sized else action)]))[0]
        )
    steps = np.array(taken)
    if spec.user_env:
        env = UserEnv(spec.user_env, market, spec.settings, one_pass=True, layout=spec.layout)
        with closing(env):
            rewards = [env.lead_to(side)[1] for side in wanted]
        components = pd.DataFrame({"MyRLEnv": rewards})
    else:
        reward = spec.reward(1)
        reward(steps)
        components = pd.DataFrame(reward.parts[:, 0], columns=reward.components)
    return BaselineResult(
        components, steps["wallet_gain"].sum(), int(np.count_nonzero(steps["entered"]))
    )
