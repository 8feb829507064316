"""Whether a bot has all the candles that a pair's next decision rests on.

freqtrade analyses a pair as soon as its own candle is there, and fills a late one of another pair
or timeframe with the one before. A backtest never has such stale features.
"""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.freqai.inputs.limits import is_trading
from reinforge.freqai.internals import replaced
from reinforge.freqai.live.rates import FundingRates

_LONGEST_WAIT_SECONDS = 15 * 60  # and at most half a candle
_RELOAD_SECONDS = 30  # for which a candle may be late before the markets are read again

Series = tuple[str, str]  # a pair and a timeframe


class Shortfall(NamedTuple):
    cause: str
    is_awaited: bool = False  # the present candle may still get its decision
    may_pass: bool = False
    is_blind: bool = False  # the pair's own market is closed, or gives no candles


def longest_seconds(timeframe: str) -> int:
    """freqtrade counts 30 days for any month."""
    seconds = timeframe_to_seconds(timeframe)
    return seconds * 31 // 30 if timeframe.endswith("M") else seconds


class CandleWatch:
    """Times are timestamps."""

    def __init__(
        self, strategy: IStrategy, needed_candles: int, rates: FundingRates | None
    ) -> None:
        """`needed_candles` is how many of each series the exchange is asked for."""
        assert strategy.dp._exchange is not None
        self._strategy, self._exchange = strategy, strategy.dp._exchange
        self._needed, self._kind = needed_candles, strategy.config["candle_type_def"]
        self._rates, self._timeframe = rates, strategy.config["timeframe"]
        self._seconds = longest_seconds(self._timeframe)
        features = strategy.config["freqai"]["feature_parameters"]
        self._timeframes = list(dict.fromkeys([self._timeframe, *features["include_timeframes"]]))
        self._corr_pairs = features.get("include_corr_pairlist", [])
        self._given_up: dict[str, tuple[float, Shortfall]] = {}  # with the candle's close
        self._awaited: dict[str, float] = {}  # the close since which no loop has seen the wait end
        self._asked_again: dict[Series, float] = {}  # for a longer history, and when
        self._stopped: set[str] = set()  # the pairs whose candles have
        self._reloaded = 0.0  # the close at which the markets were last read for that

    def close(self, pair: str, now: float) -> float:
        """Return when the pair's latest candle closed, whether it has arrived or not."""
        candles = self._candles((pair, self._timeframe))
        origin = candles["date"].iloc[-1].timestamp() if len(candles) else 0.0
        return max(now - (now - origin) % self._seconds, origin + self._seconds)

    def shortfall(self, pair: str, now: float) -> Shortfall | None:
        """Return what keeps the pair from a decision on its latest candle."""
        close = self.close(pair, now)
        self._ask_why_it_stopped(pair, close, now)
        if not is_trading(self._exchange, pair):
            return Shortfall("The exchange has halted or delisted the market.", is_blind=True)
        if (given_up := self._given_up.get(pair)) and given_up[0] == close:
            return given_up[1]
        if late := [each for each in self._series(pair) if self._is_late(each, close, now)]:
            self._ask_for(late)
            cause = "The exchange has not sent {}'s latest {} candle.".format(*late[0])
            return self._wait(pair, close, now, cause, late[0] == (pair, self._timeframe))
        if self._rates and self._rates.is_missing(pair):
            return self._wait(pair, close, now, "The exchange has sent no funding rates.", False)
        self._awaited.pop(pair, None)
        if len(self._candles((pair, self._timeframe))) < self._strategy.startup_candle_count:
            return Shortfall("The exchange has fewer candles than startup_candle_count so far.")
        return None

    def is_young(self, pair: str) -> bool:
        """Whether the exchange has fewer candles of a series than it was asked for."""
        return any(len(self._candles(each)) < self._needed for each in self._series(pair))

    def keep_only(self, pairs: Collection[str]) -> None:
        self._stopped &= set(pairs)
        self._given_up = {pair: each for pair, each in self._given_up.items() if pair in pairs}
        self._awaited = {pair: close for pair, close in self._awaited.items() if pair in pairs}

    def _ask_why_it_stopped(self, pair: str, close: float, now: float) -> None:
        """Reload the markets once a pair's candles stop, in case it has been halted or delisted.

        freqtrade would take up to an hour, and a portfolio would hedge a settled position so long.
        """
        candles = self._candles((pair, self._timeframe))
        if candles.empty or candles["date"].iloc[-1].timestamp() + 2 * self._seconds > close:
            self._stopped.discard(pair)
        elif pair not in self._stopped and now - close >= min(_RELOAD_SECONDS, self._longest_wait):
            self._stopped.add(pair)
            if self._reloaded != close and is_trading(self._exchange, pair):
                self._reloaded = close
                # With `force`, it would hold up the other pairs by its retries.
                with replaced(self._exchange, "markets_refresh_interval", 0):
                    self._exchange.reload_markets(load_leverage_tiers=False)

    def _series(self, pair: str) -> list[Series]:
        """List the pair's own timeframe first."""
        found = [(name, each) for name in (pair, *self._corr_pairs) for each in self._timeframes]
        stake = self._strategy.config["stake_currency"]
        for informative, _ in self._strategy._ft_informative:
            name = (informative.asset or pair).replace("{stake}", stake).replace("{STAKE}", stake)
            if informative.candle_type == self._kind and name in self._exchange.markets:
                found.append((name, informative.timeframe))
        return list(dict.fromkeys(found))

    def _candles(self, series: Series) -> pd.DataFrame:
        return self._strategy.dp.ohlcv(*series, copy=False)

    def _is_late(self, series: Series, close: float, now: float) -> bool:
        candles = self._candles(series)
        if candles.empty:
            return True
        if len(candles) >= self._needed:
            self._asked_again.pop(series, None)
        elif self._asked_again.setdefault(series, now) == now:
            # One of several pages may have been empty. This has freqtrade fetch them all again.
            self._exchange._pairs_last_refresh_time.pop((*series, self._kind), None)
            if now - close < self._longest_wait:
                return True
        return candles["date"].iloc[-1].timestamp() + 2 * longest_seconds(series[1]) <= close

    def _ask_for(self, late: list[Series]) -> None:
        """Otherwise freqtrade stops asking 15 seconds after the close."""
        for series in late:
            if is_trading(self._exchange, series[0]):
                self._exchange._pairs_last_poll_time.pop((*series, self._kind), None)

    def _wait(self, pair: str, close: float, now: float, cause: str, is_blind: bool) -> Shortfall:
        found = Shortfall(cause, may_pass=True, is_blind=is_blind)
        if now - close >= self._longest_wait:
            self._awaited.pop(pair, None)
        elif self._awaited.setdefault(pair, close) == close:
            return found._replace(is_awaited=True)
        else:  # the loops are too slow to wait within a candle, and one has been missed already
            found = found._replace(may_pass=False)
        self._given_up[pair] = close, found
        return found

    @property
    def _longest_wait(self) -> float:
        return min(self._seconds / 2, _LONGEST_WAIT_SECONDS)
