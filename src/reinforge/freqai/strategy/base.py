"""A strategy that does what the agent says. A subclass adds only features and risk limits."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, TypeGuard
from uuid import uuid4

from freqtrade.constants import Config
from freqtrade.enums import TRADE_MODES, ExitType, SignalDirection, TradingMode
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.persistence import LocalTrade, Order, Trade
from freqtrade.strategy import IStrategy
from freqtrade.strategy.strategy_wrapper import strategy_safe_wrapper
from pandas import DataFrame, Series
from pandas.errors import PerformanceWarning

from reinforge.data.candles import PRICES, RAW_PRICES
from reinforge.data.signals import SIGNALS
from reinforge.freqai.inputs.funding import FundingHistory
from reinforge.freqai.inputs.limits import is_large_enough
from reinforge.freqai.inputs.price_steps import speed_up_price_steps
from reinforge.freqai.internals import TAGS, is_forced
from reinforge.freqai.strategy.book import BookOrders
from reinforge.freqai.strategy.slices import Slice, orders_since
from reinforge.freqai.strategy.stakes import Stakes
from reinforge.settings.fields import plain
from reinforge.settings.rl import RLSettings, asks_for_portfolio
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT
from reinforge.trading.inference import BELIEF, CONFIDENCE, EXPECTED, LABEL, MODEL_AGE, STANDS_ASIDE

NO_MODEL_EXIT = "no_model"  # an exit's reason
_BOOK_STOPLOSS = -0.8  # of a leg's margin: only ahead of a liquidation within a candle
_NO_MODEL = 2  # `do_predict` when the model has expired or is missing


class ReinforgeStrategyBase(IStrategy):
    """Goes short too in futures mode, unless a subclass sets `can_short` itself.

    With fewer free slots than entries, the strongest entries get them. With the action space
    "execution", the subclass gives the signals, and the agent fills them in slices. A portfolio
    gives each pair an amount to hold.
    """

    INTERFACE_VERSION = 3
    process_only_new_candles = True
    use_exit_signal = True
    minimal_roi: dict = {}
    stoploss = -0.05
    plot_config: dict = {
        "main_plot": {},
        "subplots": {
            "Action": {LABEL: {"color": "#2563b0", "type": "bar"}},
            "Confidence": {CONFIDENCE: {"color": "#1d8a4e"}, STANDS_ASIDE: {"color": "#b0322a"}},
            "Expected return": {EXPECTED: {"color": "#c77700"}},
            "Belief in an edge": {BELIEF: {"color": "#8250b8"}},
            "Model age, hours": {MODEL_AGE: {"color": "#8a93a0"}},
        },
    }

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        speed_up_price_steps()
        self._rl_settings: RLSettings | None = None
        self._slices: dict[str, Slice] = {}  # each pair's latest, for execution
        self._book: BookOrders | None = None  # while a backtest or a bot trades a portfolio
        self._funding = FundingHistory()
        if not self._chooses("can_short"):
            self.can_short = config.get("trading_mode") == TradingMode.FUTURES
        # freqtrade would repeat a day-old result after the model's code or the candles changed.
        # It knows a result by the strategy's config.
        config["reinforge_run"] = uuid4().hex
        # Read as it is written, since the model has not yet validated the config.
        written = config.get("freqai", {}).get("rl_config", {})
        is_book = asks_for_portfolio(written)
        is_sized = is_book or plain(str(written.get("action_space"))) in ("target", "execution")
        if is_book and not self._chooses("stoploss"):
            self.stoploss = _BOOK_STOPLOSS
        self.position_adjustment_enable |= is_sized
        is_custom = type(self).custom_stake_amount is not IStrategy.custom_stake_amount
        self._stakes = Stakes(config, is_custom)
        self._stakes.vary &= not is_book
        if is_sized:  # a subclass's own callbacks still run, inside these
            self.__dict__["custom_stake_amount"] = self._entry_stake
            if self._stakes.vary and config.get("runmode") in TRADE_MODES:
                self.__dict__["order_filled"] = self._after_fill

    def funding_rates(self, dataframe: DataFrame, pair: str) -> Series:
        """Return the funding rate that a long paid at each candle's open, or since the last one.

        It is 0 where none was paid, and on spot, and NaN before the pair's first known payment.
        A bot fetches as much history as its training needs, which `self.dp` does not hold.
        """
        rates = self._funding.by_candle(self, pair, dataframe["date"])
        return Series(rates, dataframe.index)

    def feature_engineering_standard(
        self, dataframe: DataFrame, metadata: dict, **kwargs: Any
    ) -> DataFrame:
        with _few_more_columns():
            dataframe[RAW_PRICES] = dataframe[PRICES]
        return dataframe

    def set_freqai_targets(self, dataframe: DataFrame, metadata: dict, **kwargs: Any) -> DataFrame:
        with _few_more_columns():
            dataframe[LABEL] = 0
        return dataframe

    def populate_indicators(self, dataframe: DataFrame, metadata: dict) -> DataFrame:
        return self.freqai.start(dataframe, metadata, self)

    def populate_entry_trend(self, dataframe: DataFrame, metadata: dict) -> DataFrame:
        action = _actions(dataframe)
        sized = self._rl.sized
        dataframe["enter_long"] = (action > 0 if sized else action == ENTER_LONG).astype(int)
        dataframe["enter_short"] = (action < 0 if sized else action == ENTER_SHORT).astype(int)
        for side in ("long", "short"):
            dataframe.loc[dataframe[f"enter_{side}"] == 1, "enter_tag"] = f"agent_{side}"
        return dataframe

    def populate_exit_trend(self, dataframe: DataFrame, metadata: dict) -> DataFrame:
        if self._rl.executes:  # a subclass may leave its exits to the stop and the ROI
            return dataframe
        action, unattended = _actions(dataframe), dataframe["do_predict"] == _NO_MODEL
        long, short = action == EXIT_LONG, action == EXIT_SHORT
        if self._rl.sized:
            long, short = action <= 0, action >= 0
        dataframe["exit_long"] = (long | unattended).astype(int)
        dataframe["exit_short"] = (short | unattended).astype(int)
        # A tag replaces the exit's reason, which callbacks compare with freqtrade's usual one.
        dataframe.loc[long | short, "exit_tag"] = ExitType.EXIT_SIGNAL.value
        dataframe.loc[unattended, "exit_tag"] = NO_MODEL_EXIT
        return dataframe

    def leverage(self, *args: Any, **kwargs: Any) -> float:
        return self._rl.leverage

    def adjust_trade_position(
        self, trade: Trade, current_entry_rate: float, current_exit_rate: float, **kwargs: Any
    ) -> float | tuple[float | None, str] | None:
        if self._book:
            return self._book.adjustment(trade, current_entry_rate, current_exit_rate)
        if not self._rl.sized or self._rl.portfolio or trade.has_open_orders:
            return None
        if not (change := self._stake_change(trade)):
            return None
        # The exchange would refuse a smaller order, and a reduction would have cancelled the stop.
        if change > 0:
            rate, amount = current_entry_rate, change * trade.leverage / current_entry_rate
        else:
            rate, amount = current_exit_rate, -change * trade.amount / trade.stake_amount
        return change if self._is_large_enough(trade.pair, amount, rate) else None

    def _adjust_trade_position_internal(
        self, trade: Trade, **arguments: Any
    ) -> tuple[float | None, str]:
        if not self._rl.sized:
            return super()._adjust_trade_position_internal(trade=trade, **arguments)
        # freqtrade would first copy the trade and all its orders, which ours does not change.
        ask = partial(self.adjust_trade_position, trade)
        answer = strategy_safe_wrapper(ask, supress_error=True)(**arguments)
        return answer if isinstance(answer, tuple) else (answer, "")

    def ft_check_timed_out(self, trade: Trade, order: Order, current_time: datetime) -> bool:
        if self._book and self._book.is_outdated(trade, order):
            return True
        return super().ft_check_timed_out(trade, order, current_time)

    def get_entry_signal(
        self, pair: str, timeframe: str, dataframe: DataFrame
    ) -> tuple[SignalDirection | None, str | None]:
        if self._rl.executes and pair not in self._slices:  # it would fill the whole stake at once
            return None, None
        if self._book and not self._book.may_open(pair):
            return None, None
        return super().get_entry_signal(pair, timeframe, self._as_ordered(pair, dataframe))

    def get_exit_signal(
        self, pair: str, timeframe: str, dataframe: DataFrame, is_short: bool | None = None
    ) -> tuple[bool, bool, str | None]:
        return super().get_exit_signal(pair, timeframe, self._as_ordered(pair, dataframe), is_short)

    def _as_ordered(self, pair: str, dataframe: DataFrame) -> DataFrame:
        """Return what a bot is to read its signals from: the book's, or the pair's slice."""
        if dataframe.empty or not (self._book or pair in self._slices):
            return dataframe
        if self._book:
            last = dataframe.iloc[-1]
            own: list[Any] = [int(last.get(name) == 1) for name in SIGNALS]
            own += [tag if isinstance(tag := last.get(name), str) else None for name in TAGS]
            signals = self._book.signals(pair, own, usable=last.get("do_predict") == 1)
        else:
            signals = self._slices[pair].signals()
        row = [dataframe["date"].iloc[-1], *signals]
        return DataFrame([row], columns=["date", *SIGNALS, *TAGS])

    def _chooses(self, name: str) -> bool:
        """Whether a subclass sets that attribute."""
        own = set(type(self).__mro__) - {IStrategy, ReinforgeStrategyBase}
        return any(name in vars(cls) for cls in own)

    @property
    def _rl(self) -> RLSettings:
        # Not a cached_property, whose lock hyperopt could not pickle.
        if self._rl_settings is None:
            self._rl_settings = RLSettings.model_validate(
                self.config["freqai"].get("rl_config", {})
            )
        return self._rl_settings

    def _entry_stake(self, **arguments: Any) -> float:
        """Stands in for `custom_stake_amount`, whose result is the stake of a whole position."""
        pair, proposed = arguments["pair"], arguments["proposed_stake"]
        own = partial(type(self).custom_stake_amount, self)
        if self._book and not is_forced():  # the callback is proposed the book's, and may lower it
            rate, leverage = arguments["current_rate"], arguments["leverage"]
            if not (proposed := self._book.entry_stake(pair, rate, leverage)):
                return 0.0
            arguments["proposed_stake"] = proposed
            return min(
                strategy_safe_wrapper(own, default_retval=proposed)(**arguments) or 0, proposed
            )
        whole = strategy_safe_wrapper(own, default_retval=proposed)(**arguments) or 0.0
        whole = self._stakes.propose(pair, whole, arguments["max_stake"])
        if is_forced():
            return whole
        if self._rl.portfolio:  # no loop of ours decides, as with a bot's stored predictions
            return 0.0
        least, rate = arguments["min_stake"] or 0.0, arguments["current_rate"]
        if self._rl.executes:
            part = self._slices.get(pair)
            stake = max(abs(part.wanted) * whole, min(least, whole)) if part else whole
        else:
            stake = abs(self._wanted_exposure(pair)[0]) * whole
        amount = max(stake, least) * arguments["leverage"] / rate  # freqtrade may raise it so far
        return stake if self._is_large_enough(pair, amount, rate) else 0.0

    def _after_fill(self, trade: Trade, **arguments: Any) -> None:
        """Stands in for `order_filled`, so that the stake is stored before a kill can lose it."""
        self._stakes.of(trade)
        type(self).order_filled(self, trade=trade, **arguments)

    def _stake_change(
        self, trade: LocalTrade, latest: tuple[float, float] | None = None
    ) -> float | None:
        """`latest` is `_wanted_exposure`, if the caller knows it."""
        stake = self._stakes.of(trade)
        if self._rl.executes:
            part = self._slices.get(trade.pair)
            return part.adjustment(trade, stake) if part else None
        exposure, close = latest or self._wanted_exposure(trade.pair)
        wanted = -exposure if trade.is_short else exposure
        change = wanted * stake - trade.stake_amount
        # A smaller change is the exchange's rounding. Closing is left to the exit signal.
        if wanted <= 0 or abs(change) < self._rl.dead_band * stake / 2:
            return None
        # Each fill replaces the stop on the exchange. The agent sees any rest at the next close.
        return None if any(order.safe_filled for order in orders_since(trade, close)) else change

    def _is_large_enough(self, pair: str, amount: float, rate: float) -> bool:
        return not self.dp._exchange or is_large_enough(self.dp._exchange, pair, amount, rate)

    def _wanted_exposure(self, pair: str) -> tuple[float, float]:
        """Return the latest action, or 0 if the agent could not act, and its close's timestamp."""
        frame, _ = self.dp.get_analyzed_dataframe(pair, self.timeframe)
        if not len(frame) or frame["do_predict"].iloc[-1] != 1:
            return 0.0, 0.0
        close = frame["date"].iloc[-1].timestamp() + timeframe_to_seconds(self.timeframe)
        return float(frame[LABEL].iloc[-1]), close


