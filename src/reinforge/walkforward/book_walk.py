"""A whole book through a walk's windows, with time outermost, traded in the simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reinforge.data.impact import fill_columns
from reinforge.data.pair import PairData
from reinforge.envs.book import LEG, Book
from reinforge.models.model import POOLED
from reinforge.records.fills import Fill
from reinforge.records.ledger import Ledger
from reinforge.records.trades import TradeRecord
from reinforge.rewards.forecast import funding_rates
from reinforge.settings.root import Settings
from reinforge.sim.account import BY_HALT, EXIT_REASONS
from reinforge.trading.alarm import PaperDays, Windows, note_paper_gains, paper_days_of
from reinforge.trading.decisions import note_decision, reason_columns, undecided
from reinforge.trading.inference import PredictionRequest, prediction_table
from reinforge.trading.trader import Period, Trader
from reinforge.walkforward.pair_walk import PredictedWindow
from reinforge.walkforward.walk import WindowModel, traded_rows


@dataclass(frozen=True, eq=False)
class BookResult:
    """Row i of the arrays is the decision at `closes[i]`, and the candle that follows it."""

    pairs: Sequence[PairData]
    models: Sequence[WindowModel]
    wallet: float
    closes: np.ndarray  # (rows,) timestamps
    decisions: np.ndarray  # (rows, pairs) of DECISION
    legs: np.ndarray  # (rows - 1, pairs) of LEG
    equity: np.ndarray  # (rows,) at each close
    reasons: dict[tuple[int, int], str]  # of each order, by row and pair

    def paper_days(self) -> PaperDays:
        return paper_days_of(POOLED, self.closes[1:], *self.paper_gains())

    def paper_gains(self) -> tuple[np.ndarray, Windows]:
        windows = (
            (slice(*self.closes.searchsorted([own.train_end, own.trade_end], "right")), record)
            for own, _, record in self.models
        )
        return np.diff(self.equity) / self.equity[:-1].clip(min=1e-12), windows

    def own_decisions(self, index: int) -> np.ndarray:
        """Return a DECISION for each row of a pair's own frame."""
        closes = self.pairs[index].closes
        own = undecided(len(closes))
        is_walked = (closes >= self.closes[0]) & (closes <= self.closes[-1])
        own[is_walked] = self.decisions[self.closes.searchsorted(closes[is_walked]), index]
        return own

    def windows(self, index: int) -> list[PredictedWindow]:
        """Return a pair's predictions, in which the action is its weight."""
        data, own, found = self.pairs[index], self.own_decisions(index), []
        for window, model, record in self.models:
            if rows := traded_rows(data, window):
                request = PredictionRequest(model, data, rows)
                weights, expected = own["weight"][rows], own["expected"][rows]
                table = prediction_table(
                    request, weights, own["usable"][rows], np.abs(weights), expected
                )
                found.append(PredictedWindow(rows, model, record, table))
        return found

    def _decision_table(self, index: int) -> pd.DataFrame:
        """Return what the ledger wants, from the first row on which the pair could trade."""
        data, own = self.pairs[index], self.own_decisions(index)
        windows = np.zeros(len(own), np.int64)
        for window, model, _ in self.models:
            windows[traded_rows(data, window) or slice(0)] = model.train_end
        table = data.frame[["date", "close"]].assign(
            window=windows,
            usable=own["usable"],
            side=np.sign(own["held"]).astype(np.int8),
            action=own["weight"],
            wanted=np.sign(own["held"]).astype(np.int8),
            obstacle="",
            **reason_columns(own),
            funding_rate=funding_rates(data.candles),
            **fill_columns(data, data.stake or 1.0),
        )
        return table.iloc[np.argmax(windows > 0) :]

    def ledger(self, index: int) -> Ledger:
        data, trades = self.pairs[index], list(self._trades(index))
        return Ledger.of(
            data.pair, self._decision_table(index), trades, 60 * data.rules.candle_minutes
        )

    def _trades(self, index: int) -> Iterator[TradeRecord]:
        """Yield a pair's trades as fills, which the ledger counts as it does freqtrade's."""
        legs, data = self.legs[:, index], self.pairs[index]
        amounts = legs["amount"]
        before = np.r_[0.0, np.where(legs["stopped_by"], 0.0, amounts)[:-1]]
        fills: list[Fill] = []
        for row in np.flatnonzero((amounts != before) | (legs["stopped_by"] > 0)).tolist():
            leg, moment, held = legs[row], float(self.closes[row]), before[row]
            reason = self.reasons.get((row, index), "")
            if leg["closed_by"]:
                # One that has no further candle ends with its last.
                time = min(moment, data.closes[-1] - 0.001)
                own = "" if leg["closed_by"] == BY_HALT else reason  # no order of the book's
                fills.append(Fill(time, leg["closed_price"], -abs(held), reason=own))
                yield _record(data, np.sign(held), fills, leg["closed_profit"], leg["closed_by"])
                fills, held = [], 0.0
            if leg["amount"] != held:
                price = data.candles["open"][data.closes.searchsorted(moment, "right")]
                fills.append(Fill(moment, price, abs(leg["amount"]) - abs(held), reason=reason))
            if leg["stopped_by"]:
                fills.append(Fill(moment, leg["stopped_price"], -abs(leg["amount"])))
                side, profit = np.sign(leg["amount"]), leg["stopped_profit"]
                yield _record(data, side, fills, profit, leg["stopped_by"])._replace(stopped=True)
                fills = []


