"""A running bot's out-of-sample record, from its decisions and its real trades."""

import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reinforge.bot.booked import as_booked
from reinforge.data.candles import date_of
from reinforge.data.impact import fill_columns
from reinforge.data.pair import PairData
from reinforge.models.model import TrainedModel, model_name
from reinforge.models.traded import TradedModels
from reinforge.records.fills import join_fills
from reinforge.records.ledger import Ledger
from reinforge.records.live import (
    append_live,
    live_info_path,
    load_live_candles,
    load_live_fills,
    update_out_of_sample,
)
from reinforge.records.run import RunInfo
from reinforge.records.trades import TradeRecord
from reinforge.records.training import pair_folder
from reinforge.settings.root import Settings
from reinforge.trading.reasons import last_reasons

_LONGEST_ORDER = pd.Timedelta(days=7)  # for which one may go on filling


class DecisionRow(NamedTuple):
    """The decision at one candle's close, as `Ledger.of` wants it."""

    date: pd.Timestamp
    close: float
    window: int = 0
    usable: bool = False
    side: int = 0
    action: float = np.nan
    wanted: int = 0
    obstacle: str = ""
    # See `records.candles` for the rest.
    order: int = 0
    order_candles: int = 0
    order_left: float = 0.0
    open: float = np.nan
    volume: float = np.nan
    impact: float = 0.0
    forecast: float = np.nan
    risk: float = np.nan
    cost: float = np.nan
    bound: str = ""
    parts: Mapping[str, Any] = {}  # of the forecast: see `trading.reasons`
    open_funding: float = np.nan
    delay: float = np.nan  # `LiveRecord.note` sets it


class LiveRecord:
    def __init__(
        self,
        root: Path,
        settings: Settings,
        info: RunInfo,
        trades_since: Callable[[str, pd.Timestamp], list[TradeRecord]],
    ) -> None:
        """An identifier's first bot sets the wallet and the start. Later ones go on from there."""
        self._root, self._settings, self._trades_since = root, settings, trades_since
        self._info = RunInfo.load(live_info_path(root)) or info
        self._info.save(live_info_path(root))
        self._unsaved: dict[str, list[DecisionRow]] = {}
        self._noted: set[str] = set()
        self._saved: set[str] = set()
        self._models = TradedModels(root)
        self._seconds = 0.0

    def note(self, data: PairData, row: DecisionRow, model: TrainedModel | None = None) -> None:
        """Note the decision on the last candle of `data`, and keep the `model` that made it."""
        self._seconds = 60 * data.rules.candle_minutes
        if data.pair not in self._unsaved:
            self._unsaved[data.pair] = self._missed_rows(data)
            self._noted.add(data.pair)
        rows = self._unsaved[data.pair]
        if rows and rows[-1].date == row.date:  # freqtrade analyses a candle again after an error
            rows.pop()
        elif rows and (row.date - rows[-1].date).total_seconds() > self._seconds:
            rows += _undecided_rows(data, rows[-1].date, rows[-1].window)
        rows.append(row._replace(delay=time.time() - row.date.timestamp() - self._seconds))
        if model:
            name = model_name(data.pair, self._settings)
            self._models.note(name, model, int(row.date.timestamp()))
            if reasons := last_reasons(model, data):
                own = {name: reasons.pop(name) for name in ("risk", "cost")}
                rows[-1] = rows[-1]._replace(parts=reasons, **own)

    def resize_entry(self, pair: str, factor: float) -> None:
        """Scale the last row's order, if it opened a trade whose stake was not known before."""
        if (rows := self._unsaved.get(pair)) and not rows[-1].side:
            rows[-1] = rows[-1]._replace(order_left=factor * rows[-1].order_left)

    def keep_only(self, pairs: Collection[str]) -> None:
        """End the other pairs' records, with the exit that may have followed their last candle."""
        if not (gone := set(self._unsaved) - set(pairs)):
            return
        try:
            for pair in gone:
                self._add_exits(pair, self._unsaved[pair])
            self.save(self._info.alarms)
        finally:
            self._unsaved = {pair: self._unsaved[pair] for pair in set(self._unsaved) - gone}

    def save(self, alarms: list[str]) -> None:
        """`alarms` has a sentence for each time that the edge alarm has sounded."""
        if alarms != self._info.alarms:
            self._info = self._info.model_copy(update={"alarms": alarms})
            self._info.save(live_info_path(self._root))
        windows = {row.window for rows in self._unsaved.values() for row in rows} - {0}
        for pair, rows in self._unsaved.items():
            if len(rows) > 1:
                trades = self._booked_trades(pair, rows)
                decisions = pd.DataFrame(rows).join(pd.DataFrame([row.parts for row in rows]))
                ledger = Ledger.of(pair, decisions, trades, self._seconds)
                append_live(self._root, pair, ledger, self._info.stake)
                self._saved.add(pair)
                del rows[:-1]
        if windows:
            names = {pair: model_name(pair, self._settings) for pair in self._noted}
            update_out_of_sample(self._root, names, min(windows), self._info.stake)

    def _booked_trades(self, pair: str, rows: list[DecisionRow]) -> list[TradeRecord]:
        """Return the trades that were open during `rows`, of which the first has been saved."""
        if not (trades := self._trades_since(pair, rows[0].date)):
            return trades
        first, since = rows[1].date, rows[1].date - _LONGEST_ORDER
        saved = join_fills(load_live_fills(pair_folder(self._root, pair), f"{since:%Y-%m}"))
        saved = saved[saved["date"].between(since, first, inclusive="left")]
        # An earlier release may have saved the first row, without its fills.
        complete_from = rows[0].date.timestamp() if pair in self._saved else np.inf
        return as_booked(trades, saved, complete_from, first.timestamp())

    def _add_exits(self, pair: str, rows: list[DecisionRow]) -> None:
        """Add rows up to the pair's last exit, at its price."""
        step, window = pd.Timedelta(seconds=self._seconds), rows[-1].window
        for trade in sorted(self._trades_since(pair, rows[-1].date), key=lambda each: each.closed):
            if trade.closed < np.inf:
                dates = pd.date_range(rows[-1].date + step, date_of(trade.closed), freq=step)
                rows += [DecisionRow(date, trade.fills[-1].price, window) for date in dates]

    def _missed_rows(self, data: PairData) -> list[DecisionRow]:
        """Return the candles since the last saved one, so that a kill or a pause loses no trade."""
        now = data.frame["date"].iloc[-1]
        month = f"{now - pd.Timedelta(days=62):%Y-%m}"
        stored = load_live_candles(pair_folder(self._root, data.pair), self._info.stake, month)
        rows, since, window = [], date_of(self._info.started - 2 * self._seconds), 0
        if stored and len(before := stored[1][stored[1]["date"] < now]):
            last = before.iloc[-1]
            since, window, funding = last["date"], last["window"], last.get("open_funding", 0.0)
            rows.append(DecisionRow(since, last["close"], window, open_funding=funding))
        return rows + _undecided_rows(data, since, window)


def _undecided_rows(data: PairData, since: pd.Timestamp, window: int) -> list[DecisionRow]:
    """Return the candles after `since`, without the last."""
    market = fill_columns(data, data.stake or 1.0)
    earlier = data.frame[["date", "close"]].assign(**market).iloc[:-1]
    missed = earlier[earlier["date"] > since].to_dict("records")
    return [DecisionRow(window=window, **row) for row in missed]
