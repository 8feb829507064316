"""A walk forward's result as a run, with the simulator's trades."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reinforge.data.impact import fill_columns
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import join_trades, trades_in_candles
from reinforge.records.training import TrainingRecord
from reinforge.settings.root import Settings
from reinforge.sim.account import BY_SIGNAL, EXIT_REASONS
from reinforge.sim.actions import FLAT
from reinforge.sim.market import Rules
from reinforge.walkforward.execution import ExecutedAccount
from reinforge.walkforward.model import TrainedModel, model_name
from reinforge.walkforward.positions import actions_of
from reinforge.walkforward.walk import PairResult, PredictedWindow


def simulated_run(identifier: str, info: RunInfo, results: Sequence[PairResult]) -> Run:
    """Money is counted in stakes, on a wallet of one stake for each pair."""
    candles, trades = {}, []
    for result in results:
        if result.windows:
            pair = result.data.pair
            candles[pair], exit_reasons = _lived_candles(result)
            trades.append(trades_in_candles(pair, candles[pair], exit_reasons))
    facts = {
        "source": "simulator",
        "wallet": max(len(candles), 1),
        "pairs": list(candles),
        "complete": True,
    }
    records = records_of([window for result in results for window in result.windows])
    return Run(identifier, info.model_copy(update=facts), candles, join_trades(trades), records)


def records_of(windows: Sequence[PredictedWindow]) -> list[TrainingRecord]:
    """Return each window's record once, though a pool's windows are shared."""
    records = {
        (each.record.pair, each.record.window): each.record for each in windows if each.record
    }
    return [records[key] for key in sorted(records)]


def last_models_of(
    windows: dict[str, list[PredictedWindow]], settings: Settings
) -> dict[str, TrainedModel]:
    """Return the newest model under each name, given each pair's windows."""
    last = [(model_name(pair, settings), own[-1].model) for pair, own in windows.items() if own]
    return dict(sorted(last, key=lambda item: item[1].train_end))


def _lived_candles(result: PairResult) -> tuple[pd.DataFrame, list[str]]:
    """Return the pair's table of candles, and each trade's exit reason."""
    frame, rules, steps = result.data.frame, result.data.rules, result.account.steps.copy()
    windows, usable, actions = (
        np.zeros(len(frame), np.int64),
        np.zeros(len(frame), np.bool_),
        np.zeros(len(frame)),
    )
    for rows, model, _, predictions in result.windows:
        windows[rows], usable[rows] = model.train_end, predictions["do_predict"] == 1
        actions[rows] = actions_of(predictions)

    # The backtester opens nothing on the last candle, and closes what is left at its open.
    last, is_forced = steps[-1:], False
    if last["entered"] and last["position"] == FLAT:
        last[:] = 0
    elif is_forced := bool(last["next_position"] != FLAT):
        last["exit_reason"], last["exit_price"] = BY_SIGNAL, last["fill_price"]
        last["realized_profit"], last["turnover"] = last["profit_at_fill"], abs(last["exposure"])
        if rules.execution_candles:  # it fills a slice first, only to sell that too
            side = last["next_position"]
            added = (side * last["order_size"]).clip(min=0)
            fees = 2 * rules.fee * rules.leverage * added
            last["realized_profit"] -= fees / (1 + side * rules.fee)
            last["turnover"] += abs(last["order_size"])
        last["unrealized_profit"] = last["next_position"] = 0
    reasons = [EXIT_REASONS[reason] for reason in steps["exit_reason"] if reason]
    if is_forced:
        reasons[-1] = "force_exit"

    lived = frame[["date", "close"]].assign(
        market_return=frame["close"].pct_change(), **fill_columns(result.data, stake=1.0)
    )
    lived = lived.iloc[1:].assign(
        window=windows[:-1],
        usable=usable[:-1],
        side=steps["position"],
        action=actions[:-1],
        refused="",
        **_account_columns(steps, rules),
    )
    if isinstance(account := result.account, ExecutedAccount):
        orders = [order.columns(rules, stake=1.0) for order in account.worked[:-1]]
        lived = lived.join(pd.DataFrame(orders, lived.index)).assign(action=account.orders[:-1])
    traded = (windows[:-1] > 0) | (steps["entered"] != 0)
    return lived.iloc[np.argmax(traded) :].reset_index(drop=True), reasons


def _account_columns(steps: np.ndarray, rules: Rules) -> dict[str, np.ndarray]:
    exited, entered = steps["exit_reason"] != 0, steps["entered"]
    held = np.where(
        entered, steps["order_size"], np.r_[0.0, steps["exposure"][:-1]] + steps["order_size"]
    )
    # freqtrade's ratio is of the stake and its entry fee together.
    open_value = steps["unrealized_profit"] * (1 + steps["next_position"] * rules.fee)
    previous = np.r_[0, steps["next_position"][:-1]]
    closed_value = steps["realized_profit"] * (
        1 + np.where(previous, previous, entered) * rules.fee
    )
    return {
        "held": held * rules.leverage,
        "gain": closed_value + np.diff(open_value, prepend=0.0),
        "fees": steps["turnover"] * rules.leverage * rules.fee,
        "traded": steps["turnover"] * rules.leverage,
        "entered": entered,
        "entry_price": np.where(entered, steps["fill_price"], np.nan),
        "exit_price": np.where(exited, steps["exit_price"], np.nan),
        "trade_profit": np.where(exited, steps["realized_profit"], np.nan),
    }