def walk_book(
    pairs: Sequence[PairData],
    models: Sequence[WindowModel],
    settings: Settings,
    wallet: float,
    slots: int | None = None,
) -> BookResult:
    """Decide at each close from the first model's first. The last candle closes every trade."""
    periods = [Period(window.train_end, window.trade_end, model) for window, model, _ in models]
    trader, book = Trader(periods, pairs, settings), Book([data.rules for data in pairs], wallet)
    seconds, last = round(60 * pairs[0].rules.candle_minutes), max(d.closes[-1] for d in pairs)
    closes = np.arange(
        -(-periods[0].start // seconds) * seconds + seconds, last + 1, seconds, dtype=int
    )
    decisions = undecided((len(closes), len(pairs)))
    legs, equity = np.zeros((len(closes) - 1, len(pairs)), LEG), np.zeros(len(closes))
    reasons = {}
    for row, close in enumerate(closes.tolist()):
        holdings = book.holdings(slots or len(pairs))
        orders, equity[row] = trader.step(close, holdings), holdings.equity
        candles = trader.candles(close)
        seen, following = candles[0], candles[1]
        note_decision(decisions[row], orders, seen["usable"] & (trader.model is not None))
        if row + 2 == len(closes):  # as freqtrade's backtester ends
            legs[row] = book.trade(np.zeros(len(pairs)), seen, following, ends=True)
        elif row + 2 < len(closes):
            legs[row] = book.trade(orders.amounts, seen, following)
            for index in (orders.amounts != holdings.amounts).nonzero()[0].tolist():
                reasons[row, index] = orders.reason(index)
    result = BookResult(pairs, models, wallet, closes, decisions, legs, equity, reasons)
    note_paper_gains(POOLED, *result.paper_gains())
    return result


def _record(
    data: PairData, side: float, fills: list[Fill], profit: float, ended_by: int
) -> TradeRecord:
    rules = data.rules
    values = np.array([fill.amount * fill.price for fill in fills])
    traded = np.abs(values).sum()
    net = profit - rules.slippage * traded
    margin = values[values > 0].sum() * (1 + side * rules.fee) / rules.leverage
    by_prices = -side * values.sum() - rules.fee * traded
    return TradeRecord(
        int(side),
        rules.leverage,
        rules.fee,
        fills,
        closed=fills[-1].time,
        profit=net,
        profit_ratio=net / margin,
        exit_reason=EXIT_REASONS[ended_by],
        funding=(profit - by_prices) * (abs(profit - by_prices) > 1e-12 * traded),
        slippage=rules.slippage,
    )
