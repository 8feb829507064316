"""The candles that a running bot retrains on.

FreqAI's own store knows only the pairs that the config lists by name, joins dates of two types
into a column that is neither, and raises on a gap.
"""

import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.data.converter import ohlcv_fill_up_missing_data
from freqtrade.data.history import load_pair_history
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.bot.bot import RESUMABLE_SECONDS
from reinforge.data.candles import date_of
from reinforge.freqai.frames import OHLCV


class CandleHistory:
    """Only the training thread uses it. It reads the data folder once, and then the exchange."""

    def __init__(self, strategy: IStrategy, train_seconds: int) -> None:
        self._strategy, self._config = strategy, strategy.config
        self.timeframes = self._config["freqai"]["feature_parameters"]["include_timeframes"]
        longest = max(map(timeframe_to_seconds, self.timeframes))
        startup = 2 * self._config.get("startup_candle_count", 20) * longest  # as in FreqAI
        self._span = train_seconds + startup
        self._frames: dict[tuple[str, str], pd.DataFrame] = {}

    def before(self, pair: str, end: int) -> dict[str, pd.DataFrame]:
        """Return each timeframe's candles for the training period that ends at `end`."""
        frames = {}
        for timeframe in self.timeframes:
            frame = self._frames[pair, timeframe] = self._up_to_date(pair, timeframe, end)
            first, last = frame["date"].searchsorted([date_of(end - self._span), date_of(end)])
            frames[timeframe] = frame.iloc[first:last].reset_index(drop=True)
        return frames

    def keep_only(self, pairs: set[str]) -> None:
        """Forget the pairs that have left the pairlist."""
        self._frames = {key: frame for key, frame in self._frames.items() if key[0] in pairs}

    def _up_to_date(self, pair: str, timeframe: str, end: int) -> pd.DataFrame:
        config, provider, seconds = self._config, self._strategy.dp, timeframe_to_seconds(timeframe)
        oldest, kind = end - self._span - RESUMABLE_SECONDS, config["candle_type_def"]
        known = self._frames.get((pair, timeframe))
        if known is None:
            known = load_pair_history(
                pair,
                timeframe,
                config["datadir"],
                timerange=TimeRange("date", None, oldest, 0),
                data_format=config.get("dataformat_ohlcv"),
                candle_type=kind,
            )
        parts = [known, provider.ohlcv(pair, timeframe)]
        has_up_to = known["date"].iloc[-1].timestamp() + seconds if len(known) else oldest
        goes_on_from = parts[1]["date"].iloc[0].timestamp() if len(parts[1]) else end
        if has_up_to < goes_on_from and provider._exchange:
            parts.append(
                provider._exchange.get_historic_ohlcv(pair, timeframe, int(1000 * has_up_to), kind)
            )

        parts = [part[OHLCV].astype({"date": "datetime64[ms, UTC]"}) for part in parts if len(part)]
        if not parts:
            return pd.DataFrame({name: [] for name in OHLCV}).astype(
                {"date": "datetime64[ms, UTC]"}
            )
        frame = pd.concat(parts).drop_duplicates("date").sort_values("date")
        frame = frame[frame["date"] >= date_of(oldest)]
        return ohlcv_fill_up_missing_data(frame, timeframe, pair)
