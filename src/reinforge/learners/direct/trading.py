"""The network that learns how to trade, by ascending the net Sharpe ratio through the simulator.

It pays the real costs, but takes its means and variances from the forecasts, as far as those are
trusted. They have no noise, so few rows teach it, and few prove it.
"""

import numpy as np
import torch

from reinforge.learners.direct.evidence import sharpe_terms, t_statistic, trust
from reinforge.learners.direct.network import Shared, WalkingNetwork
from reinforge.learners.direct.simulation import Gains, Played
from reinforge.learners.metrics import Returns
from reinforge.policy.departures import FIRST_USES, LOG_GAIN, departure

_LEAST_T = 1.5
_LEAST_GAIN = 0.03  # of the Planner's Sharpe ratio, which counts for nothing
_FIRST_VOLATILITY = 0.5  # of the target, that each added mean starts with before costs
_STRAY_PENALTY = 0.25  # on the squared log of the variance over the wanted one
_WILD = 2.0  # a period's forecast counts as if it were at most this many times the median one


class TradingNetwork(WalkingNetwork):
    name, established = "trading", 0.1

    def __init__(
        self, shared: Shared, rows: np.ndarray, planned: Played, corrections: np.ndarray
    ) -> None:
        """`planned` is the Planner's book, and `corrections` are the forecast network's."""
        super().__init__(shared, rows)
        self._held, self._entries = planned.held, planned.entries.sum()
        self._corrections, self._adds_returns = corrections, corrections[..., :2].any()
        terms, every = shared.simulation.terms, np.arange(len(planned.held))
        self._year = terms.target_volatility / terms.target  # the root of its candles
        self._planned = _detached(shared.simulation.gains(every, planned, corrections))
        self.records = {
            "gains": self._planned.copy(),  # its own on the tested rows
            "entries": planned.entries,
            "held": planned.held[self.seen[-1:]],  # as the last test ended
        }

        # One wild forecast must not decide what is learned, or drown the evidence.
        means = terms.next_returns[every] + corrections[..., :2].sum(axis=2)
        squares = (means**2 / (terms.specific + terms.market**2)[every]).sum(axis=1)
        sizes = np.sqrt(np.bincount(terms.period[every], squares))[terms.period[every]] + 1e-300
        self._calm = np.minimum(_WILD * np.median(sizes[rows]) / sizes, 1.0)

        own, returns = terms.take(rows), corrections[rows, :, :2]
        squares = returns[..., 0] ** 2 / own.specific, own.shares * returns[..., 1] ** 2
        squares = squares[0], squares[1] / (own.market**2).clip(1e-300)
        sharpes = self._year * np.sqrt([each.sum(axis=1).mean() for each in squares])
        uses = _FIRST_VOLATILITY / np.maximum(sharpes, 1.0) / FIRST_USES[:2]
        self.weights["bias"].data[3:5] = torch.asarray(np.log(uses) / LOG_GAIN).to(shared.inputs[0])

    def objective(self, n_rows: int) -> torch.Tensor:
        """The Sharpe ratio, less a penalty for straying from the Planner's volatility.

        With returns of its own it aims at the target, or below it for a Sharpe ratio below 1.
        """
        seen, target = self.seen, self.shared.simulation.terms.target
        length = min(self.shared.settings.rl.episode_candles, n_rows, seen[-1] + 1 - seen[0])
        starts = self.rng.choice(seen, round(n_rows / length)) - length // 2
        starts = starts.clip(seen[0], seen[-1] + 1 - length)
        rows = (starts[:, None] + np.arange(length)).ravel()
        in_tensors = self.shared.settings.rl.vec_env == "tensor"
        gains, least = self._play(rows, self._held[starts], in_tensors)[1], (0.05 * target) ** 2
        calm = torch.asarray(self._calm[rows], device=gains.expected.device)
        mean, variance = (gains.expected * calm).mean(), gains.variance
        sharpe = self._year * mean / (variance := variance.mean() + least).sqrt()
        wanted = self._planned[2, rows].mean()
        if self._adds_returns:
            wanted = (target * min(max(sharpe.item(), 0.0), 1.0)) ** 2
        stray = (variance / (wanted + least)).log().square().log1p()
        return sharpe / max(abs(sharpe.item()), 1.0) - _STRAY_PENALTY * stray

    def pace(self, progress: float) -> float:
        """Its bias goes first. All weights at once would rush to where nothing trades, and stay."""
        return min(max(4 * progress - 0.4, 0.0), 0.7)

    def test(self, rows: np.ndarray) -> None:
        # One long episode leaves a device nothing to do side by side.
        played, gains = self._play(rows, self.records["held"], in_tensors=False)
        self.records["gains"][:, rows] = _detached(gains)
        self.records["entries"][rows] = played.entries
        self.records["held"] = played.weights[-1:].numpy().copy()

    def t_statistic(self) -> float:
        """Of its gain in Sharpe ratio over the Planner, or over holding nothing if that is more."""
        rows = self.tested
        own, planned = (
            sharpe_terms(self._calm[rows] * gains[1, rows], gains[2, rows])
            for gains in (self.records["gains"], self._planned)
        )
        return t_statistic(own - (1 + _LEAST_GAIN) * planned * (planned.sum() > 0))

    def trust(self) -> float:
        return trust(self.t_statistic(), _LEAST_T)

    def held_out(self) -> Returns:
        """Return the Planner's realised gains, and as far as it is trusted those of its tests."""
        trusted = self.trust()
        gains = self._planned[0] + trusted * (self.records["gains"][0] - self._planned[0])
        entries = trusted * self.records["entries"].sum() + (1 - trusted) * self._entries
        return Returns(gains, round(entries))

    def _play(self, rows: np.ndarray, held: np.ndarray, in_tensors: bool) -> tuple[Played, Gains]:
        simulation, corrections = self.shared.simulation, self._corrections[rows]
        outputs = self.outputs(rows)
        outputs = (outputs if in_tensors else outputs.cpu()).double()
        changes = departure(torch, outputs, torch.asarray(corrections, device=outputs.device))
        played = simulation.play(rows, held, changes, in_tensors)
        return played, simulation.gains(rows, played, corrections)


def _detached(gains: Gains) -> np.ndarray:
    return np.array([own.detach().numpy() for own in gains])
