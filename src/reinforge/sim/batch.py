"""Kernels that step many environments in one call."""

from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact, inlined
from reinforge.sim.account import BY_LIQUIDATION, go_flat
from reinforge.sim.actions import FLAT, N_ACTIONS, NEUTRAL, is_allowed
from reinforge.sim.episodes import EpisodeSpec, plan_episode
from reinforge.sim.execution import plan_order, show_order, work_order
from reinforge.sim.market import Rules
from reinforge.sim.observations import (
    ObservationSpec,
    push_state,
    write_observation,
    write_observations,
)
from reinforge.sim.segments import rules_of
from reinforge.sim.trading import (
    allowed_exposure,
    may_act,
    requested_exposure,
    strategy_exposure,
    trade_candle,
)


class Batch(NamedTuple):
    """A shared market, and the few numbers that each environment on it has to itself."""

    candles: np.ndarray
    features: np.ndarray
    segments: np.ndarray  # (pairs,) of SEGMENT
    rules: Rules  # what all pairs share
    layout: ObservationSpec
    plan: EpisodeSpec
    rows: np.ndarray  # (envs,): the candle that has just closed
    accounts: np.ndarray  # (envs,) of ACCOUNT
    episodes: np.ndarray  # (envs,) of EPISODE
    histories: np.ndarray  # (envs, frames, STATE_SIZE)


@exact
def step_all(batch: Batch, actions: np.ndarray, steps: np.ndarray) -> int:
    """Advance each environment by a candle, and return how many episodes ended."""
    if batch.rules.execution_candles:
        return _step_orders(batch, actions, steps)
    ended = 0
    for env in range(len(batch.rows)):
        row, account, step = batch.rows[env], batch.accounts[env], steps[env]
        segment = batch.segments[batch.episodes[env]["segment"]]
        if row >= segment["last_row"]:
            raise RuntimeError("The market has no more candles. Reset the environment first.")
        seen, candle = batch.candles[row], batch.candles[row + 1]
        trade_candle(
            account, step, float(actions[env]), seen, candle, rules_of(segment, batch.rules)
        )
        push_state(batch.histories[env], account, candle["volatility"])
        batch.rows[env] = row + 1
        lost = account["log_equity"] < batch.plan.least_log_equity
        lost |= batch.plan.ends_on_liquidation and step["exit_reason"] == BY_LIQUIDATION
        out_of_rows = row + 1 == batch.episodes[env]["end_row"]
        step["row"], step["terminated"], step["truncated"] = row, lost, out_of_rows and not lost
        ended += lost or out_of_rows
    return ended


@exact
def _step_orders(batch: Batch, actions: np.ndarray, steps: np.ndarray) -> int:
    ended, n_candles = 0, batch.rules.execution_candles
    for env in range(len(batch.rows)):
        row, account, step = batch.rows[env], batch.accounts[env], steps[env]
        segment = batch.segments[batch.episodes[env]["segment"]]
        if row >= segment["last_row"]:
            raise RuntimeError("The market has no more candles. Reset the environment first.")
        seen, candle = batch.candles[row], batch.candles[row + 1]
        work_order(account, step, float(actions[env]), seen, candle, rules_of(segment, batch.rules))
        show_order(batch.histories[env], account, n_candles)
        batch.rows[env] = row + 1
        step["row"], step["terminated"], step["truncated"] = row, account["age"] == n_candles, False
        ended += step["terminated"]
    return ended


@exact
def _restart_orders(batch: Batch, steps: np.ndarray) -> None:
    n_candles = batch.rules.execution_candles
    for env in range(len(batch.rows)):
        if steps[env]["terminated"] or steps[env]["truncated"]:
            account = batch.accounts[env]
            go_flat(account)
            batch.rows[env], account["side"] = plan_order(
                batch.episodes[env], batch.plan, batch.rows[env], batch.segments, n_candles
            )
            show_order(batch.histories[env], account, n_candles)


