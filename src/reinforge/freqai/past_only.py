"""A pair's features, computed again from only the candles that a bot would have at some moment."""

import copy
from typing import Any

import pandas as pd
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.strategy import IStrategy

from reinforge.freqai.frames import add_features, add_targets, label_of, with_predictions
from reinforge.freqai.signals import indicators_given, twin_of


class _PastProvider:
    """The strategy's `dp`, with the last `count` candles that have closed by `now`."""

    def __init__(self, provider: Any, timeframe: str, now: pd.Timestamp, count: int | None) -> None:
        self._provider, self._timeframe, self._now, self._count = provider, timeframe, now, count

    def get_pair_dataframe(
        self, pair: str, timeframe: str | None = None, candle_type: str = ""
    ) -> pd.DataFrame:
        frame = self._provider.get_pair_dataframe(pair, timeframe, candle_type)
        if frame.empty:
            return frame
        # A funding rate is known from its date on, and a candle only at its close.
        is_rate = candle_type == CandleType.FUNDING_RATE
        length = 1 if is_rate else timeframe_to_seconds(timeframe or self._timeframe)
        known = frame[frame["date"] + pd.Timedelta(seconds=length) <= self._now]
        return known.tail(self._count or len(known)).reset_index(drop=True)

    historic_ohlcv = get_pair_dataframe

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)


def features_at(
    strategy: IStrategy, pair: str, last: pd.Timestamp, count: int | None = None
) -> pd.DataFrame:
    """Return the frame, by date, at the close of the candle `last`.

    Of each pair and timeframe the strategy gets `count` candles, or all that the backtest has.
    """
    now = last + pd.Timedelta(seconds=timeframe_to_seconds(strategy.timeframe))
    past, frames = copy.copy(strategy), []
    past.dp = _PastProvider(strategy.dp, strategy.timeframe, now, count)
    twin = twin_of(past)

    def answer(passed: pd.DataFrame) -> pd.DataFrame:
        dk = FreqaiDataKitchen(strategy.config, False, pair)
        frames.append(frame := add_features(dk, twin, prediction_dataframe=passed))
        label = label_of(add_targets(twin, frame, pair))
        return with_predictions(frame, label, 0.0, 0, strategy.config)

    indicators_given(past, past.dp.get_pair_dataframe(pair), pair, answer)
    return frames[0].set_index("date")
