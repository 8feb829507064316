"""The latest funding rates, which a forecast reads when a bot decides.

freqtrade refreshes them along with the candles, so deciding downloads nothing.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from freqtrade.constants import ListPairsWithTimeframes, PairWithTimeframe
from freqtrade.enums import CandleType
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.data.candles import timestamps
from reinforge.data.expected_funding import expected_funding
from reinforge.freqai.inputs.funding import by_candle
from reinforge.freqai.inputs.limits import is_trading


class FundingRates:
    def __init__(self, strategy: IStrategy) -> None:
        assert strategy.dp._exchange is not None
        self._strategy, self._exchange = strategy, strategy.dp._exchange
        self._timeframe = self._exchange.get_option("funding_fee_timeframe")
        self._seconds = timeframe_to_seconds(strategy.config["timeframe"])
        self._fixed_rate = strategy.config.get("futures_funding_rate")
        wrapper = partial(self._informative_pairs, strategy.gather_informative_pairs)
        vars(strategy)["gather_informative_pairs"] = wrapper

    def is_missing(self, pair: str) -> bool:
        return self._fixed_rate is None and self._rates(pair).empty

    def add_to(self, candles: np.ndarray, pair: str, dates: pd.Series) -> None:
        """Fill in the funding of `candles`, which open at `dates`. The open is its mark price."""
        rates, opens = self._rates(pair), timestamps(dates)
        if rates.empty:  # freqtrade then charges the fixed rate at every mark price
            share = self._seconds / timeframe_to_seconds(self._timeframe)
            candles["expected_funding"] = (self._fixed_rate or 0.0) * share
            candles["funding"] = candles["expected_funding"] * candles["open"]
            return
        moments, paid = timestamps(rates["date"]), rates["funding_rate"].to_numpy()
        candles["expected_funding"] = expected_funding(moments, paid, opens, self._seconds)
        at_open, earlier = by_candle(moments, paid, opens)
        candles["funding"] = at_open * candles["open"]
        candles["earlier_funding"] = earlier * candles["open"]

    def _key(self, pair: str) -> PairWithTimeframe:
        return pair, self._timeframe, CandleType.FUNDING_RATE

    def _rates(self, pair: str) -> pd.DataFrame:
        return self._exchange.klines(self._key(pair), copy=False)

    def _informative_pairs(
        self, original: Callable[[], ListPairsWithTimeframes]
    ) -> ListPairsWithTimeframes:
        """freqtrade calls it just before each refresh."""
        pairs, now = self._strategy.dp.current_whitelist(), time.time()
        keys = [self._key(pair) for pair in pairs if is_trading(self._exchange, pair)]
        close, polls = now - now % self._seconds, self._exchange._pairs_last_poll_time
        period = timeframe_to_seconds(self._timeframe)
        # It takes a rate for a candle, and would ask for the next only a period after that is due.
        if (close - self._seconds) % period < self._seconds:
            latest = self._exchange._pairs_last_refresh_time
            for key in keys:
                if key in latest and polls.get(key, 0) < 1000 * close:
                    latest[key] = min(latest[key], int(1000 * (close - 3 * period)))
                    polls.pop(key, None)
        return list({*original(), *keys})
