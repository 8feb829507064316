"""A strategy that does what the agent says. A subclass adds only features and risk limits."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from freqtrade.constants import Config
from freqtrade.enums import ExitType, SignalDirection, TradingMode
from freqtrade.persistence import Trade
from freqtrade.strategy import IStrategy
from pandas import DataFrame, Series
from pandas.errors import PerformanceWarning

from reinforge.data.candles import PRICES, RAW_PRICES
from reinforge.data.signals import SIGNALS
from reinforge.freqai.internals import TAGS
from reinforge.freqai.slices import FORCED_ENTRY, Slice
from reinforge.settings.fields import plain
from reinforge.settings.rl import RLSettings
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT
from reinforge.walkforward.inference import CONFIDENCE, EXPECTED, LABEL, MODEL_AGE, STANDS_ASIDE

_NO_MODEL = 2  # `do_predict` when the model has expired or is missing


class ReinforgeStrategyBase(IStrategy):
    """Goes short too in futures mode, unless a subclass sets `can_short` itself.

    With fewer free slots than entries, the strongest entries get them. With the action space
    "execution", the subclass gives the signals, and the agent fills them in slices.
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
            "Model age, hours": {MODEL_AGE: {"color": "#8a93a0"}},
        },
    }

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._rl_settings: RLSettings | None = None
        self._slices: dict[str, Slice] = {}  # each pair's latest, for execution
        chosen = any("can_short" in vars(cls) for cls in type(self).__mro__ if cls is not IStrategy)
        if not chosen:
            self.can_short = config.get("trading_mode") == TradingMode.FUTURES
        # freqtrade would repeat a day-old result after the model's code or the candles changed.
        # It knows a result by the strategy's config.
        config["reinforge_run"] = uuid4().hex
        # Read as it is written, since the model has not yet validated the config.
        action_space = config.get("freqai", {}).get("rl_config", {}).get("action_space")
        self.position_adjustment_enable |= plain(str(action_space)) in ("target", "execution")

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
        dataframe.loc[unattended, "exit_tag"] = "no_model"
        return dataframe

    def leverage(self, *args: Any, **kwargs: Any) -> float:
        return self._rl.leverage

    def custom_stake_amount(self, pair: str, proposed_stake: float, **kwargs: Any) -> float:
        if self._rl.executes:
            part = self._slices.get(pair)
            is_ours = part and part.opens and kwargs.get("entry_tag") != FORCED_ENTRY
            return (
                abs(part.wanted) * self.config["stake_amount"]
                if part and is_ours
                else proposed_stake
            )
        return proposed_stake * abs(self._wanted_exposure(pair) if self._rl.sized else 1)

    def adjust_trade_position(
        self, trade: Trade, min_stake: float | None, **kwargs: Any
    ) -> float | None:
        if self._rl.executes:
            part = self._slices.get(trade.pair)
            return part.adjustment(trade, self.config["stake_amount"]) if part else None
        if not self._rl.sized or trade.has_open_orders:
            return None
        wanted = self._wanted_exposure(trade.pair) * (-1 if trade.is_short else 1)
        change = wanted * self.config["stake_amount"] - trade.stake_amount
        # A smaller change is the exchange's rounding. Closing is left to the exit signal.
        least = self._rl.dead_band * self.config["stake_amount"] / 2
        return change if wanted > 0 and abs(change) >= least else None

    def get_entry_signal(
        self, pair: str, timeframe: str, dataframe: DataFrame
    ) -> tuple[SignalDirection | None, str | None]:
        if self._rl.executes and pair not in self._slices:  # it would fill the whole stake at once
            return None, None
        return super().get_entry_signal(pair, timeframe, self._as_sliced(pair, dataframe))

    def get_exit_signal(
        self, pair: str, timeframe: str, dataframe: DataFrame, is_short: bool | None = None
    ) -> tuple[bool, bool, str | None]:
        return super().get_exit_signal(pair, timeframe, self._as_sliced(pair, dataframe), is_short)

    def _as_sliced(self, pair: str, dataframe: DataFrame) -> DataFrame:
        """Return what a bot is to read its signals from: the pair's slice, if it has one."""
        if pair not in self._slices or dataframe.empty:
            return dataframe
        row = [dataframe["date"].iloc[-1], *self._slices[pair].signals()]
        return DataFrame([row], columns=["date", *SIGNALS, *TAGS])

    @property
    def _rl(self) -> RLSettings:
        # Not a cached_property, whose lock hyperopt could not pickle.
        if self._rl_settings is None:
            self._rl_settings = RLSettings.model_validate(
                self.config["freqai"].get("rl_config", {})
            )
        return self._rl_settings

    def _wanted_exposure(self, pair: str) -> float:
        """Return the latest action, or 0 if the agent could not act."""
        frame, _ = self.dp.get_analyzed_dataframe(pair, self.timeframe)
        acted = len(frame) and frame["do_predict"].iloc[-1] == 1
        return float(frame[LABEL].iloc[-1]) if acted else 0.0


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
