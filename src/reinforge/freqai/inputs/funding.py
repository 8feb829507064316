"""Funding payments, from freqtrade's mark prices and funding rates."""

import time

import numpy as np
import pandas as pd
from freqtrade.data.history import load_pair_history
from freqtrade.enums import TRADE_MODES, CandleType, TradingMode
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.data.candles import DAY, timestamps
from reinforge.data.expected_funding import FUNDING_DAYS, expected_funding
from reinforge.freqai.inputs.downloads import DownloadError, download


class Funding:
    def __init__(self, strategy: IStrategy, pair: str, since: pd.Timestamp | None = None) -> None:
        """Read it from the data folder, or with `since`, download it."""
        config, exchange = strategy.config, strategy.dp._exchange
        self._events = None
        if config.get("trading_mode") != TradingMode.FUTURES or exchange is None:
            return

        def read(timeframe: str, kind: CandleType) -> pd.DataFrame:
            if since is not None:
                return _downloaded(
                    strategy, pair, timeframe, kind, since.timestamp() - FUNDING_DAYS * DAY
                )
            return load_pair_history(
                pair,
                timeframe,
                config["datadir"],
                fill_up_missing=kind != CandleType.FUNDING_RATE,
                data_format=config.get("dataformat_ohlcv"),
                candle_type=kind,
            )

        timeframe = exchange.get_option("funding_fee_timeframe")
        self._candle_seconds = timeframe_to_seconds(config["timeframe"])
        self._settled_every = timeframe_to_seconds(timeframe)
        mark = CandleType.from_string(exchange.get_option("mark_ohlcv_price"))
        self._events = exchange.combine_funding_and_mark(
            read(timeframe, CandleType.FUNDING_RATE),
            read(exchange.get_option("mark_ohlcv_timeframe"), mark),
            config.get("futures_funding_rate"),
        ).dropna()

    def add_to(self, candles: np.ndarray, dates: pd.Series) -> None:
        if self._events is None or self._events.empty:
            return
        opens, moments = timestamps(dates), timestamps(self._events["date"])
        rates = self._events["open_fund"].to_numpy()
        candles["expected_funding"] = expected_funding(moments, rates, opens, self._candle_seconds)
        owed = (self._events["open_mark"] * self._events["open_fund"]).to_numpy()
        candles["funding"], candles["earlier_funding"] = by_candle(moments, owed, opens)
        candles["settles_funding"] = opens % self._settled_every == 0

    @property
    def dates(self) -> pd.Series | None:
        """The moments at which funding is known, or None on spot."""
        return None if self._events is None else self._events["date"]


class FundingHistory:
    """Funding rates for a strategy's features. A bot's threads share it."""

    def __init__(self) -> None:
        # By pair, each with the timestamp from which it has all that the exchange has.
        self._known: dict[str, tuple[pd.DataFrame, float]] = {}

    def by_candle(self, strategy: IStrategy, pair: str, dates: pd.Series) -> np.ndarray:
        """See `ReinforgeStrategyBase.funding_rates`."""
        config, opens = strategy.config, timestamps(dates)
        if config.get("trading_mode") != TradingMode.FUTURES or not len(opens):
            return np.zeros(len(opens))
        rates = self.rates(strategy, pair, opens[0], opens[-1])
        if rates.empty:
            return np.full(len(opens), np.nan if config.get("futures_funding_rate") is None else 0)
        moments = timestamps(rates["date"])
        paid = sum(by_candle(moments, rates["funding_rate"].to_numpy(), opens))
        return np.where(opens < moments[0], np.nan, paid)

    def rates(self, strategy: IStrategy, pair: str, since: float, until: float) -> pd.DataFrame:
        """Return the `date` and `funding_rate` of at least the payments between two timestamps."""
        config, exchange = strategy.config, strategy.dp._exchange
        timeframe = exchange.get_option("funding_fee_timeframe") if exchange else "1h"
        kind = CandleType.FUNDING_RATE
        if exchange is None or config.get("runmode") not in TRADE_MODES:
            options = {"data_format": config.get("dataformat_ohlcv"), "candle_type": kind}
            return load_pair_history(
                pair, timeframe, config["datadir"], fill_up_missing=False, **options
            )
        latest = exchange.klines((pair, timeframe, kind), copy=False)
        if len(latest) and latest["date"].iloc[0].timestamp() <= since:
            return latest
        known, first = self._known.get(pair, (latest[:0], np.inf))
        reach = known["date"].iloc[-1].timestamp() if len(known) else -np.inf
        needed = latest["date"].iloc[0].timestamp() if len(latest) else until
        parts = [known, latest]
        if since < first or reach < needed:
            start = since - DAY if since < first or not len(known) else reach
            parts.append(_downloaded(strategy, pair, timeframe, kind, start))
        if parts := [part for part in parts if len(part)]:
            known = pd.concat(parts).drop_duplicates("date").sort_values("date", ignore_index=True)
        self._known[pair] = known, min(since, first)
        return known


def by_candle(
    moments: np.ndarray, payments: np.ndarray, opens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `payments` made at each open, and those strictly since the open before it."""
    inside = (opens[0] <= moments) & (moments <= opens[-1])
    rows, payments = opens.searchsorted(moments[inside]), payments[inside]
    at_open = opens[rows] == moments[inside]
    return (
        np.bincount(rows, payments * at_open, len(opens)),
        np.bincount(rows, payments * ~at_open, len(opens)),
    )


def _downloaded(
    strategy: IStrategy, pair: str, timeframe: str, kind: CandleType, since: float
) -> pd.DataFrame:
    """Ask twice if a day is missing, since any page of an answer can come back empty."""
    rows = download(strategy, pair, timeframe, kind, since)
    if np.diff([since, *(timestamps(rows["date"]) if len(rows) else ()), time.time()]).max() <= DAY:
        return rows
    parts = [each for each in (rows, download(strategy, pair, timeframe, kind, since)) if len(each)]
    if parts:
        return pd.concat(parts).drop_duplicates("date").sort_values("date", ignore_index=True)
    if kind == CandleType.FUNDING_RATE and strategy.config.get("futures_funding_rate") is not None:
        return rows
    raise DownloadError(f"The exchange gives no {kind} history of {pair}.")
