"""A freqtrade backtest: the walk forward of each pair, and the loop that then follows it."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd
from freqtrade.enums import RunMode
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.loggers import error_console
from freqtrade.optimize.backtesting import Backtesting

from reinforge.data.lookahead import LookaheadCheck
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.freqai.backtest.chart import save_chart_columns
from reinforge.freqai.backtest.follower import PairFollower, PairPredictions
from reinforge.freqai.backtest.halts import halting, halts_in_book
from reinforge.freqai.backtest.heap import keep_freed_memory
from reinforge.freqai.backtest.loop import following
from reinforge.freqai.backtest.record import describe_backtest, save_backtest
from reinforge.freqai.backtest.simulated import SimulatedPositions
from reinforge.freqai.errors import as_freqtrade_errors
from reinforge.freqai.features.kept import KeptFeatures
from reinforge.freqai.inputs.feature_check import check_features
from reinforge.freqai.inputs.frames import (
    OHLCV,
    add_features,
    add_targets,
    label_of,
    with_predictions,
    without_features,
)
from reinforge.freqai.inputs.pair_data import StrategyData, read_pair
from reinforge.freqai.inputs.rules import starting_wallet, warn_of_another_fee
from reinforge.freqai.inputs.signals import indicators_given
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.io.files import locked, pair_slug
from reinforge.models.model import POOLED, TrainedModel
from reinforge.models.training_data import TrainingData, TrainingRequest
from reinforge.parallel.forks import run_in_forks
from reinforge.records.run import RunInfo
from reinforge.trading.inference import CONFIDENCE, INSIGHTS, PredictionRequest
from reinforge.trading.trader import Period
from reinforge.training.progress import tracked
from reinforge.walkforward.book_walk import walk_book
from reinforge.walkforward.jobs import TrainingSequence, train_in_parallel, trains_in_parallel
from reinforge.walkforward.pair_walk import walk_pair
from reinforge.walkforward.runs import begin_run, run_folder
from reinforge.walkforward.walk import WalkForward, WindowModel, pool_members
from reinforge.walkforward.windows import Window

logger = logging.getLogger(__name__)

_TICK_COLUMNS = [f"{name}_count" for name in ("open", "high", "low", "close", "max")]


class Backtest:
    def __init__(
        self, adapter: Adapter, backtesting: Backtesting | None, dk: FreqaiDataKitchen
    ) -> None:
        """Without `backtesting`, as when a script calls the strategy, no loop follows."""
        self._adapter, self._strategy = adapter, adapter.strategy
        self._config = adapter.strategy.config
        periods = zip(dk.training_timeranges, dk.backtesting_timeranges, strict=True)
        self._walk = WalkForward(
            adapter.settings,
            adapter.root,
            adapter.recipe,
            [
                Window(int(train.startts), int(train.stopts), int(trade.stopts))
                for train, trade in periods
            ],
            self._train,
            has_other_pairs=len(self._strategy.dp.current_whitelist()) > 1,
            reward_columns=list(adapter.trainer.user_code.reward_columns.values()),
            given=adapter.given_models.__getitem__ if adapter.given_models else None,
            has_own_training=bool(adapter.own_training),
        )
        self._action_orders = None if adapter.settings.rl.sized else adapter.orders
        self._kitchens: dict[str, FreqaiDataKitchen] = {}
        self._sources: dict[str, StrategyData | None] = {}  # None for a pair with unusable data
        self._check, self._features = LookaheadCheck(), KeptFeatures(self._strategy)
        self._has_begun = False
        self._pool: list[WindowModel] | None = None
        self._legs: dict[str, PairPredictions] = {}  # of a portfolio, until each pair's turn
        self._plans: dict[str, PairPredictions] = {}
        self._returned: dict[str, pd.DataFrame] = {}  # what each pair's `start` gave the strategy
        self._info: RunInfo | None = None
        if backtesting is None:
            return
        keep_freed_memory()
        # After an earlier backtest, as in FreqUI, it would hide the last candle of each pair.
        backtesting.dataprovider._set_dataframe_max_date(None)
        if self._config["runmode"] == RunMode.BACKTEST:
            self._info = describe_backtest(adapter)
            begin_run(adapter.root, self._info)
        is_pickled = self._config["runmode"] == RunMode.HYPEROPT
        if is_pickled and adapter.has_own_predict:
            logger.warning(
                "Hyperopt's workers cannot call your predict, so its agents see the simulator's "
                "position. Backtest the result to see its real trades."
            )
            vars(backtesting)["backtest"] = partial(_followed_backtest, backtesting, {})
        elif is_pickled:
            vars(backtesting)["backtest"] = partial(_followed_backtest, backtesting, self._plans)
        else:
            vars(backtesting)["backtest"] = partial(self._run, backtesting)

    def predict_pair(self, frame: pd.DataFrame, dk: FreqaiDataKitchen) -> None:
        """Walk forward through the pair, and leave the strategy's dataframe in `dk`."""
        pair, host = dk.pair, self._adapter.host
        self._kitchens[pair] = dk
        warn_of_another_fee(self._strategy, pair)
        with closing(self._adapter.trainer):
            if not self._has_begun:
                self._has_begun = True
                self._read_ahead(pair, frame)
                self._read(pair, frame)
                self._train_ahead()
                self._pool = self._train_pool() if self._adapter.settings.rl.pooled else None
                if self._adapter.settings.rl.portfolio and self._pool:
                    self._legs = self._walk_book(self._pool)
            source = self._read(pair, frame)
            plan = source and self._plan(source)
        del self._sources[pair]
        if pair == self._strategy.dp.current_whitelist()[-1]:  # hyperopt never comes to `_run`
            self._features.trim()

        if source and plan and (windows := plan.windows):
            dk.full_df = pd.concat([window.predictions for window in windows], ignore_index=True)
            host.backtesting_fit_live_predictions(dk)
            insights = dk.full_df[["date", *INSIGHTS]]
            dk.full_df = dk.full_df.drop(columns=INSIGHTS)  # FreqAI would put 0 for the unknown
            dk.fill_predictions(without_features(source.data.frame))
            dk.return_dataframe = dk.return_dataframe.merge(insights, how="left", on="date")
            self._plans[pair] = replace(plan, source=replace(source, data=source.data.paged_out()))
            self._returned[pair] = dk.return_dataframe.copy(deep=False)
        else:
            features = (
                source.data.frame
                if source
                else add_features(dk, self._strategy, prediction_dataframe=frame)
            )
            label = label_of(add_targets(self._strategy, features, pair))
            dk.return_dataframe = with_predictions(features, label, 0.0, 0, self._config)

    def _plan(self, source: StrategyData) -> PairPredictions | None:
        adapter, pair = self._adapter, source.data.pair
        if adapter.settings.rl.portfolio:
            return self._legs.pop(pair, None)
        models = self._walk.models(pair, [source.data]) if self._pool is None else self._pool
        with self._locked(pair):
            result = walk_pair(self._walk, source.data, models, self._predict, self._action_orders)
        paper = {} if adapter.settings.rl.edge_alarm == "off" else result.paper_days()
        known = adapter.settings, adapter.orders, adapter.user_env(pair)
        halted, accounts = result.account.halted, result.account.accounts
        simulated = None if adapter.settings.rl.executes else SimulatedPositions(accounts)
        return PairPredictions(source, result.windows, *known, paper, halted, (), simulated)

    def _walk_book(self, models: list[WindowModel]) -> dict[str, PairPredictions]:
        """Walk all pairs at once, in the simulator. Return each one's part."""
        settings, sources, halts = self._adapter.settings, [], []
        for source in filter(None, map(self._read, sorted(self._strategy.dp.current_whitelist()))):
            if (halted := halts_in_book(self._walk, source.data, models)) is not None:
                sources.append(source)
                halts.append(halted)
        if not sources:
            return {}
        wallet = starting_wallet(self._config, settings.rl)
        most = self._strategy.max_open_trades
        slots = int(most) if 0 < most < len(sources) else None
        book = walk_book([source.data for source in sources], models, settings, wallet, slots)
        paper = {} if settings.rl.edge_alarm == "off" else book.paper_days()
        periods = [Period(window.train_end, window.trade_end, model) for window, model, _ in models]
        known = settings, self._adapter.orders, None, paper
        return {
            source.data.pair: PairPredictions(source, book.windows(n), *known, halts[n], periods)
            for n, source in enumerate(sources)
        }

    def _read(self, pair: str, passed: pd.DataFrame | None = None) -> StrategyData | None:
        """Return a pair's data. `passed` is its frame if the strategy has handed that over."""
        if pair in self._sources:
            return self._sources[pair]
        self._sources[pair] = None
        try:
            self._sources[pair] = self._computed(pair, passed)
        except DataError as error:
            self._walk.fail(pair, None, error)
        if self._info and (source := self._sources[pair]):
            check_features(self._strategy, source.data, None, self._check, self._features.findings)
        return self._sources[pair]

    def _computed(self, pair: str, passed: pd.DataFrame | None) -> StrategyData:
        return read_backtest_pair(self._adapter, self._kitchen(pair), passed, self._features)

    def _read_ahead(self, first: str, passed: pd.DataFrame) -> None:
        """With `n_jobs`, have copies of this process compute, check and keep all features."""
        settings, whitelist = self._adapter.settings, self._strategy.dp.current_whitelist()
        if settings.rl.n_jobs == 1 or not self._features.would_keep(first, passed):
            return
        # In the order in which `_read` meets them, since a pair's place decides its check's cuts.
        others = pool_members(whitelist, settings) if settings.rl.pooled else sorted(whitelist)
        pairs = list(dict.fromkeys([first, *others, *whitelist]))

        def keep(index: int) -> None:
            data = self._computed(pairs[index], None if index else passed).data
            if self._info:
                self._features.findings(data, index)

        run_in_forks(keep, len(pairs), settings.rl.n_jobs)

    def _train_ahead(self) -> None:
        """With `n_jobs`, train and store every pair's windows before the walk comes to them."""
        adapter, settings = self._adapter, self._adapter.settings
        if not trains_in_parallel(settings):
            return
        if adapter.own_training:
            logger.warning(
                "n_jobs: windows and pairs train one at a time, because your %s must run in this "
                "process.",
                " and ".join(adapter.own_training),
            )
            return
        names = [POOLED] if settings.rl.pooled else sorted(self._strategy.dp.current_whitelist())
        with ExitStack() as locks:

            def sequences() -> Iterator[TrainingSequence]:
                for name in names:
                    if pairs := self._pool_pairs() if name == POOLED else self._paged_out(name):
                        locks.enter_context(self._locked(name))
                        yield from self._walk.sequences(name, pairs)

            def prepare(request: TrainingRequest) -> TrainingData:
                return adapter.prepare(request, self._history())

            trained = train_in_parallel(sequences(), adapter.trainer, adapter.root, prepare)
            total = len(names) * len(self._walk.windows)
            for done in tracked(trained, total, "Windows", error_console, settings.rl.progress_bar):
                self._walk.store(*done)

    def _paged_out(self, pair: str) -> list[PairData]:
        """Read a pair whose turn may be far off."""
        if not (source := self._read(pair)):
            return []
        self._sources[pair] = source = replace(source, data=source.data.paged_out())
        return [source.data]

    def _train_pool(self) -> list[WindowModel]:
        pairs = self._pool_pairs()
        with self._locked(POOLED):
            return list(self._walk.models(POOLED, pairs))

    def _pool_pairs(self) -> list[PairData]:
        members = pool_members(self._strategy.dp.current_whitelist(), self._adapter.settings)
        self._walk.has_other_pairs |= len(members) > 1
        pairs = [source.data for source in map(self._read, members) if source]
        if not pairs:
            raise DataError(f"No pair of the pool can be trained on. {self._walk.skipped[0]}")
        return pairs

    def _train(self, request: TrainingRequest) -> TrainedModel:
        return self._adapter.train(self._kitchen(request.name), request, self._history())

    def _history(self) -> dict[str, pd.DataFrame]:
        return {pair: source.data.frame for pair, source in self._sources.items() if source}

    def _predict(self, request: PredictionRequest) -> pd.DataFrame:
        return self._adapter.predict(self._kitchen(request.data.pair), request)

    def _kitchen(self, name: str) -> FreqaiDataKitchen:
        if name not in self._kitchens:
            self._kitchens[name] = FreqaiDataKitchen(self._config, False, name)
        return self._kitchens[name]

    def _locked(self, name: str) -> AbstractContextManager[None]:
        """A second run on this identifier waits, and then finds the windows cached."""
        return locked(self._adapter.root / "locks" / f"{pair_slug(name)}.lock")

    def _run(
        self,
        backtesting: Backtesting,
        processed: dict[str, pd.DataFrame],
        start_date: datetime,
        end_date: datetime,
    ) -> Any:
        """Stands in for `backtesting.backtest`, once."""
        del vars(backtesting)["backtest"]
        if backtesting.strategy is not self._strategy:  # FreqUI uses one backtester for many
            return backtesting.backtest(processed, start_date, end_date)
        candles = {pair: frame[OHLCV] for pair, frame in processed.items()}
        own_predict = self._predict if self._adapter.has_own_predict else None
        with as_freqtrade_errors():
            self._walk.check_something_traded(len(self._plans))
            if self._walk.skipped:
                logger.warning("Windows skipped:\n%s", "\n".join(self._walk.skipped))
            with (
                following(backtesting, self._plans, own_predict) as followers,
                halting(backtesting, self._plans, candles),
            ):
                result = backtesting.backtest(processed, start_date, end_date)
            if self._info:
                first_rows = {
                    pair: max(backtesting.required_startup, frame["date"].searchsorted(start_date))
                    for pair, frame in candles.items()
                }
                unfollowed = sum(
                    self._count_unfollowed(each, candles[pair]) for pair, each in followers.items()
                )
                facts = {
                    **self._check.findings._asdict(),
                    "skipped": self._walk.skipped,
                    "cautions": [*self._check.findings.cautions, *self._walk.cautions],
                    "unfollowed_candles": unfollowed,
                }
                info = self._info.model_copy(update=facts)
                folder = run_folder(self._adapter.root, info)
                for pair, follower in followers.items():
                    save_chart_columns(folder, self._returned[pair], follower)
                save_backtest(self._adapter, info, candles, first_rows, followers)
        self._features.trim()
        self._plans.clear()
        self._returned.clear()
        return result

    def _count_unfollowed(self, follower: PairFollower, candles: pd.DataFrame) -> int:
        source = follower.plan.source
        if not (follower.has_diverged and source.reads_earlier_actions):
            return 0
        real = self._returned[follower.pair].assign(
            **{source.columns.label: follower.actions, CONFIDENCE: follower.confidences}
        )
        return follower.count_other_signals(
            indicators_given(self._strategy, candles, follower.pair, lambda _: real)
        )


