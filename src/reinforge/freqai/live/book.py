"""A portfolio in a running bot: one decision for all pairs at each close."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from freqtrade.enums import State, TradingMode
from freqtrade.exceptions import DependencyException
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.freqtradebot import FreqtradeBot
from freqtrade.persistence import Trade

from reinforge.bot.bot import (
    ACTED,
    ALARM_MESSAGES,
    NO_MODEL,
    NO_ORDER,
    Decision,
    last_gap,
    with_halt,
)
from reinforge.bot.keeper import ModelKeeper
from reinforge.bot.paper_book import PaperBook
from reinforge.data.candles import PRICES, date_of, read_candles
from reinforge.data.features import columns_for, feature_values, usable_rows
from reinforge.data.halts import is_halted, undecided_limit
from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError, SettingsError
from reinforge.freqai.inputs.limits import is_settled, is_trading
from reinforge.freqai.internals import find_caller
from reinforge.freqai.live.readiness import PairReadiness
from reinforge.freqai.strategy.base import ReinforgeStrategyBase
from reinforge.freqai.strategy.book import BookOrders
from reinforge.freqai.strategy.holdings import Account, funding_once
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.models.model import POOLED, TrainedModel
from reinforge.portfolio.rebalancing import FROZEN, LEAVING, NO_GROWTH
from reinforge.trading.decisions import note_decision, reason_columns, undecided
from reinforge.trading.inference import (
    CONFIDENCE,
    EXPECTED,
    MODEL_AGE,
    STANDS_ASIDE,
    PredictionRequest,
)
from reinforge.trading.reasons import Parts
from reinforge.trading.trader import Period, Trader

logger = logging.getLogger(__name__)

_SHORT_WAIT_SECONDS = 60


class PairRows(NamedTuple):
    """What the strategy makes of one pair's present candles."""

    data: PairData
    conditions: np.ndarray  # for its last row: see `conditions_of`


