"""The candles that a running bot retrains on.

FreqAI's own store knows only the pairs that the config lists by name, joins dates of two types
into a column that is neither, and raises on a gap.
"""

import numpy as np
import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.data.converter import ohlcv_fill_up_missing_data
from freqtrade.data.history import load_pair_history
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.bot.bot import RESUMABLE_SECONDS
from reinforge.data.candles import date_of, timestamps
from reinforge.freqai.inputs.downloads import DownloadError, download
from reinforge.freqai.inputs.frames import OHLCV
from reinforge.freqai.live.candles import longest_seconds

_FRUITLESS_TRIES = 2  # after which a gap is the exchange's own: a listing, or maintenance
_MOST_SHORTFALL = 0.01  # of a training period, at its end


class CandleHistory:
    """Only the training thread uses it. It reads the data folder once, and fetches what that and
    the bot's own candles lack."""

    def __init__(self, strategy: IStrategy, train_seconds: int) -> None:
        self._strategy, self._config = strategy, strategy.config
        self.timeframes = self._config["freqai"]["feature_parameters"]["include_timeframes"]
        longest = max(map(timeframe_to_seconds, self.timeframes))
        startup = 2 * self._config.get("startup_candle_count", 20) * longest  # as in FreqAI
        self._span, self._slack = train_seconds + startup, _MOST_SHORTFALL * train_seconds
        # Each with the timestamp from which it has all that the exchange has.
        self._frames: dict[tuple[str, str], tuple[pd.DataFrame, float]] = {}

    def before(self, pair: str, end: int) -> dict[str, pd.DataFrame]:
        """Return each timeframe's candles for the training period that ends at `end`."""
        frames = {}
        for timeframe in self.timeframes:
            frame = self._up_to_date(pair, timeframe, end)
            first, last = frame["date"].searchsorted([date_of(end - self._span), date_of(end)])
            frames[timeframe] = frame.iloc[first:last].reset_index(drop=True)
        return frames

    def keep_only(self, pairs: set[str]) -> None:
        """Forget the pairs that have left the pairlist."""
        self._frames = {key: frame for key, frame in self._frames.items() if key[0] in pairs}

    def _up_to_date(self, pair: str, timeframe: str, end: int) -> pd.DataFrame:
        start, seconds = end - self._span, longest_seconds(timeframe)
        known, whole_from = self._frames.get((pair, timeframe), (None, np.inf))
        if known is None:
            known = self._stored(pair, timeframe, start)
        frame = _joined(known, self._strategy.dp.ohlcv(pair, timeframe))
        frame = self._completed(frame, pair, timeframe, start, end, whole_from <= start)
        if frame.empty or frame["date"].iloc[-1] <= date_of(end - 2 * seconds - self._slack):
            after = f" after {frame['date'].iloc[-1]:%F %R}" if len(frame) else ""
            raise DownloadError(f"The exchange gives no {timeframe} candles of {pair}{after}.")
        frame = frame[frame["date"] >= date_of(start - RESUMABLE_SECONDS - seconds)]
        frame = ohlcv_fill_up_missing_data(frame, timeframe, pair)
        self._frames[pair, timeframe] = frame, start
        return frame

    def _stored(self, pair: str, timeframe: str, start: int) -> pd.DataFrame:
        return load_pair_history(
            pair,
            timeframe,
            self._config["datadir"],
            timerange=TimeRange("date", None, start - longest_seconds(timeframe), 0),
            fill_up_missing=False,
            data_format=self._config.get("dataformat_ohlcv"),
            candle_type=self._config["candle_type_def"],
        )

    def _completed(
        self, frame: pd.DataFrame, pair: str, timeframe: str, start: int, end: int, has_start: bool
    ) -> pd.DataFrame:
        """Return the candles with those that the exchange has in their gaps."""
        seconds, fruitless, is_answered = longest_seconds(timeframe), 0, False
        while fruitless < _FRUITLESS_TRIES:
            opens = timestamps(frame["date"])
            edges = np.r_[[] if has_start else [start - 1], opens, end - seconds + 1]
            gaps = np.flatnonzero(np.diff(edges) > seconds)
            if not len(gaps):
                return frame
            # With the known candles on either side, so that a true answer is never empty.
            since, until = edges[gaps[0]], edges[gaps[-1] + 1] + seconds
            kind = self._config["candle_type_def"]
            answer = download(self._strategy, pair, timeframe, kind, since, until)
            is_answered = not answer.empty
            frame, before = _joined(frame, answer), len(frame)
            fruitless += len(frame) == before
        if not is_answered:
            raise DownloadError(
                f"The exchange gives no {timeframe} candles of {pair} from {date_of(since):%F %R}."
            )
        return frame


def _joined(*parts: pd.DataFrame) -> pd.DataFrame:
    """Of two candles with one date, the earlier part's counts."""
    frames = [part[OHLCV] for part in parts if len(part)] or [pd.DataFrame(columns=OHLCV)]
    frame = pd.concat([each.astype({"date": "datetime64[ms, UTC]"}) for each in frames])
    return frame.drop_duplicates("date").sort_values("date")
