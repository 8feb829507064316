"""The network that corrects the Planner's means and variances of the next candle.

It ascends their Gaussian likelihood, which finds a pattern from far fewer rows than a book's net
return would.
"""

import numpy as np
import torch

from reinforge.learners.direct.evidence import t_statistic, trust
from reinforge.learners.direct.network import CHUNK_ROWS, Shared, WalkingNetwork
from reinforge.policy.departures import corrections_of, forecast_scores

FORECAST_PARTS = "relative", "market", "risk", "market_risk"  # its outputs, each with its evidence

_LEAST_T = 3.0, 3.0, 2.0, 2.0  # a false mean costs fees, and a false variance little
_VARIANCE_GRADIENT = 0.02  # the share that is kept, or its noise would drown the means' gradient


class ForecastNetwork(WalkingNetwork):
    name, established = "forecast", 0.5

    def __init__(self, shared: Shared, rows: np.ndarray) -> None:
        super().__init__(shared, rows)
        self._terms = terms = shared.simulation.terms.take(slice(-1))
        errors = terms.tradable * (shared.simulation.net_returns - terms.next_returns)
        market, exposure = ((terms.shares * own).sum(axis=1) for own in (errors, terms.market))
        market = (market / exposure.clip(1e-300))[:, None]
        relative = (errors - market * terms.market) / np.sqrt(terms.specific)
        # In deviations. Each pair is one observation, and so is the market.
        self._outcomes = np.stack(np.broadcast_arrays(relative, market), axis=2, dtype=np.float32)
        self._counts = np.stack([terms.tradable, terms.shares], axis=2, dtype=np.float32)
        self._tensors = [
            torch.asarray(own).to(shared.inputs[0]) for own in (self._outcomes, self._counts)
        ]
        self.records = {"scores": np.zeros((*errors.shape, len(FORECAST_PARTS)), np.float32)}

    def objective(self, n_rows: int) -> torch.Tensor:
        rows = self.rng.choice(self.seen, min(n_rows, len(self.seen)), replace=False)
        scores, (outcomes, counts) = self._scores(rows), (own[rows] for own in self._tensors)
        means, logs = scores[..., :2], scores[..., 2:]
        logs = torch.lerp(logs.detach(), logs, _VARIANCE_GRADIENT)
        return -(counts * (logs + (outcomes - means) ** 2 * (-logs).exp())).sum() / (2 * len(rows))

    def test(self, rows: np.ndarray) -> None:
        self.records["scores"][rows] = self._scores(rows).cpu().numpy()

    def t_statistics(self) -> list[float]:
        """Of each part's agreement with what followed."""
        return [t_statistic(own) for own in self._agreement()[0].T]

    def trust(self) -> np.ndarray:
        """One for each part. That of a mean is at most the slope of the outcomes on it."""
        found, sizes = self._agreement()
        slopes = (found[:, :2].sum(axis=0) / sizes.clip(1e-30)).clip(0, 1)
        return np.r_[slopes, 1, 1] * list(map(trust, map(t_statistic, found.T), _LEAST_T))

    @torch.no_grad()
    def corrections(self) -> np.ndarray:
        """Return those of all rows as far as they are trusted, and as tested where they were."""
        scores = self.records["scores"].copy()
        first = np.arange(self.tested[0] if len(self.tested) else 0)
        for start in range(0, len(first), CHUNK_ROWS):
            rows = first[start : start + CHUNK_ROWS]
            scores[rows] = self._scores(rows).cpu().numpy()
        return corrections_of(self._terms, self.trust() * scores)

    def _scores(self, rows: np.ndarray) -> torch.Tensor:
        return forecast_scores(torch, self.outputs(rows), self._tensors[1][rows, :, 1])

    def _agreement(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (tested rows, parts), whose mean is 0 or less for noise, and the means' sizes.

        For a mean it is the product with the outcome, and for a variance the gain in likelihood.
        """
        rows = self.tested
        counts, outcomes = self._counts[rows], self._outcomes[rows]
        means, logs = np.split(self.records["scores"][rows], 2, axis=2)
        gains = means * outcomes, -logs - outcomes**2 * np.expm1(-logs)
        found = np.concatenate([np.einsum("tik,tik->tk", counts, own) for own in gains], axis=1)
        return found, np.einsum("tik,tik->k", counts, means**2)