def read_backtest_pair(
    adapter: Adapter,
    dk: FreqaiDataKitchen,
    passed: pd.DataFrame | None = None,
    kept: KeptFeatures | None = None,
) -> StrategyData:
    """Read the kitchen's pair from the data folder, unless the strategy has `passed` its frame."""
    strategy = adapter.strategy
    candles = strategy.dp.get_pair_dataframe(dk.pair) if passed is None else passed[OHLCV]
    if candles.empty:
        raise DataError(
            "It has no candles in the timerange. Get them with `freqtrade download-data`."
        )

    def features_of(frame: pd.DataFrame) -> pd.DataFrame:
        if passed is not None:  # less what the backtester has left in it, which no bot has
            frame = passed.drop(
                columns=[x for x in _TICK_COLUMNS if x in passed and x not in frame]
            )
        if kept:
            return kept.features(dk, frame)
        return add_features(dk, strategy, prediction_dataframe=frame)

    return read_pair(strategy, adapter.settings, len(adapter.orders), dk.pair, candles, features_of)


def _followed_backtest(
    backtesting: Backtesting, plans: dict[str, PairPredictions], **arguments: Any
) -> Any:
    """Stands in for `backtesting.backtest` in each of hyperopt's epochs."""
    exchange, client = backtesting.exchange, backtesting.exchange._api
    # Hyperopt has dropped the client, and rounding an amount asks it how.
    exchange._api = client or SimpleNamespace(precisionMode=backtesting.precision_mode)
    try:
        with following(backtesting, plans), halting(backtesting, plans, arguments["processed"]):
            return type(backtesting).backtest(backtesting, **arguments)
    finally:
        exchange._api = client
