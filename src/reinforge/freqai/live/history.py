"""The candles that a running bot retrains on, and that its updates catch up with.

FreqAI's own store knows only the pairs that the config lists by name, joins dates of two types
into a column that is neither, and raises on a gap.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.data.converter import ohlcv_fill_up_missing_data
from freqtrade.data.history import load_pair_history
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.bot.keeper import RESUMABLE_SECONDS
from reinforge.bot.updates import CandlesAwaited
from reinforge.data.candles import date_of, timestamps
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.freqai.inputs.downloads import DownloadError, download
from reinforge.freqai.inputs.frames import OHLCV, add_features
from reinforge.freqai.inputs.limits import is_trading
from reinforge.freqai.inputs.pair_data import read_pair
from reinforge.freqai.inputs.rules import rules_for
from reinforge.freqai.live.candles import longest_seconds
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.models.model import POOLED
from reinforge.walkforward.walk import pool_members

_FRUITLESS_TRIES = 2  # after which a gap is the exchange's own: a listing, or maintenance
_MOST_SHORTFALL = 0.01  # of a period, at its end


class CandleHistory:
    """For one thread, and not the trading one. It reads the data folder once, and fetches what
    that and the bot's own candles lack."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._strategy, self._config = adapter.strategy, adapter.strategy.config
        self.timeframes = self._config["freqai"]["feature_parameters"]["include_timeframes"]
        longest = max(map(timeframe_to_seconds, self.timeframes))
        self._startup = 2 * self._config.get("startup_candle_count", 20) * longest  # as in FreqAI
        # Each with the timestamp from which it has all that the exchange has.
        self._frames: dict[tuple[str, str], tuple[pd.DataFrame, float]] = {}

    def rows(self, pair: str, start: int, end: int) -> PairData:
        """Return the rows between two timestamps, with features and funding, as in a backtest."""
        strategy, settings = self._strategy, self._adapter.settings
        assert strategy.dp._exchange is not None
        if not is_trading(strategy.dp._exchange, pair):
            raise DataError(f"The exchange has halted or delisted {pair}.")
        rules_for(strategy, pair, settings.rl)  # it may refuse before any download
        dk, own = FreqaiDataKitchen(self._config, True, pair), self._between(pair, start, end)
        corr_pairs = [name for name in self._adapter.host.corr_pairlist if name != pair]
        others = {name: self._between(name, start, end) for name in corr_pairs}
        candles = own[self._config["timeframe"]]
        if not (candles["date"] >= date_of(start)).any():
            raise DataError(f"The exchange has no candles of {pair} to learn from.")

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
            strategy, settings, n_actions, pair, candles, features_of, date_of(start)
        ).data
        return data.take(data.rows_between(start, end))

    def keep_only(self, pairs: set[str]) -> None:
        """Forget the pairs that have left the pairlist."""
        self._frames = {key: frame for key, frame in self._frames.items() if key[0] in pairs}

    def _between(self, pair: str, start: int, end: int) -> dict[str, pd.DataFrame]:
        """Return each timeframe's candles of the period, and of the warm-up before it."""
        frames, since, slack = {}, start - self._startup, _MOST_SHORTFALL * (end - start)
        for timeframe in self.timeframes:
            frame = self._up_to_date(pair, timeframe, since, end, slack)
            first, last = frame["date"].searchsorted([date_of(since), date_of(end)])
            frames[timeframe] = frame.iloc[first:last].reset_index(drop=True)
        return frames

    def _up_to_date(
        self, pair: str, timeframe: str, start: int, end: int, slack: float
    ) -> pd.DataFrame:
        seconds = longest_seconds(timeframe)
        known, whole_from = self._frames.get((pair, timeframe), (None, np.inf))
        if known is None:
            known = self._stored(pair, timeframe, start)
        frame = _joined(known, self._strategy.dp.ohlcv(pair, timeframe))
        frame = self._completed(frame, pair, timeframe, start, end, whole_from <= start)
        if frame.empty or frame["date"].iloc[-1] <= date_of(end - 2 * seconds - slack):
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


class UpdateHistory:
    """A bot's `History`: see `bot.updates`."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._history = adapter, CandleHistory(adapter)

    @property
    def warm_up(self) -> int:
        return self._adapter.strategy.startup_candle_count

    def members(self, name: str) -> list[str]:
        whitelist = self._adapter.strategy.dp.current_whitelist()
        return pool_members(whitelist, self._adapter.settings) if name == POOLED else [name]

    def read(self, pairs: Sequence[str], start: int, end: int) -> dict[str, PairData | Exception]:
        self._history.keep_only({*pairs, *self._adapter.host.corr_pairlist})
        found = dict[str, PairData | Exception]()
        for pair in pairs:
            try:
                found[pair] = self._history.rows(pair, start, end)
            except DownloadError as error:
                found[pair] = CandlesAwaited(str(error))
            except Exception as error:  # the strategy's code may fail on one pair's candles
                found[pair] = error
        return found


def _joined(*parts: pd.DataFrame) -> pd.DataFrame:
    """Of two candles with one date, the earlier part's counts."""
    frames = [part[OHLCV] for part in parts if len(part)] or [pd.DataFrame(columns=OHLCV)]
    frame = pd.concat([each.astype({"date": "datetime64[ms, UTC]"}) for each in frames])
    return frame.drop_duplicates("date").sort_values("date")
