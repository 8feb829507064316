"""A running bot's side of FreqAI. The decisions themselves are the core's `Bot`'s.

It stands in for FreqAI's own loop, which shows the agent neither its past nor its position, skips
the first candle after a restart, and cannot interrupt a training.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
from freqtrade.exceptions import FreqtradeException
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.persistence import Trade

from reinforge.bot.bot import ACTED, NO_MODEL, Bot, Decision
from reinforge.bot.paper import PaperTrading
from reinforge.bot.record import DecisionRow, LiveRecord
from reinforge.data.candles import date_of, read_candles
from reinforge.data.impact import fill_columns, with_impact
from reinforge.data.pair import PairData
from reinforge.data.signals import signal_bits
from reinforge.errors import DataError, ReinforgeError, SettingsError
from reinforge.freqai.adapter import Adapter
from reinforge.freqai.frames import OHLCV, add_features, label_of
from reinforge.freqai.live.history import CandleHistory
from reinforge.freqai.live.journal import Journal
from reinforge.freqai.live.startup import check_history, prepare_to_trade, warm_up
from reinforge.freqai.pair_data import read_pair, while_waiting
from reinforge.freqai.rules import exchange_tick, full_stake, rules_for
from reinforge.freqai.signals import indicators_given, signals_of
from reinforge.freqai.slices import Slice, latest_tags, make_slice
from reinforge.freqai.strategy import ReinforgeStrategyBase, strongest_first
from reinforge.freqai.trades import obstacle, trades_since
from reinforge.records.run import RunInfo
from reinforge.records.trades import position_at
from reinforge.sim.actions import FLAT
from reinforge.sim.observations import Position
from reinforge.walkforward.inference import (
    INSIGHTS,
    LABEL,
    Positions,
    PredictionRequest,
    entry_strength,
    wanted_side,
)
from reinforge.walkforward.model import POOLED, TrainedModel
from reinforge.walkforward.training_data import TrainingRequest
from reinforge.walkforward.walk import pool_members
from reinforge.walkforward.windows import buffered, train_seconds

logger = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS, _SAVE_EVERY_CANDLES = 15 * 60, 48  # whichever comes first
_REMEMBERED_CANDLES = 256  # no earlier position bears on an action


class LiveBot:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._host, self._settings = adapter, adapter.host, adapter.settings
        self._strategy = strategy = adapter.strategy
        self._needed_candles = prepare_to_trade(adapter)
        warm_up()
        self._paper: PaperTrading | None = None
        if adapter.settings.rl.edge_alarm != "off":
            action_orders = None if adapter.settings.rl.sized else adapter.orders
            self._paper = PaperTrading(
                adapter.root, self._predict, self._with_funding_and_conditions, action_orders
            )
        notify = partial(strategy.dp.send_msg, always_send=True)
        self._bot = Bot(
            adapter.settings, adapter.root, self._train, self._predict, notify, self._paper
        )
        self._history = CandleHistory(strategy, train_seconds(adapter.settings))
        self._journal = Journal(self._host)
        self._stake = full_stake(strategy.config)
        self._record = LiveRecord(adapter.root, adapter.settings, self._describe(), trades_since)
        self._saved = time.monotonic(), time.time()
        self._kitchens: dict[str, FreqaiDataKitchen] = {}  # of each pair's present candle
        self._failing_since: dict[str, pd.Timestamp] = {}
        self._strengths: dict[str, float] = {}  # of the entries that the agent asks for
        self._slices: dict[str, Slice] = getattr(strategy, "_slices", {})
        self._refusal: ReinforgeError | None = None
        vars(strategy)["analyze"] = partial(self._analyze, strategy.analyze)

    def on_candle(self, candles: pd.DataFrame, dk: FreqaiDataKitchen) -> None:
        """Decide on the pair's last candle, and leave the strategy's dataframe in `dk`."""
        date = candles["date"].iloc[-1]
        self._strengths.pop(dk.pair, None)
        try:
            self._handle(candles, dk)
            self._failing_since.pop(dk.pair, None)
        except SettingsError as error:
            self._refusal = error
            raise
        except Exception:
            if self._failing_since.setdefault(dk.pair, date) == date:
                raise  # freqtrade tries again in each loop, and the fault may pass
            logger.exception(
                "%s has failed for more than a candle, as if it had no model.", dk.pair
            )
            self._slices.pop(dk.pair, None)  # so that the strategy's own exits apply, at once
            status = np.where(candles["date"] == date, NO_MODEL, 0)
            labels = dict.fromkeys(dk.label_list or [LABEL], 0) | dict.fromkeys(INSIGHTS, np.nan)
            dk.return_dataframe = candles.assign(do_predict=status, **labels)

    def stop(self) -> None:
        self._bot.stop()
        self._save()

    def _analyze(self, original: Callable[[list[str]], None], pairs: list[str]) -> None:
        """Wraps this one strategy's `analyze`, which freqtrade calls before it places any order."""
        original(pairs)
        if self._refusal:  # freqtrade only logs what a strategy raises, and runs on
            raise FreqtradeException(f"The bot stops, and leaves its trades open. {self._refusal}")
        is_contested = (
            len(self._strengths) > self._strategy.max_open_trades - Trade.get_open_trade_count()
        )
        if is_contested and isinstance(self._strategy, ReinforgeStrategyBase):
            pairs[:] = strongest_first(pairs, self._strengths)  # it enters in this list's order

    def _handle(self, candles: pd.DataFrame, dk: FreqaiDataKitchen) -> None:
        host, pair, strategy = self._host, dk.pair, self._strategy
        host.dd.current_candle = max(host.dd.current_candle, candles["date"].iloc[-1])
        host.track_current_candle()
        frame = add_features(
            dk, strategy, prediction_dataframe=candles, do_corr_pairs=host.get_corr_dataframes
        )
        if host.corr_pairlist:
            frame = host.cache_corr_pairlist_dfs(frame, dk)
        dk.label_list = [label_of(frame)]
        rules = rules_for(strategy, pair, self._settings.rl)
        prices = read_candles(frame, exchange_tick(strategy, pair), pair)
        data = PairData(pair, frame, prices, rules, stake=self._stake)
        data = with_impact(data, self._settings.rl)
        if pair not in self._kitchens:
            self._check_first_candle(data, candles)
        self._kitchens[pair] = dk

        if rules.execution_candles:
            signals = self._own_signals(data, candles)
            # Indicators are not yet right on the first rows, whose signals a long stop may reach.
            settled = min(strategy.startup_candle_count, len(frame) - 1)
            data = replace(data, signals=signal_bits(signals, rules, settled))

        positions = self._positions(data)
        is_listed = pair in strategy.dp.current_whitelist()
        decision = self._bot.decide(data, positions, self._adapter.recipe, time.time(), is_listed)
        if rules.execution_candles:
            held, tags = decision.order.side * decision.order.exposure, latest_tags(signals)
            self._slices[pair] = make_slice(data.closes[-1], held, decision.action, tags, row=-1)
        self._journal.add(frame, dk, decision)
        self._note(data, decision, positions(len(frame) - 1).side)
        seconds = (
            time.monotonic() - self._saved[0],
            (time.time() - self._saved[1]) / host.base_tf_seconds,
        )
        if seconds[0] > _SAVE_EVERY_SECONDS or seconds[1] > _SAVE_EVERY_CANDLES:
            self._save()

    def _check_first_candle(self, data: PairData, candles: pd.DataFrame) -> None:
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
        trades = trades_since(data.pair, dates.iloc[max(len(dates) - _REMEMBERED_CANDLES, 0)])

        def position(row: int) -> Position:
            return position_at(
                trades, data.closes[row], data.candles["close"][row], data.rules, self._stake
            )

        return position

    def _note(self, data: PairData, decision: Decision, side: int) -> None:
        pair, request, wanted, hindrance = data.pair, decision.request, side, ""
        executes = self._settings.rl.executes
        if executes or (request and decision.do_predict == ACTED):
            wanted = wanted_side(decision.action, side, data.rules, self._adapter.orders)
            if wanted != side:
                hindrance = obstacle(self._strategy, pair, side, wanted, datetime.now(UTC))
            if (
                request
                and not executes
                and side == FLAT
                and wanted != FLAT
                and isinstance(self._strategy, ReinforgeStrategyBase)
            ):
                self._strengths[pair] = entry_strength(
                    request, self._settings, self._adapter.user_env(pair)
                )
        row = DecisionRow(
            date=data.frame["date"].iloc[-1],
            close=data.candles["close"][-1],
            window=request.model.train_end if request else 0,
            usable=decision.do_predict == ACTED,
            side=side,
            action=decision.action,
            wanted=wanted,
            obstacle=hindrance,
            **decision.order.columns(data.rules, self._stake),
            **{name: values[-1] for name, values in fill_columns(data, self._stake).items()},
        )
        self._record.note(data, row)

    def _save(self) -> None:
        self._saved = time.monotonic(), time.time()
        try:
            self._journal.save()
            periods = self._paper.alarm.periods if self._paper else []
            stood_aside = self._settings.rl.edge_alarm == "stand_aside"
            self._record.save([period.describe(stood_aside) for period in periods])
        except OSError as error:  # a full disk must not keep a trade from its exit
            logger.error("The predictions and records cannot be saved: %s", error)

    def _describe(self) -> RunInfo:
        strategy = self._strategy
        return RunInfo(
            id="live",
            kind="live",
            started=time.time(),
            complete=True,
            strategy=strategy.get_strategy_name(),
            settings=self._settings.model_dump(mode="json", exclude_unset=True),
            wallet=(strategy.wallets and strategy.wallets.get_starting_balance()) or self._stake,
            stake=self._stake,
            currency=strategy.config["stake_currency"],
        )

    def _predict(self, request: PredictionRequest) -> pd.DataFrame:
        return self._adapter.predict(self._kitchens[request.data.pair], request)

    def _train(self, name: str, end: int, previous: TrainedModel | None) -> TrainedModel:
        host, settings, whitelist = (
            self._host,
            self._settings,
            self._strategy.dp.current_whitelist(),
        )
        members = pool_members(whitelist, settings) if name == POOLED else [name]
        self._history.keep_only({*whitelist, *members, *host.corr_pairlist})
        pairs = []
        for pair in members:
            try:
                pairs.append(self._training_rows(pair, end))
            except DataError as error:
                if pair == members[-1] and not pairs:
                    raise
                logger.warning("The pool trains without %s. %s", pair, error)

        recipe = self._adapter.recipe.with_data(pairs, settings)
        request = TrainingRequest(name, pairs, end, recipe, previous=previous)
        host.train_timer("start")
        with closing(self._adapter.trainer):
            model = self._adapter.train(FreqaiDataKitchen(host.config, True, name), request)
        host.train_timer("stop", name)
        if host.freqai_info.get("write_metrics_to_disk"):
            host.dd.save_metric_tracker_to_disk()
        return model

    def _training_rows(self, pair: str, end: int) -> PairData:
        strategy, start = self._strategy, end - train_seconds(self._settings)
        dk, own = FreqaiDataKitchen(strategy.config, True, pair), self._history.before(pair, end)
        others = {
            name: self._history.before(name, end)
            for name in self._host.corr_pairlist
            if name != pair
        }
        candles = own[strategy.config["timeframe"]]
        if candles.empty:
            raise DataError(f"The exchange has no candles of {pair} to train on.")

        def features_of(passed: pd.DataFrame) -> pd.DataFrame:
            return add_features(
                dk,
                strategy,
                corr_dataframes=others,
                base_dataframes=own,
                prediction_dataframe=passed,
            )

        n_actions = len(self._adapter.orders)
        data = read_pair(
            strategy, self._settings, n_actions, pair, candles, features_of, date_of(start)
        ).data
        return data.take(
            data.rows_between(*buffered(start, end, self._settings, data.rules.candle_minutes))
        )
