"""Generated markets for working orders, and the best that any schedule can do on them.

Costs are ratios of an order's value, against its first open. Nothing here uses the simulator.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import norm

import reinforge
from benchmarks import planted
from reinforge.data.generated import PlantedMarket

PAIR, STAKE, START = "THIN/USDT", 10_000, pd.Timestamp("2024-01-01", tz="UTC")
NOISE = 0.002
_SIGNALS = np.linspace(-4, 4, 41)


@dataclass(frozen=True)
class OrderMarket:
    """An AR(1) signal moves the next candle's price. 15 more features are noise."""

    persistence: float = 0.5
    strength: float = 0.0004  # the next expected return for a signal of 1
    stakes: float = 1.0  # the usual volume of a candle
    volume_swing: float = 0.0  # log volume moves by this much with the signal
    impact: float = 1.0
    n_candles: int = 12

    def frame(self, days, seed):
        """Its signals buy and sell in turn, each as soon as the last order is due."""
        law = PlantedMarket(self.persistence, self.strength, NOISE)
        frame = law.candles(START, 288 * days, seed, decimals=8)
        frame = frame.join(planted.features(frame))
        signal, turn = 2 * np.log(frame["volume"] / 1000), frame.index % (2 * self.n_candles)
        value = self.stakes * STAKE * np.exp(self.volume_swing * signal)
        return frame.assign(
            signal=signal,
            volume=value / frame["open"],
            enter_long=turn == 0,
            exit_long=turn == self.n_candles,
        )

    def dataset(self, frame):
        return reinforge.Dataset.from_frames({PAIR: frame}, fee=0.001, stake_amount=STAKE)

    def freqai(self, **rl):
        own = {"impact": self.impact, "execution_candles": self.n_candles, "progress_bar": False}
        return {"rl_config": {"action_space": "execution", **own, **rl}}

    def mean_costs(self, model, frame, expected=False):
        """Return the mean cost of the frame's orders, as each of four ways works them.

        If `expected`, prices move by their drift alone, so that a short test is not noisy.
        """
        n = self.n_candles
        rows = np.arange((len(frame) - 1) // n * n).reshape(-1, n)  # of the decisions
        sides = np.resize([1, -1], len(rows))
        held = model.predict(self.dataset(frame))["action"].to_numpy()
        schedules = {
            "agent": np.abs(np.diff(held, prepend=0.0))[rows],
            "twap": np.full(rows.shape, 1 / n),
            "at once": np.zeros(rows.shape) + (np.arange(n) == 0),
            "best": self._best_fills(frame["signal"].to_numpy()[rows], sides),
        }
        log_opens = np.log(frame["open"].to_numpy())[rows + 1]
        if expected:
            drifts = self.strength * frame["signal"].to_numpy()[rows]
            log_opens = drifts.cumsum(axis=1) - drifts
        moves = sides[:, None] * (log_opens - log_opens[:, :1])
        stakes = (frame["volume"] * frame["open"] / STAKE).to_numpy()[rows + 1]
        costs = {}
        for name, fills in schedules.items():
            np.testing.assert_allclose(fills.sum(axis=1), 1, err_msg=name)
            impacts = self._full_impact * np.sqrt(fills / stakes)
            costs[name] = float((fills * (moves + impacts)).sum(axis=1).mean())
        return costs

    @property
    def _full_impact(self):
        return self.impact * np.hypot(NOISE, self.strength)

    def _best_fills(self, signals, sides):
        """Dynamic programming over the candles left, the signal and the share left."""
        n_shares = 20 * self.n_candles
        shares = np.linspace(0, 1, n_shares + 1)
        spread = np.sqrt(1 - self.persistence**2)
        moves = norm.pdf(_SIGNALS, self.persistence * _SIGNALS[:, None], spread)
        moves /= moves.sum(axis=1, keepdims=True)
        dearness = self._full_impact * moves @ np.exp(-self.volume_swing * _SIGNALS / 2)
        taken = shares[:, None] - shares  # by the share left before and after
        impacts = np.where(taken >= 0, np.abs(taken) ** 1.5, np.inf) / np.sqrt(self.stakes)

        fills = np.zeros(signals.shape)
        nearest = np.abs(signals[..., None] - _SIGNALS).argmin(axis=-1)
        for side in (1, -1):
            values, choices = (
                dearness[:, None] * impacts[:, 0],
                [np.zeros((len(_SIGNALS), n_shares + 1), int)],
            )
            for _ in range(self.n_candles - 1):
                later = side * self.strength * _SIGNALS[:, None] * shares + moves @ values
                totals = dearness[:, None, None] * impacts + later[:, None, :]
                values = totals.min(axis=2)
                choices.append(totals.argmin(axis=2))
            own, left = sides == side, np.full((sides == side).sum(), n_shares)
            for candle, choice in enumerate(reversed(choices)):
                after = choice[nearest[own, candle], left]
                fills[own, candle], left = (left - after) / n_shares, after
        return fills


def share_of_optimum(costs):
    return (costs["twap"] - costs["agent"]) / (costs["twap"] - costs["best"])
