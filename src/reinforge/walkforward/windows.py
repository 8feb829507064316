"""The windows of a walk forward, as FreqAI plans them."""

from typing import NamedTuple

from reinforge.data.candles import DAY
from reinforge.errors import SettingsError
from reinforge.settings.root import Settings


class Window(NamedTuple):
    """Timestamps. A model trains up to `train_end`, and trades from there to `trade_end`."""

    train_start: int
    train_end: int  # it names the model and its record
    trade_end: int


def plan_windows(settings: Settings, start: int, stop: int) -> list[Window]:
    """Return the windows that trade from the timestamp `start` up to `stop`."""
    training, trading = train_seconds(settings), max(int(settings.backtest_period_days * DAY), 1)
    return [
        Window(end - training, end, min(end + trading, stop)) for end in range(start, stop, trading)
    ]


def train_seconds(settings: Settings) -> int:
    if settings.train_period_days is None:
        raise SettingsError("freqai.train_period_days is not set. Give each training's days.")
    return settings.train_period_days * DAY


def buffered(start: int, end: int, settings: Settings, candle_minutes: float) -> tuple[int, int]:
    """Return a training period less `buffer_train_data_candles` at either end."""
    margin = round(60 * candle_minutes * settings.feature_parameters.buffer_train_data_candles)
    return start + margin, end - margin
