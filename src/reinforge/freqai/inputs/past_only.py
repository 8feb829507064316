"""A pair's features and signals, computed again from only the candles that a bot would have."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.strategy import IStrategy

from reinforge.data.candles import PRICES
from reinforge.data.cuts import TILTED_CANDLES, Cut, tilted
from reinforge.data.features import feature_columns, feature_values
from reinforge.data.pair import PairData
from reinforge.data.signals import SIGNALS
from reinforge.freqai.inputs.frames import (
    OHLCV,
    add_features,
    add_targets,
    label_of,
    with_predictions,
)
from reinforge.freqai.inputs.signals import (
    SIZED_ACTIONS,
    has_own_signals,
    indicators_given,
    made_up_insights,
    mixed_actions,
    signals_of,
    twin_of,
)
from reinforge.sim.actions import N_ACTIONS, NEUTRAL

_MIXED = "mixed"


class _PastProvider:
    """The strategy's `dp`, with the last `count` candles that have closed by a cut."""

    def __init__(self, provider: Any, timeframe: str, cut: Cut, count: int | None) -> None:
        self._provider, self._timeframe, self._count = provider, timeframe, count
        length = _length(timeframe)
        self._tilt, self._now = cut.tilt, cut.last + length
        self._end = self._now + length * TILTED_CANDLES * abs(cut.tilt)

    def get_pair_dataframe(
        self, pair: str, timeframe: str | None = None, candle_type: str = ""
    ) -> pd.DataFrame:
        frame = self._provider.get_pair_dataframe(pair, timeframe, candle_type)
        if frame.empty:
            return frame
        # A funding rate is known from its date on, and a candle only at its close.
        is_rate = candle_type == CandleType.FUNDING_RATE
        known = frame["date"] + _length("1s" if is_rate else timeframe or self._timeframe)
        if self._tilt and set(PRICES) <= set(frame):
            frame = tilted(frame, (known > self._now).to_numpy(), self._tilt)
        frame = frame[known <= self._end]
        return frame.tail(self._count or len(frame)).reset_index(drop=True)

    historic_ohlcv = get_pair_dataframe

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)


def _length(timeframe: str) -> pd.Timedelta | pd.DateOffset:
    """Months and years are the calendar's."""
    if months := {"M": 1, "y": 12}.get(timeframe[-1]):
        return pd.DateOffset(months=months * int(timeframe[:-1]))
    return pd.Timedelta(seconds=timeframe_to_seconds(timeframe))


class PastOnly:
    """Makes tables by date: of a pair's features, and of the signals that each action leads to."""

    def __init__(self, strategy: IStrategy, data: PairData) -> None:
        self._strategy, self._pair = strategy, data.pair
        self._actions = SIZED_ACTIONS if data.rules.sized else tuple(range(N_ACTIONS))
        if data.rules.execution_candles:
            self._actions = (NEUTRAL,)
        elif not has_own_signals(strategy):
            self._actions = ()
        self._reads_action: bool | None = None  # whether `populate_indicators` does
        signals = self._signals(strategy, data.frame[OHLCV], data.frame)
        # Mostly a candle's signals follow from its own action, and mixed actions add nothing.
        chosen = mixed_actions(range(len(self._actions) or 1), len(data.frame)).astype(np.int64)
        for name in SIGNALS if signals else ():
            each = np.array([signals[f"{name} {action}"] for action in self._actions])
            if (each[chosen, np.arange(len(chosen))] == signals[f"{name} {_MIXED}"]).all():
                del signals[f"{name} {_MIXED}"]
        self.whole = _with_signals(_table(data.frame), signals)

    def at(self, cut: Cut) -> pd.DataFrame:
        """Return the table as it was at the cut."""
        past, candles, frame = self._run(cut, None)
        # It is read once, by column, so its columns are not copied into one array.
        features = frame[feature_columns(frame)].set_axis(pd.Index(frame["date"]))
        return _with_signals(features, self._signals(past, candles, frame))

    def features_from(self, count: int) -> pd.DataFrame:
        """Return the last features, from `count` candles of each pair and timeframe."""
        return _table(self._run(Cut(self.whole.index[-1]), count)[2])

    def _run(self, cut: Cut, count: int | None) -> tuple[IStrategy, pd.DataFrame, pd.DataFrame]:
        """Return a strategy that knows only the cut's candles, those, and its frame of features."""
        past, frames = copy.copy(self._strategy), []
        past.dp = _PastProvider(past.dp, past.timeframe, cut, count)
        twin, candles = twin_of(past), past.dp.get_pair_dataframe(self._pair)

        def answer(passed: pd.DataFrame) -> pd.DataFrame:
            dk = FreqaiDataKitchen(past.config, False, self._pair)
            frames.append(add_features(dk, twin, prediction_dataframe=passed))
            label = label_of(add_targets(twin, frames[0], self._pair))
            return with_predictions(frames[0], label, 0.0, 0, past.config)

        indicators_given(past, candles, self._pair, answer)
        return past, candles, frames[0]

    def _signals(
        self, strategy: IStrategy, candles: pd.DataFrame, frame: pd.DataFrame
    ) -> dict[str, np.ndarray]:
        if not self._actions:
            return {}
        pair, n_rows = self._pair, len(frame)
        label = label_of(add_targets(twin_of(strategy), frame, pair))
        returned = with_predictions(frame, label, 0.0, 1, strategy.config)
        returned = returned.assign(**made_up_insights(n_rows))

        def given(action: Any) -> pd.DataFrame:
            answer = returned.assign(**{label: action + 0.0})
            return indicators_given(strategy, candles, pair, lambda _: answer)

        mixed = given(mixed_actions(self._actions, n_rows))
        indicators: dict[object, pd.DataFrame] = {_MIXED: mixed}
        if self._reads_action is None:
            self._reads_action = not given(NEUTRAL).equals(mixed.assign(**{label: 0.0}))
        for action in self._actions:
            indicators[action] = (
                given(action) if self._reads_action else mixed.assign(**{label: float(action)})
            )
        signals: dict[str, np.ndarray] = {}
        for case, each in indicators.items():
            flags = signals_of(strategy, each, pair)
            signals |= {f"{name} {case}": flags[name].to_numpy(np.float64) for name in SIGNALS}
        return signals


def last_features(
    strategy: IStrategy, dk: FreqaiDataKitchen, passed: pd.DataFrame, count: int
) -> pd.DataFrame:
    """Return the features of the last `count` rows that are `passed` to FreqAI, from no more."""
    past = copy.copy(strategy)
    past.dp = _PastProvider(past.dp, past.timeframe, Cut(passed["date"].iloc[-1]), count)
    rows = passed.tail(count).reset_index(drop=True)
    return add_features(dk, twin_of(past), prediction_dataframe=rows)


def _table(frame: pd.DataFrame) -> pd.DataFrame:
    names = feature_columns(frame)
    return pd.DataFrame(feature_values(frame, names), frame["date"], names, copy=False)


def _with_signals(table: pd.DataFrame, signals: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.concat([table, pd.DataFrame(signals, table.index)], axis=1) if signals else table