@exact
def show_orders(batch: Batch) -> None:
    for env in range(len(batch.rows)):
        show_order(batch.histories[env], batch.accounts[env], batch.rules.execution_candles)


@exact
def restart_ended(batch: Batch, steps: np.ndarray) -> None:
    """Begin a new episode wherever `steps`, (envs,), ended one."""
    if batch.rules.execution_candles:
        _restart_orders(batch, steps)
        return
    for env in range(len(batch.rows)):
        if steps[env]["terminated"] or steps[env]["truncated"]:
            batch.rows[env] = plan_episode(
                batch.episodes[env], batch.plan, batch.rows[env], batch.segments
            )
            account = batch.accounts[env]
            go_flat(account)
            account["log_equity"] = account["log_peak"] = 0.0
            account["cooldown"] = 0
            for _ in range(batch.layout.frames):
                push_state(batch.histories[env], account, 1.0)


@exact
def step_and_restart(
    batch: Batch,
    actions: np.ndarray,
    steps: np.ndarray,
    observations: np.ndarray,
    dones: np.ndarray,
    final_observations: np.ndarray,
    final_masks: np.ndarray,
) -> int:
    """A VecEnv's step. Where an episode ends, its last observation is kept apart."""
    ended = step_all(batch, actions, steps)
    for env in range(len(steps)):
        dones[env] = steps[env]["terminated"] or steps[env]["truncated"]
        if dones[env]:
            row, history = batch.rows[env], batch.histories[env]
            write_observation(final_observations[env], batch.features, row, history, batch.layout)
            _write_mask(batch, env, final_masks[env], True)
    if ended:
        restart_ended(batch, steps)
    write_observations(observations, batch.features, batch.rows, batch.histories, batch.layout)
    return ended


@exact
def write_masks(batch: Batch, masks: np.ndarray, training: bool) -> None:
    """Fill `masks`, (envs, actions), with the actions that each position allows.

    In `training`, an action is masked too if the strategy or a cooldown would ignore it. A trained
    agent may still ask for it, and is refused, as it is by freqtrade.
    """
    for env in range(len(batch.rows)):
        _write_mask(batch, env, masks[env], training)


@inlined
def _write_mask(batch: Batch, env: int, mask: np.ndarray, training: bool) -> None:
    account, seen = batch.accounts[env], batch.candles[batch.rows[env]]
    side = account["side"]
    usable = may_act(side, seen, batch.rules)
    for action in range(N_ACTIONS):
        mask[action] = is_allowed(action, side, usable, batch.rules.can_short)
    if training and (seen["blocked"] or seen["forced"] or account["cooldown"]):
        waiting = strategy_exposure(float(side), account, seen)
        for action in range(1, N_ACTIONS):
            wanted = requested_exposure(action, side)
            is_carried_out = strategy_exposure(wanted, account, seen) == wanted
            mask[action] &= is_carried_out and wanted != waiting


@exact
def show_position(
    batch: Batch, row: int, side: int, exposure: float, age: int, profit: float
) -> None:
    """Move the first environment to `row`, and show it a position that was kept elsewhere."""
    account = batch.accounts[0]
    batch.rows[0] = row
    account["side"], account["exposure"] = side, exposure
    account["age"], account["price_profit"] = age, profit
    push_state(batch.histories[0], account, batch.candles[row]["volatility"])


@exact
def signal_for(batch: Batch, action: float, may_enter: bool) -> float:
    """Return the first environment's `action` as freqtrade is given it: never an impossible one.

    Unless it `may_enter`, the signal can only reduce the position.
    """
    account, seen, rules = batch.accounts[0], batch.candles[batch.rows[0]], batch.rules
    if rules.sized:
        wanted = allowed_exposure(action, account, seen, rules)
        grows = abs(wanted) > account["exposure"]
        return account["side"] * account["exposure"] if grows and not may_enter else wanted
    side = account["side"]
    allowed = is_allowed(int(action), side, may_act(side, seen, rules), rules.can_short)
    return action if allowed and (may_enter or side != FLAT) else NEUTRAL