def has_our_base(strategy: IStrategy) -> TypeGuard[ReinforgeStrategyBase]:
    """`isinstance` fails in hyperopt's workers, which are sent a copy of the base class."""
    return hasattr(strategy, "_stakes") and hasattr(strategy, "_slices")


def trade_stake(strategy: IStrategy, trade: LocalTrade, default: float) -> float:
    """Return the stake at which the trade's exposure is 1."""
    stakes = _varying_stakes(strategy)
    return stakes.of(trade) if stakes else default


def position_stake(strategy: IStrategy, pair: str, default: float) -> float:
    """Return `trade_stake` for the pair's open trade, or `default` without one."""
    stakes = _varying_stakes(strategy)
    if stakes and (trades := Trade.get_trades_proxy(pair=pair, is_open=True)):
        return stakes.of(trades[0])
    return default


def _varying_stakes(strategy: IStrategy) -> Stakes | None:
    if has_our_base(strategy) and strategy._stakes.vary and strategy._rl.sized:
        return strategy._stakes
    return None


def _actions(dataframe: DataFrame) -> Series:
    """Return the actions, with NaN, which compares false, where the agent could not act."""
    return dataframe[LABEL].where(dataframe["do_predict"] == 1)


def strongest_first(pairs: list[str], strengths: Mapping[str, float]) -> list[str]:
    """Return the order in which pairs may take the free slots. Names break ties."""
    return sorted(pairs, key=lambda pair: (-strengths.get(pair, 0.0), pair))


@contextmanager
def _few_more_columns() -> Iterator[None]:
    """pandas would blame us for a frame that a subclass's many features have fragmented."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PerformanceWarning)
        yield
