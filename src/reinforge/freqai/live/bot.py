"""A running bot's side of FreqAI. The decisions themselves are the core's `Bot`'s.

It stands in for FreqAI's own loop, which shows the agent neither its past nor its position, skips
the first candle after a restart, and cannot interrupt a training.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
from freqtrade.enums import TradingMode
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.persistence import Trade

from reinforge.bot.background import Background
from reinforge.bot.bot import ACTED, NO_MODEL, NO_ORDER, Bot, Decision
from reinforge.bot.paper import PaperTrading
from reinforge.bot.record import DecisionRow, LiveRecord
from reinforge.data.candles import read_candles
from reinforge.data.impact import fill_columns, with_impact
from reinforge.data.pair import PairData
from reinforge.data.signals import signal_bits
from reinforge.errors import DataError
from reinforge.freqai.inputs.downloads import stop_downloads
from reinforge.freqai.inputs.frames import OHLCV, add_features, label_of, with_predictions
from reinforge.freqai.inputs.pair_data import find_conditions, read_pair, while_waiting
from reinforge.freqai.inputs.rules import exchange_tick, full_stake, note_real_wallet, rules_for
from reinforge.freqai.inputs.signals import (
    SIZED_ACTIONS,
    has_own_signals,
    indicators_given,
    signals_of,
)
from reinforge.freqai.live.book import LiveBook, PairRows
from reinforge.freqai.live.candles import CandleWatch
from reinforge.freqai.live.history import UpdateHistory
from reinforge.freqai.live.journal import Journal
from reinforge.freqai.live.order_log import log_orders
from reinforge.freqai.live.rates import FundingRates
from reinforge.freqai.live.readiness import PairReadiness
from reinforge.freqai.live.startup import check_history, check_young_pair, prepare_to_trade, warm_up
from reinforge.freqai.live.training import LiveTraining
from reinforge.freqai.strategy.base import (
    ReinforgeStrategyBase,
    position_stake,
    strongest_first,
    trade_stake,
)
from reinforge.freqai.strategy.book import conditions_of
from reinforge.freqai.strategy.slices import Slice, latest_tags, make_slice
from reinforge.freqai.strategy.trades import obstacle, open_funding, trade_record, trades_since
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.records.run import RunInfo
from reinforge.records.trades import position_at
from reinforge.sim.actions import FLAT
from reinforge.sim.observations import Position
from reinforge.trading.inference import (
    EXPECTED,
    LABEL,
    Positions,
    PredictionRequest,
    entry_strength,
    wanted_side,
)

logger = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS, _SAVE_EVERY_CANDLES = 15 * 60, 48  # whichever comes first
_REMEMBERED_CANDLES = 256  # no earlier position bears on an action


class LiveBot:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._host, self._settings = adapter, adapter.host, adapter.settings
        self._strategy = strategy = adapter.strategy
        rl = adapter.settings.rl
        note_real_wallet(strategy)
        self._needed_candles = prepare_to_trade(adapter)
        warm_up(adapter.settings)
        self._paper: PaperTrading | None = None
        if rl.edge_alarm != "off" and not rl.portfolio:
            action_orders = None if rl.sized else adapter.orders
            complete = self._with_funding_and_conditions
            self._paper = PaperTrading(
                adapter.root, self._predict, complete, action_orders, Background()
            )
        notify = partial(strategy.dp.send_msg, always_send=True)
        train, history = LiveTraining(adapter, notify).train, UpdateHistory(adapter)
        self._bot = Bot(
            adapter.settings, adapter.root, train, self._predict, notify, self._paper, history
        )
        is_futures = strategy.config["trading_mode"] == TradingMode.FUTURES
        self._rates = FundingRates(strategy) if is_futures and rl.has_forecast else None
        self._candles = CandleWatch(strategy, self._needed_candles, self._rates)
        self._readiness = PairReadiness(strategy, rl, self._candles, notify)
        log_orders(strategy, adapter.root)
        self._book: LiveBook | None = None
        if rl.portfolio:
            self._book = LiveBook(
                adapter, self._bot.keeper, self._readiness, self._book_rows, notify
            )
        self._journal = Journal(self._host)
        self._stake = full_stake(strategy.config)
        self._record = LiveRecord(adapter.root, adapter.settings, self._describe(), trades_since)
        self._saved = time.monotonic(), time.time()
        self._kitchens: dict[str, FreqaiDataKitchen] = {}  # of each pair's present candle
        self._strengths: dict[str, float] = {}  # of the entries that the agent asks for
        self._slices: dict[str, Slice] = getattr(strategy, "_slices", {})
        vars(strategy)["analyze"] = partial(self._analyze, strategy.analyze)

    def on_candle(self, candles: pd.DataFrame, dk: FreqaiDataKitchen) -> None:
        """Decide on the pair's last candle, and leave the strategy's dataframe in `dk`."""
        pair, frame = dk.pair, candles
        self._strengths.pop(pair, None)
        try:
            if outcome := self._book and self._book.outcome(pair, candles):
                data, decision = outcome
                frame, dk.label_list = data.frame, [label_of(data.frame)]
            else:
                frame = self._features(candles, dk)
                data = self._read(frame, candles, dk)
                decision = Decision(0, NO_ORDER) if self._book else self._decide(data, candles)
            self._keep(data, decision, dk)
            self._readiness.note_decision(pair, decision)
        except Exception as error:  # whatever it is, it may concern only this pair or this candle
            self._readiness.note_failure(pair, error)
            self._slices.pop(pair, None)  # so that the strategy's own exits apply, at once
            status = np.zeros(len(frame), dtype=np.int_)
            status[-1] = NO_MODEL if self._readiness.needs_exit(pair) else NO_ORDER
            label = dk.label_list[0] if dk.label_list else LABEL
            dk.return_dataframe = with_predictions(frame, label, 0.0, status, self._strategy.config)

    def stop(self) -> None:
        stop_downloads(self._strategy)
        self._bot.stop()
        self._readiness.guard.stop()
        self._save()

    def _analyze(self, original: Callable[[list[str]], None], pairs: list[str]) -> None:
        """Wraps this one strategy's `analyze`, which freqtrade calls before it places any order."""
        if self._paper:
            self._paper.catch_up()
        if self._book:
            self._book.begin_loop()
        awaited = self._bot.keeper.begin_loop(pairs, time.time())
        with _only_logged("A pair's record cannot be ended"):
            self._record.keep_only(pairs)
        self._readiness.analyze(original, pairs, awaited, self._book)
        self._strengths = {
            pair: strength for pair, strength in self._strengths.items() if pair in pairs
        }
        is_contested = (
            len(self._strengths) > self._strategy.max_open_trades - Trade.get_open_trade_count()
        )
        if is_contested and isinstance(self._strategy, ReinforgeStrategyBase):
            pairs[:] = strongest_first(pairs, self._strengths)  # it enters in this list's order

    def _features(self, candles: pd.DataFrame, dk: FreqaiDataKitchen) -> pd.DataFrame:
        host, dates = self._host, candles["date"]
        host.dd.current_candle = max(host.dd.current_candle, dates.iloc[-1])
        host.track_current_candle()
        # The cached features have only the rows of the pair that came first.
        for cached in host.corr_dataframes.values():
            first, last = cached["date"].iloc[[0, -1]]
            host.get_corr_dataframes |= first > dates.iloc[0] or last < dates.iloc[-1]
        frame = add_features(
            dk, self._strategy, prediction_dataframe=candles, do_corr_pairs=host.get_corr_dataframes
        )
        if host.corr_pairlist:
            frame = host.cache_corr_pairlist_dfs(frame, dk)
        dk.label_list = [label_of(frame)]
        return frame

    def _read(self, frame: pd.DataFrame, candles: pd.DataFrame, dk: FreqaiDataKitchen) -> PairData:
        pair, strategy = dk.pair, self._strategy
        rules = rules_for(strategy, pair, self._settings.rl)
        tick = exchange_tick(strategy, pair)
        prices = read_candles(frame, tick, pair, strategy.startup_candle_count, is_live=True)
        if self._rates:
            self._rates.add_to(prices, pair, frame["date"])
        data = PairData(pair, frame, prices, rules, stake=self._stake)
        data = with_impact(data, self._settings.rl)
        if pair not in self._kitchens:
            self._check_first_candle(data, candles)
        self._kitchens[pair] = dk
        return data

    def _book_rows(self, pair: str) -> PairRows:
        """Run the strategy ahead of its analysis, since the book decides before any of them."""
        strategy, read = self._strategy, list[PairData]()
        dk = self._kitchens.get(pair) or FreqaiDataKitchen(strategy.config, True, pair)
        candles = strategy.dp.ohlcv(pair, strategy.timeframe, copy=False)
        has_conditions, returned = has_own_signals(strategy), list[pd.DataFrame]()

        def answer(passed: pd.DataFrame) -> pd.DataFrame:
            read.append(self._read(self._features(passed, dk), passed, dk))
            if not has_conditions:  # so nothing reads the answer
                return passed
            returned.append(while_waiting(strategy, read[0].frame, pair))
            return returned[0].copy()

        waiting = indicators_given(strategy, candles, pair, answer)
        if not read:
            raise DataError(f"The strategy does not pass {pair} to self.freqai.start.")
        if has_conditions:
            frames = candles, returned[0], waiting
            _, table, holds = find_conditions(
                strategy, self._settings, pair, *frames, SIZED_ACTIONS
            )
            if holds:
                usable = returned[0]["do_predict"].to_numpy() == 1
                return PairRows(read[0], conditions_of(table.flags, usable)[:, -1])
        return PairRows(read[0], np.zeros(2, np.uint8))

    def _decide(self, data: PairData, candles: pd.DataFrame) -> Decision:
        pair, frame, rules, strategy = data.pair, data.frame, data.rules, self._strategy
        if rules.execution_candles:
            signals = self._own_signals(data, candles)
            # Indicators are not yet right on the first rows, whose signals a long stop may reach.
            settled = min(strategy.startup_candle_count, len(frame) - 1)
            data = replace(data, signals=signal_bits(signals, rules, settled))

        positions = self._positions(data)
        decision = self._bot.decide(data, positions, self._adapter.recipe, time.time())
        if rules.execution_candles:
            held, tags = decision.order.side * decision.order.exposure, latest_tags(signals)
            self._slices[pair] = make_slice(data.closes[-1], held, decision.action, tags, row=-1)
        return decision

    def _keep(self, data: PairData, decision: Decision, dk: FreqaiDataKitchen) -> None:
        """Record the decision, and leave the strategy's dataframe in `dk`."""
        self._journal.add(data.frame, dk, decision)
        with _only_logged(f"{data.pair}'s decision cannot be recorded"):
            self._note(data, decision, self._positions(data)(len(data.frame) - 1).side)
        seconds = (
            time.monotonic() - self._saved[0],
            (time.time() - self._saved[1]) / self._host.base_tf_seconds,
        )
        if seconds[0] > _SAVE_EVERY_SECONDS or seconds[1] > _SAVE_EVERY_CANDLES:
            self._save()

    def _check_first_candle(self, data: PairData, candles: pd.DataFrame) -> None:
        if self._candles.is_young(data.pair):
            check_young_pair(data, self._settings)
        else:
            check_history(data, self._settings, self._strategy, self._needed_candles)
        self._own_signals(data, candles)  # which names a hook that returns nothing

    def _own_signals(self, data: PairData, candles: pd.DataFrame) -> pd.DataFrame:
        """Return the strategy's signals while the agent waits."""
        waiting = while_waiting(self._strategy, data.frame, data.pair)
        indicators = indicators_given(self._strategy, candles[OHLCV], data.pair, lambda _: waiting)
        return signals_of(self._strategy, indicators, data.pair)

    def _with_funding_and_conditions(self, data: PairData) -> PairData:
        candles, n_actions = data.frame[OHLCV], len(self._adapter.orders)
        known = data.pair, candles, lambda _: data.frame, candles["date"].iloc[0]
        return read_pair(self._strategy, self._settings, n_actions, *known).data

    def _positions(self, data: PairData) -> Positions:
        """They are as at each close, so a restart within a candle gives the same action."""
        dates = data.frame["date"]
        since = dates.iloc[max(len(dates) - _REMEMBERED_CANDLES, 0)].to_pydatetime()
        trades = Trade.get_trades_proxy(pair=data.pair, is_open=True)
        trades += Trade.get_trades_proxy(pair=data.pair, is_open=False, close_date=since)
        records = [(record, trade) for trade in trades if (record := trade_record(trade)).fills]

        def position(row: int) -> Position:
            close, price = data.closes[row], data.candles["close"][row]
            for record, trade in records:
                if record.is_open_at(close):
                    stake = trade_stake(self._strategy, trade, self._stake)
                    return position_at([record], close, price, data.rules, stake)
            return Position()

        return position

    def _note(self, data: PairData, decision: Decision, side: int) -> None:
        pair, request, wanted, hindrance = data.pair, decision.request, side, ""
        executes = self._settings.rl.executes
        if executes or (request and decision.do_predict == ACTED):
            wanted = wanted_side(decision.action, side, data.rules, self._adapter.orders)
            if wanted != side:
                hindrance = self._readiness.guard.obstacle(pair, "exit" if side else "entry")
                now = datetime.now(UTC)
                hindrance = hindrance or obstacle(self._strategy, pair, side, wanted, now)
            if (
                request
                and not (executes or self._book)
                and side == FLAT
                and wanted != FLAT
                and isinstance(self._strategy, ReinforgeStrategyBase)
            ):
                self._strengths[pair] = entry_strength(
                    request, self._settings, self._adapter.user_env(pair)
                )
        stake = position_stake(self._strategy, pair, self._stake)
        if side != FLAT:
            self._record.resize_entry(pair, stake / self._stake)
        row = DecisionRow(
            date=data.frame["date"].iloc[-1],
            close=data.candles["close"][-1],
            window=request.model.train_end if request else 0,
            usable=decision.do_predict == ACTED,
            side=side,
            action=decision.action,
            wanted=wanted,
            obstacle=hindrance,
            forecast=decision.insights.get(EXPECTED, np.nan),
            open_funding=open_funding(pair),
            **decision.order.columns(data.rules, stake),
            **{name: values[-1] for name, values in fill_columns(data, self._stake).items()},
        )
        if self._book:
            row = row._replace(**self._book.reasons.get(pair, {}))
        self._record.note(data, row, request.model if request else None)

    def _save(self) -> None:
        self._saved = time.monotonic(), time.time()
        with _only_logged("The predictions and records cannot be saved"):
            self._journal.save()
            paper = self._book.paper if self._book else self._paper
            periods = paper.alarm.periods if paper else []
            stood_aside = self._settings.rl.edge_alarm == "stand_aside"
            self._record.save([period.describe(stood_aside) for period in periods])

    def _describe(self) -> RunInfo:
        strategy, config = self._strategy, self._strategy.config
        wallet = (strategy.wallets and strategy.wallets.get_starting_balance()) or self._stake
        tradable = 1 if "available_capital" in config else config["tradable_balance_ratio"]
        return RunInfo(
            id="live",
            kind="live",
            started=time.time(),
            complete=True,
            strategy=strategy.get_strategy_name(),
            settings=self._settings.model_dump(mode="json", exclude_unset=True),
            wallet=wallet,
            untradable=wallet / tradable - wallet,
            stake=self._stake,
            currency=strategy.config["stake_currency"],
        )

    def _predict(self, request: PredictionRequest) -> pd.DataFrame:
        return self._adapter.predict(self._kitchens[request.data.pair], request)


@contextmanager
def _only_logged(what: str) -> Iterator[None]:
    """A full disk, or any other fault in the bookkeeping, must not keep a trade from its exit."""
    try:
        yield
    except Exception as error:
        logger.error("%s: %s", what, error, exc_info=not isinstance(error, OSError))
