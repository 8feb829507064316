"""Generated portfolios with a planted drift, the score of a book on them, and the best book.

A book is scored by its expected net Sharpe ratio: its weights times the planted drift, less funding
and fees, over its realised volatility. That removes the luck of the traded period.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from reinforge.data.generated_portfolio import (
    FUNDING_MINUTES,
    CorrelatedMarket,
    Noise,
    autoregressions,
)

START = datetime(2022, 1, 1, tzinfo=UTC)

_OTHER_PERSISTENCES = (0.0, 0.5, 0.8, 0.9, 0.95, 0.99)
_BANDS = np.r_[0.0, np.geomspace(0.05, 1.5, 11)]  # in root mean squares of a pair's weight
_HALF_LIVES = (24, 96, np.inf)  # of the best book's volatilities, in candles
_SMOOTHINGS = (0.7, 0.9)  # the share of the last weights that is kept

Edge = Literal["relative", "tails", "common", "rotates", "flips", "ends", "fair", "none"]


@dataclass(frozen=True)
class PortfolioMarket(CorrelatedMarket):
    """A law for candles and features. The signal `s` is the first feature."""

    edge: Edge = "relative"
    strength: float = 0.005  # the next candle's drift for a signal of 1, in deviations of the noise
    persistence: float = 0.99  # of the first two features
    features: int = 12
    funding: float = 0.0  # the deviation of the rate for 8 hours
    funding_persistence: float = 0.999  # from one candle to the next
    tail: float = 1.8  # "tails": beyond which the signal counts
    circle_days: float = 480  # "rotates": in which the mix of two features turns full circle
    change_day: float = 60  # "flips" and "ends": the traded day on which they do
    fee: float = 0.0005
    train_days: int = 365
    trade_days: int = 360

    def candles_in(self, days: float) -> int:
        return round(days * 1440 / self.minutes)

    def generate(self, seed: int) -> "PlantedBook":
        count, first = (
            self.candles_in(self.train_days + self.trade_days),
            self.candles_in(self.train_days),
        )
        persistences = [self.persistence] * 2 + list(_OTHER_PERSISTENCES) * self.features
        features = np.stack(
            [
                autoregressions(count, self.pairs, persistence, (seed, 5, index))
                for index, persistence in enumerate(persistences[: self.features])
            ],
            axis=2,
        )
        noise = self.draw_noise(count, seed)
        if self.edge == "common":
            features[:, :, 0] = features[:, :1, 0]
        if self.edge == "fair":
            scaled = noise.returns * np.exp(0.4 * features[:, :, 0] - 0.16)
            noise = noise._replace(returns=scaled.clip(-0.8, 0.8))
        drift = self.strength * self.noise * self._shape(features, noise.betas, first)
        rates = autoregressions(count, self.pairs, self.funding_persistence, (seed, 4))
        return PlantedBook(self, features, drift, self.funding * rates, noise, first)

    def _shape(self, features: np.ndarray, betas: np.ndarray, first: int) -> np.ndarray:
        signal, rows = features[:, :, 0], np.arange(len(features))[:, None]
        has_changed = rows >= first + self.candles_in(self.change_day)
        match self.edge:
            case "common":
                return signal * betas
            case "tails":
                signal = np.sign(signal) * (np.abs(signal) > self.tail)
            case "rotates":
                angle = 2 * np.pi * rows / self.candles_in(self.circle_days)
                signal = np.cos(angle) * signal + np.sin(angle) * features[:, :, 1]
            case "flips":
                signal = np.where(has_changed, -signal, signal)
            case "ends":
                signal = signal * ~has_changed
            case "fair" | "none":
                signal = np.zeros_like(signal)
        return signal - signal.mean(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class PlantedBook:
    """One draw of a market, and the truth behind it.

    A row's return and drift are those of a position taken at its close. So are the `weights` that
    the methods take: (rows - first, pairs), in shares of equity, from row `first` on.
    """

    market: PortfolioMarket
    features: np.ndarray  # (rows, pairs, features)
    drift: np.ndarray  # (rows, pairs) the expected simple return, without funding
    rates: np.ndarray  # (rows, pairs) the funding rate for 8 hours, which shows only when paid
    noise: Noise
    first: int  # the first traded row

    @property
    def pairs(self) -> list[str]:
        return [f"P{number:03}/USDT:USDT" for number in range(self.market.pairs)]

    @property
    def returns(self) -> np.ndarray:
        return self.drift + self.noise.returns

    @cached_property
    def net_drift(self) -> np.ndarray:
        """The drift less the funding that a long pays a candle."""
        return self.drift - self.rates * self.market.minutes / FUNDING_MINUTES

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """For `Dataset.from_frames(frames, market.fee, can_short=True)`."""
        frames = self.market.frames(START, self.returns, self.features[:, :, 0], self.rates)
        names = [f"%-feature_{index}" for index in range(self.market.features)]
        return {
            pair: frame.join(pd.DataFrame(self.features[:, index], columns=names))
            for index, (pair, frame) in enumerate(zip(self.pairs, frames, strict=True))
        }

    def decided(self, held: pd.DataFrame) -> np.ndarray:
        """Turn `Run.weights`, which are held during each candle, into the methods' `weights`."""
        dates = self.frames[self.pairs[0]]["date"].iloc[self.first + 1 :]
        weights = held.reindex(index=dates, columns=self.pairs).fillna(0.0).to_numpy()
        return np.r_[weights, weights[-1:]]

    def fees(self, weights: np.ndarray) -> np.ndarray:
        """Each row's fees (rows - first,), of equity. What prices do to a weight is no trade."""
        returns = self.returns[self.first :]
        drifted = weights * (1 + returns) / (1 + (weights * returns).sum(axis=1, keepdims=True))
        before = np.r_[np.zeros_like(weights[:1]), drifted[:-1]]
        return self.market.fee * np.abs(weights - before).sum(axis=1)

    def volatility(self, weights: np.ndarray) -> float:
        """The realised volatility of a year."""
        earned = (weights * self.returns[self.first :]).sum(axis=1)
        return float(earned.std() * np.sqrt(self.market.candles_in(365)))

    def sharpe(self, weights: np.ndarray) -> float:
        """The expected net Sharpe ratio of a year; 0 for a book that holds nothing."""
        net = (weights * self.net_drift[self.first :]).sum(axis=1) - self.fees(weights)
        return float(
            net.mean() * self.market.candles_in(365) / (self.volatility(weights) or np.inf)
        )

    def share_of_optimum(self, weights: np.ndarray) -> float:
        return self.sharpe(weights) / self.best_sharpe

    @cached_property
    def best_sharpe(self) -> float:
        if not self.net_drift.any():
            raise ValueError("The optimum earns nothing on this market. Count the fees instead.")
        return self.sharpe(self.optimal_weights())

    def optimal_weights(self) -> np.ndarray:
        """Mean-variance weights that know the drift and the betas, with a no-trade band.

        The band's width, the volatilities' half-life and a smoothing of the weights, which spares
        the fees of a drift that flickers, are the best in hindsight. No limit binds.
        """
        aims = [self._mean_variance(half_life) for half_life in _HALF_LIVES]
        books = [self._best_band(aim) for aim in aims]
        aim = aims[np.argmax([self.sharpe(book) for book in books])]
        books += [
            self._best_band(lfilter([1 - kept], [1, -kept], aim, axis=0)) for kept in _SMOOTHINGS
        ]
        return max(books, key=self.sharpe)

    def _best_band(self, aims: np.ndarray) -> np.ndarray:
        aims = 0.1 * aims / np.abs(aims).sum(axis=1).mean()
        bands = _BANDS[:, None] * np.sqrt((aims**2).mean(axis=0))
        paths, held = np.empty((len(aims), *bands.shape)), np.zeros(bands.shape)
        for row, (aim, returns) in enumerate(zip(aims, self.returns[self.first :], strict=True)):
            held = paths[row] = np.minimum(np.maximum(held, aim - bands), aim + bands)
            held = held * (1 + returns) / (1 + held @ returns)[..., None]
        return max(paths.swapaxes(0, 1), key=self.sharpe)

    def _mean_variance(self, half_life: float) -> np.ndarray:
        """The inverse of the one-factor covariance times the drift, by Woodbury's identity."""
        _, betas, market, own = self.noise
        loadings = betas / own**2 / (betas**2 / own**2).sum()
        factor = self.noise.returns @ loadings
        squares = np.column_stack([factor, self.noise.returns - np.outer(factor, betas)]) ** 2
        variances = np.broadcast_to(np.r_[market, own] ** 2, squares.shape)
        if np.isfinite(half_life):
            decay = 0.5 ** (1 / half_life)
            recent = lfilter([0, 1 - decay], [1, -decay], squares / squares.mean(axis=0), axis=0)
            variances = variances * (0.3 + 0.7 * recent)
        market, own = np.split(variances[self.first :], [1], axis=1)
        plain, hedge = self.net_drift[self.first :] / own, betas / own
        return plain - hedge * (plain @ betas / (1 / market[:, 0] + hedge @ betas))[:, None]


_RELATIVE = PortfolioMarket()
MARKETS = {
    "relative": _RELATIVE,
    "carry": replace(_RELATIVE, edge="none", funding=0.0002),
    "tails": replace(_RELATIVE, edge="tails", strength=0.04),
    "common": replace(_RELATIVE, edge="common", strength=0.03),
    "rotates": replace(_RELATIVE, edge="rotates", strength=0.008),
    "flips": replace(_RELATIVE, edge="flips", strength=0.008),
    "ends": replace(_RELATIVE, edge="ends", strength=0.008),
    "fair": replace(_RELATIVE, edge="fair"),
    "none": replace(_RELATIVE, edge="none"),
}