class LiveBook:
    def __init__(
        self,
        adapter: Adapter,
        keeper: ModelKeeper,
        readiness: PairReadiness,
        read: Callable[[str], PairRows],
        notify: Callable[[str], None],
    ) -> None:
        """`read` runs the strategy on a pair that has its candles."""
        strategy, bot = adapter.strategy, find_caller(FreqtradeBot)
        assert isinstance(strategy, ReinforgeStrategyBase) and bot is not None
        self._adapter, self._strategy, self._bot = adapter, strategy, bot
        self._keeper, self._readiness, self._read, self._notify = keeper, readiness, read, notify
        self._settings, rl = adapter.settings, adapter.settings.rl
        self._seconds = timeframe_to_seconds(strategy.config["timeframe"])
        self.paper = None if rl.edge_alarm == "off" else PaperBook(adapter.root)
        self.orders = strategy._book = BookOrders(strategy, rl)
        # Of the present decision, by pair.
        self._outcomes: dict[str, tuple[PairData, Decision] | Exception] = {}
        self.reasons: dict[str, dict[str, Any]] = {}  # the fields of a DecisionRow
        self._missed: set[str] = set()
        self._listed = set(bot.pairlists.whitelist)
        self._grows = True  # the pass over the open trades that is under way
        for owner, name, wrapper in (
            (bot.pairlists, "refresh_pairlist", self._refresh_pairlist),
            (bot, "process_open_trade_positions", self._adjust_all),
            (bot, "check_and_call_adjust_trade_position", self._adjust),
            (bot.wallets, "get_trade_stake_amount", self.orders.proposed_stake),
            (bot.exchange, "calculate_funding_fees", funding_once),
            (bot.exchange, "funding_fee_cutoff", lambda *_: False),
        ):
            vars(owner)[name] = partial(wrapper, getattr(owner, name))

    def begin_loop(self) -> None:
        if self.orders.targets:
            self.orders.note_orders(_trades_since(self.orders.close))

    def is_waiting(self, awaited: Collection[str], close: float, now: float) -> bool:
        """Whether the decision at `close` should wait for the candles of the `awaited` pairs.

        A pair that lacks earlier candles too, or has missed the last decision, holds up the others
        only briefly, and with both not at all.
        """
        if close <= self.orders.close:
            return False
        for pair in awaited:
            dates = self._strategy.dp.ohlcv(pair, self._strategy.timeframe, copy=False).get(
                "date", ()
            )
            is_behind = not len(dates) or dates.iloc[-1].timestamp() + 2 * self._seconds < close
            doubts = is_behind + (pair in self._missed)
            if not doubts or (doubts == 1 and now - close < _SHORT_WAIT_SECONDS):
                return True
        return False

    def decide(self, ready: Collection[str], pairs: Collection[str], close: int) -> None:
        """Decide at the timestamp `close`, unless that is done. The `ready` pairs have it."""
        if close <= self.orders.close or not ready:
            return
        paused, rows = self.orders.end(close), dict[str, PairRows]()
        self._outcomes, self.reasons, self._missed = {}, {}, set(pairs) - set(ready)
        for pair in ready:
            try:
                rows[pair] = self._read(pair)
            except Exception as error:  # whatever it is, it may concern only this pair
                self._outcomes[pair] = error
        try:
            if rows:
                self._decide(rows, paused, close)
        except Exception as error:  # each pair is set aside for it
            self._outcomes = dict.fromkeys(rows, error) | self._outcomes
            if self._settings.rl.freeze_model and isinstance(error, ReinforgeError):
                mistake = SettingsError(f"The frozen model cannot trade. {error}")
                self._outcomes |= dict.fromkeys(rows, mistake)

    def outcome(self, pair: str, candles: pd.DataFrame) -> tuple[PairData, Decision] | None:
        """Return the pair's part of the present decision, or raise what kept it out.

        That is None if the last of its `candles` has come since, or the pair has joined since.
        """
        if candles["date"].iloc[-1].timestamp() >= self.orders.close:
            return None
        if isinstance(outcome := self._outcomes.get(pair), Exception):
            raise outcome
        return outcome

    def _decide(self, rows: dict[str, PairRows], paused: Collection[str], close: int) -> None:
        now, recipe = time.time(), self._adapter.recipe
        model = self._keeper.serve(POOLED, [each.data for each in rows.values()], recipe, now)
        if model is None:
            status = NO_ORDER if self._keeper.should_wait(POOLED, now) else NO_MODEL
            self._outcomes |= {pair: (own.data, Decision(0, status)) for pair, own in rows.items()}
            return
        decisions = self._before_the_step(model, rows)
        rows = {pair: rows[pair] for pair in decisions}
        if not rows:
            return
        self._update_wallets()
        trades = _trades_since(close)
        known = {pair: own.data for pair, own in rows.items()}
        like = next(iter(known.values()))
        for trade in trades:
            if trade.pair not in known and not self._is_gone(trade, like):
                known[trade.pair] = self._without_features(trade, model, like)
        names = sorted(known)
        pairs = [known[pair] for pair in names]
        prices = np.array([data.candles["close"][-1] for data in pairs])
        shorts = {trade.pair for trade in trades if trade.is_short and trade.is_open}
        restrictions = np.fromiter(self._restrictions(names, rows, shorts), np.uint8)
        restrictions[[pair in paused for pair in names]] |= NO_GROWTH
        holdings = Account(self._strategy, names).holdings(close, prices, trades, restrictions)

        trader = Trader([Period(0, close, model)], pairs, self._settings)
        if stands_aside := self._stands_aside(close):
            holdings.restrictions[:] |= NO_GROWTH
        orders, decided = self.orders.decide(trader, holdings), undecided(len(names))
        note_decision(decided, orders, trader.candles(close)[0]["usable"])
        self.orders.begin(names, prices, holdings, orders)
        self.orders.note_orders(trades)
        # The trades of pairs without a candle have no signals, so the guard closes those.
        for pair in known.keys() - rows.keys():
            self.orders.targets.pop(pair, None)

        try:
            if self.paper:
                self.paper.follow(trader, model, pairs, holdings.equity)
        except Exception:  # raised, it would cost the real trades their decision
            logger.exception("The edge alarm misses a candle.")

        reasons, parts = reason_columns(decided), _forecast_parts(trader, model, close)
        for place, pair in enumerate(names):
            if pair in decisions:
                own = decided[place]
                insights = {
                    CONFIDENCE: abs(own["weight"]) if own["usable"] else np.nan,
                    EXPECTED: own["expected"] if own["usable"] else np.nan,
                    MODEL_AGE: (close - model.train_end) / 3600,
                    STANDS_ASIDE: float(model.stands_aside or stands_aside),
                }
                status = ACTED if own["usable"] else NO_ORDER
                decision = decisions[pair]._replace(
                    action=float(own["weight"]), do_predict=status, insights=insights
                )
                self._outcomes[pair] = known[pair], decision
                self.reasons[pair] = {name: column[place] for name, column in reasons.items()}
                self.reasons[pair]["parts"] = parts.at(0, place) if parts else {}

    def _before_the_step(
        self, model: TrainedModel, rows: Mapping[str, PairRows]
    ) -> dict[str, Decision]:
        """Return each pair's halt and missing features. One that it cannot read is left out."""
        decisions = {}
        for pair, (data, _) in rows.items():
            request = PredictionRequest(model, data, slice(len(data.frame) - 1, len(data.frame)))
            try:
                decision = Decision(0, NO_ORDER, request)
                if not _is_ordinary(model, data):
                    model.halted(data, request.rows)  # it raises for a pair without its features
                    decision = with_halt(decision._replace(gap=last_gap(data, model)), data)
                decisions[pair] = decision
            except ReinforgeError as error:
                is_frozen = self._settings.rl.freeze_model  # so no other model is coming
                mistake = SettingsError(f"{pair}'s frozen model cannot trade. {error}")
                self._outcomes[pair] = mistake if is_frozen else error
        return decisions

    def _restrictions(
        self, pairs: list[str], rows: Mapping[str, PairRows], shorts: set[str]
    ) -> Iterator[int]:
        guard, is_running = self._readiness.guard, self._bot.state == State.RUNNING
        may_exit, may_enter = guard.free_pairs(pairs, "exit"), guard.free_pairs(pairs, "entry")
        for pair in pairs:
            if pair not in may_exit or (pair not in rows and not self._readiness.needs_exit(pair)):
                yield FROZEN
            elif pair not in rows or pair not in self._listed:
                yield LEAVING
            else:
                conditions = int(rows[pair].conditions[int(pair in shorts)])
                yield conditions | (0 if is_running and pair in may_enter else NO_GROWTH)

    def _stands_aside(self, close: int) -> bool:
        """Whether the edge alarm keeps the book from growing."""
        if self.paper is None:
            return False
        was_sounding = self.paper.alarm.is_sounding
        stands_aside = self._settings.rl.edge_alarm == "stand_aside"
        self.paper.count_days(close)
        if self.paper.alarm.is_sounding != was_sounding:
            message = ALARM_MESSAGES[self.paper.alarm.is_sounding, stands_aside]
            logger.warning(message)
            self._notify(message)
        return stands_aside and self.paper.alarm.is_sounding

    def _update_wallets(self) -> None:
        try:
            self._bot.wallets.update()
        except DependencyException as error:
            logger.warning("The book is sized by the last known balance. %s", error)

    def _is_gone(self, trade: Trade, like: PairData) -> bool:
        """Whether a delisted pair's position has been settled, though freqtrade keeps its trade."""
        config, pair = self._strategy.config, trade.pair
        if is_trading(self._bot.exchange, pair):
            return False
        if config["trading_mode"] == TradingMode.FUTURES:
            if not config["dry_run"]:
                return not self._bot.wallets.get_owned(pair, trade.safe_base_currency)
            if is_settled(self._bot.exchange, pair):
                return True
        dates = self._strategy.dp.ohlcv(pair, self._strategy.timeframe, copy=False).get("date", ())
        oldest = like.frame["date"].iloc[-min(undecided_limit(like.rules), len(like.frame))]
        return not len(dates) or dates.iloc[-1] < oldest

    def _without_features(self, trade: Trade, model: TrainedModel, like: PairData) -> PairData:
        """Return rows for a held pair that gets no decision, so that the others can hedge it."""
        pair, dates = trade.pair, like.frame["date"]
        candles = self._strategy.dp.ohlcv(pair, self._strategy.timeframe, copy=False)
        closes = pd.Series(trade.open_rate, dates)
        if len(candles):
            closes = candles.set_index("date")["close"].reindex(dates, method="ffill").bfill()
            closes = closes.fillna(candles["close"].iloc[-1])
        unknown = pd.DataFrame(np.nan, dates.index, columns_for(pair, model.features))
        prices = pd.DataFrame({"date": dates, **dict.fromkeys(PRICES, closes.to_numpy())})
        frame = pd.concat([prices, unknown], axis=1)
        return replace(like, pair=pair, frame=frame, candles=read_candles(frame, 0.0, pair))

    def _refresh_pairlist(self, original: Any, *args: Any, **kwargs: Any) -> None:
        """freqtrade then adds the pairs of the open trades to this very list."""
        original(*args, **kwargs)
        self._listed = set(self._bot.pairlists.whitelist)

    def _adjust_all(self, original: Callable[[], None]) -> None:
        """freqtrade goes trade by trade. Here the reductions come first."""
        for self._grows in (False, True) if self.orders.targets else ():  # noqa: B020
            original()

    def _adjust(self, original: Callable[[Trade], None], trade: Trade) -> None:
        """Each call would fetch the pair's prices."""
        change = self.orders.change(trade)
        if change and (change > 0) == self._grows and is_trading(self._bot.exchange, trade.pair):
            original(trade)


def _is_ordinary(model: TrainedModel, data: PairData) -> bool:
    """Whether the pair's last row has all of the model's features, and is not halted."""
    columns = columns_for(data.pair, model.features)
    if is_halted(data.candles[-1:])[0] or not set(columns) <= set(data.frame.columns.tolist()):
        return False
    return usable_rows(feature_values(data.frame, columns)[-1:])[0]


def _trades_since(close: int) -> list[Trade]:
    """Return the trades that are open, or have closed since the timestamp."""
    since = date_of(close).to_pydatetime()
    trades = Trade.get_trades_proxy(is_open=False, close_date=since)
    return [*trades, *Trade.get_trades_proxy(is_open=True)]


def _forecast_parts(trader: Trader, model: TrainedModel, close: int) -> Parts | None:
    row = round(close / 60 / trader.panel.candle_minutes) - 1 - trader.panel.origin
    try:
        return Parts.of(model, trader.panel, slice(row, row + 1))
    except Exception:  # raised, it would cost the real trades their decision
        logger.exception("The forecast's parts are not recorded on this candle.")
        return None
