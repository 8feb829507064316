"""A walk forward's models traded in the simulator, and the run that results."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import timestamps
from reinforge.data.impact import fill_columns
from reinforge.data.pair import PairData
from reinforge.models.model import POOLED, TrainedModel, model_name
from reinforge.records.fills import Fill
from reinforge.records.ledger import Ledger
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import TradeRecord
from reinforge.records.training import TrainingRecord
from reinforge.rewards.forecast import funding_rates
from reinforge.settings.root import Settings
from reinforge.sim.account import BY_HALT, BY_SIGNAL, EXIT_REASONS, NO_EXIT
from reinforge.sim.actions import FLAT
from reinforge.trading import inference
from reinforge.trading.accounts import ExecutedAccount, actions_of
from reinforge.trading.alarm import PaperDays
from reinforge.walkforward.book_walk import walk_book
from reinforge.walkforward.pair_walk import PairResult, PredictedWindow, walk_pair
from reinforge.walkforward.reasons import forecasts_of, with_reasons
from reinforge.walkforward.walk import WalkForward, WindowModel


class Simulation(NamedTuple):
    """All pairs through all windows. Each dict is by pair."""

    windows: dict[str, list[PredictedWindow]]
    paper_days: dict[str, PaperDays]  # a portfolio has one entry
    ledgers: dict[str, Ledger]
    wallet: float

    def run(self, identifier: str, info: RunInfo) -> Run:
        facts = {"source": "simulator", "charges_slippage": True, "complete": True}
        info = info.model_copy(update=facts | {"wallet": self.wallet, "pairs": list(self.ledgers)})
        records = records_of([window for own in self.windows.values() for window in own])
        return Run.of(identifier, info, self.ledgers, records)


def simulate(
    walk: WalkForward,
    pairs: Sequence[PairData],
    models: Mapping[str, Sequence[WindowModel]],
    wallet: float,
    slots: int | None = None,
) -> Simulation:
    """Trade `models`, by name. Only a portfolio has a `wallet`: the others count in stakes."""
    settings = walk.settings
    if settings.rl.portfolio and (own := models[POOLED]):
        for data in pairs:
            walk.note_faults(data, data.rows_between(*own[0].window[1:]).start)
        book = walk_book(pairs, own, settings, wallet, slots)
        windows = {data.pair: book.windows(index) for index, data in enumerate(pairs)}
        ledgers = {pair: book.ledger(n) for n, pair in enumerate(windows) if windows[pair]}
        ledgers = with_reasons(ledgers, pairs, windows)
        return Simulation(windows, {POOLED: book.paper_days()}, ledgers, wallet)

    predict = partial(inference.predict, settings=settings)
    results = {
        data.pair: walk_pair(walk, data, models[model_name(data.pair, settings)], predict)
        for data in pairs
    }
    ledgers = {
        pair: Ledger.of(
            pair, _decisions(own), list(_trades(own)), 60 * own.data.rules.candle_minutes
        )
        for pair, own in results.items()
        if own.windows
    }
    windows = {pair: result.windows for pair, result in results.items()}
    paper_days = {pair: result.paper_days() for pair, result in results.items()}
    ledgers = with_reasons(ledgers, pairs, windows)
    return Simulation(windows, paper_days, ledgers, wallet=max(len(ledgers), 1))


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


def _decisions(result: PairResult) -> pd.DataFrame:
    """Return what `Ledger.of` wants, from the first row on which the pair could trade."""
    data, account, count = result.data, result.account, len(result.data.frame)
    windows, usable, actions = np.zeros(count, np.int64), np.zeros(count, np.bool_), np.zeros(count)
    for rows, model, _, predictions in result.windows:
        windows[rows], usable[rows] = model.train_end, predictions["do_predict"] == 1
        actions[rows] = actions_of(predictions)
    sides = account.accounts["side"].astype(np.int8)
    decisions = data.frame[["date", "close"]].assign(
        window=windows,
        usable=usable,
        side=sides,
        action=actions,
        wanted=sides,
        obstacle="",
        funding_rate=funding_rates(data.candles),
        **fill_columns(data, stake=1.0),
        **forecasts_of(result.windows, count),
    )
    if isinstance(account, ExecutedAccount):
        orders = [order.columns(data.rules, stake=1.0) for order in account.worked]
        decisions = decisions.join(pd.DataFrame(orders, decisions.index))
        decisions = decisions.assign(action=account.orders)
    return decisions.iloc[np.argmax((windows[:-1] > 0) | (account.steps["entered"] != 0)) :]


def _trades(result: PairResult) -> Iterator[TradeRecord]:
    """Yield the simulator's trades as fills, which the ledger counts as it does freqtrade's."""
    rules, steps, accounts = result.data.rules, result.account.steps, result.account.accounts
    opens, last_row = timestamps(result.data.frame["date"])[1:], len(steps) - 1
    has_funding = funding_rates(result.data.candles).any()
    is_eventful = steps["turnover"] > 0
    is_eventful[last_row] = steps["position"][last_row] != FLAT  # the backtester enters no more
    fills: list[Fill] = []
    for row in np.flatnonzero(is_eventful).tolist():
        step, before, moment = steps[row], accounts[row], float(opens[row])
        side, price = int(step["position"] + step["entered"]), float(step["fill_price"])
        change = side * step["order_size"]
        amount = change * (rules.leverage / price if change > 0 else _per_stake(before))
        is_stopped = step["exit_reason"] not in (NO_EXIT, BY_SIGNAL, BY_HALT)
        if amount and (is_stopped or not step["exit_reason"]):
            fills.append(Fill(moment, price, amount))
        # freqtrade's ratio is of the stake and its entry fee together.
        cost = 1 + side * rules.fee
        if step["exit_reason"]:
            reason, price = EXIT_REASONS[step["exit_reason"]], float(step["exit_price"])
            profit = step["realized_profit"] * cost
        elif row == last_row:  # it closes what is left at the open, even what it has just added
            reason = "force_exit"
            profit = step["profit_at_fill"] * cost - 2 * rules.fee * max(amount, 0) * price
            if amount:  # and charges a payment at that open again, as `resize` does
                charged = before["amount"] + max(amount, 0)
                profit -= side * charged * result.data.candles["funding"][-1]
        else:
            continue
        fills.append(Fill(moment, price, -sum(fill.amount for fill in fills)))
        traded = sum(abs(fill.amount) * fill.price for fill in fills)
        by_prices = -side * sum(fill.amount * fill.price for fill in fills) - rules.fee * traded
        net = profit - rules.slippage * traded
        yield TradeRecord(
            side,
            rules.leverage,
            rules.fee,
            fills,
            closed=moment,
            profit=net,
            profit_ratio=net / cost,
            exit_reason=reason,
            stopped=is_stopped,
            funding=(profit - by_prices) * has_funding,
            slippage=rules.slippage,
        )
        fills = []


def _per_stake(account: np.void) -> float:
    return account["amount"] / account["exposure"]
