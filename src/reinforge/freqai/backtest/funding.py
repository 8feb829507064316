"""The backtester's sum of a trade's funding, without pandas and without reading all its orders."""

import math
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta

from freqtrade.optimize.backtesting import Backtesting
from freqtrade.persistence import LocalTrade

_EPOCH, _NEVER = datetime(1970, 1, 1, tzinfo=UTC), 10**14


class FundingSums:
    """Times are milliseconds since 1970."""

    def __init__(self, backtesting: Backtesting, once: bool) -> None:
        """With `once`, a payment at a fill is not charged again: see `funding_once`."""
        self._seconds, self._once = backtesting.funding_fee_timeframe_secs, once
        self._times: dict[str, list[float]] = {}
        self._fees: dict[str, list[float]] = {}  # that a unit of a long pays
        for pair, frame in backtesting.futures_data.items():
            times = frame["date"].dt.as_unit("ms").astype("int64").tolist() if len(frame) else []
            self._times[pair] = [*times, _NEVER]
            self._fees[pair] = (frame["open_fund"] * frame["open_mark"]).tolist()
        self._filled: dict[int, int] = {}  # the last fill of each trade, by its id
        self._due: dict[str, datetime] = {}  # the next payment of each pair's resting trade

    def charge(self, trade: LocalTrade, now: datetime, force: bool = False) -> None:
        """Stands in for `_run_funding_fees`, which the backtester calls with `force` at a fill."""
        seconds, times = now.timestamp(), self._times[trade.pair]
        if not force and seconds % self._seconds:
            return
        moment = round(1000 * seconds)
        filled = self._filled.get(trade.id) or round(1000 * trade.open_date_utc.timestamp())
        if force:
            filled = self._filled[trade.id] = max(filled, moment)
        first, stop = bisect_left(times, filled + self._once), bisect_right(times, moment)
        amount = trade.amount
        fees = sum([fee * amount for fee in self._fees[trade.pair][first:stop]])
        fees = 0.0 if math.isnan(fees) else fees
        trade.set_funding_fees(fees if trade.is_short else -fees)

    def charge_resting(self, trade: LocalTrade, now: datetime, was_resting: bool) -> None:
        """As `charge`. While a trade has no order, the sum changes only with a payment."""
        if was_resting and now < self._due[trade.pair]:
            return
        self._due[trade.pair], seconds = now, now.timestamp()
        if not seconds % self._seconds:
            self.charge(trade, now)
            times = self._times[trade.pair]
            due = times[bisect_right(times, 1000 * seconds)]
            self._due[trade.pair] = _EPOCH + timedelta(milliseconds=due)
