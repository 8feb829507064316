"""All pairs on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reinforge.data.halts import halt
from reinforge.sim.market import CANDLE, Market, Rules

# The rows that a policy may read before the one that it acts or learns on. A bot holds as many.
LOOKBACK = 288
_BYTES = np.dtype((np.void, CANDLE.itemsize))


def update_period(candle_minutes: float) -> int:
    """Return the candles between two updates of a policy's estimates: a day, within bounds."""
    return int(np.clip(1440 // candle_minutes, 1, LOOKBACK))


def stretch_candles(n_pairs: int, n_features: int) -> int:
    """Return how many candles are scaled and learned at a time, so that memory is bounded."""
    return max(2**24 // (n_pairs * n_features), 8 * LOOKBACK)


@dataclass(frozen=True, eq=False)
class Panel:
    """Where a pair is not `listed`, its prices are NaN, and it is unusable and halted."""

    pairs: tuple[str, ...]
    rules: tuple[Rules, ...]  # they differ only in PAIR_RULES
    origin: int  # row 0, in candles since 1970
    candles: np.ndarray  # (rows, pairs) of CANDLE
    listed: np.ndarray  # (rows, pairs) of bool
    features: np.ndarray  # (rows, pairs, features) of float32, scaled; 0 where not usable
    feature_names: tuple[str, ...]

    @classmethod
    def of(
        cls, markets: Sequence[Market], start: int | None = None, stop: int | None = None
    ) -> "Panel":
        """Align `markets` from the candle number `start` up to `stop`. By default, all of them."""
        if start is None:
            start = min(market.origin for market in markets)
        if stop is None:
            stop = max(market.origin + len(market.candles) for market in markets)
        shape = stop - start, len(markets)
        candles, listed = np.empty(shape, CANDLE), np.zeros(shape, np.bool_)
        features = np.zeros((*shape, markets[0].features.shape[1]), np.float32)
        for column, market in enumerate(markets):
            first = max(market.origin, start)
            last = max(min(market.origin + len(market.candles), stop), first)
            own = slice(first - market.origin, last - market.origin)
            place = slice(first - start, last - start), column
            # As bytes, which NumPy copies many times as fast as field by field.
            candles.view(_BYTES)[place] = market.candles[own].view(_BYTES)
            features[place], listed[place] = market.features[own], True
        candles[~listed] = _unlisted()
        pairs, rules = zip(*((market.pair, market.rules) for market in markets), strict=True)
        return cls(pairs, rules, start, candles, listed, features, markets[0].feature_names)

    @property
    def n_rows(self) -> int:
        return len(self.candles)

    @property
    def candle_minutes(self) -> float:
        return self.rules[0].candle_minutes

    def take(self, start: int, stop: int) -> "Panel":
        """Return a view of the rows from `start` up to `stop`."""
        return replace(
            self,
            origin=self.origin + start,
            candles=self.candles[start:stop],
            listed=self.listed[start:stop],
            features=self.features[start:stop],
        )


def _unlisted() -> np.ndarray:
    candle = np.zeros(1, CANDLE)
    for name in ("open", "high", "low", "close"):
        candle[name] = np.nan
    candle["volatility"] = 1.0
    halt(candle, slice(None))
    return candle
