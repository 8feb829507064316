"""The policies of a whole book that a learner trains. They run on NumPy, without PyTorch.

Each is a Planner, whose forecast and risk model keep learning, with networks on top that do not.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from reinforge.data.panel import Panel
from reinforge.policy.actor import NetworkSpec
from reinforge.policy.departures import (
    corrections_of,
    departure,
    forecast_scores,
    forward,
    network_inputs,
    revised,
)
from reinforge.policy.ensemble import Ensemble
from reinforge.policy.network import NetworkPolicy
from reinforge.policy.portfolio import PortfolioPlanner
from reinforge.policy.protocol import Arrays, group
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.limits import FREE, NO_EDGE, NO_HISTORY
from reinforge.portfolio.moment import Moment, Targets
from reinforge.portfolio.step import PeriodTerms
from reinforge.portfolio.terms import RowTerms, periods_of
from reinforge.sim.observations import ObservationSpec


@dataclass(frozen=True, eq=False)
class BookNetwork(Ensemble, PortfolioPlanner):
    """Without `weights` it trades as the Planner."""

    has_learner = True

    weights: Arrays = field(default_factory=dict)
    other_members: Sequence[Arrays] = ()  # the rest of an ensemble
    design: dict[str, Any] = field(default_factory=dict)  # JSON that says how to run the weights

    @classmethod
    def on(cls, planner: PortfolioPlanner, weights: Arrays, **design: Any) -> Self:
        return cls(planner.forecast, planner.allocator, weights, (), design)

    def to_arrays(self) -> dict[str, np.ndarray]:
        design = np.array(json.dumps(self.design))
        return {**super().to_arrays(), "design": design, **self._members_to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        design, members = json.loads(arrays["design"].item()), cls._members_from_arrays(arrays)
        return replace(super().from_arrays(arrays), design=design, **members)

    def _row_terms(self, period: PeriodTerms, panel: Panel) -> RowTerms:
        return RowTerms.of([period], panel, self.allocator.settings.target_volatility)


class DirectPolicy(BookNetwork):
    """DirectRL's: the Planner's convex step, on terms that its trusted networks change."""

    kind = "direct"

    def start(self, panel: Panel) -> Callable[[Moment], Targets]:
        prepare = self.period_terms(panel)
        return self.allocator.stepping(panel, lambda row: self._revised(prepare(row), panel))

    def explain(self, panel: Panel, rows: slice) -> tuple[tuple[str, ...], np.ndarray]:
        """What the networks add to the expected return is one more part, "network"."""
        (names, parts), (start, stop, _) = super().explain(panel, rows), rows.indices(panel.n_rows)
        added, panel = np.zeros(parts.shape[:2], np.float32), panel.take(0, stop)
        for own in periods_of(panel, self.period_terms(panel), start) if self._trusted else ():
            change = self._revised(own, panel).expected - own.expected
            added[own.rows.start - start : own.rows.stop - start] = change
        return (*names, "network"), np.dstack([parts, added])

    @property
    def is_flat(self) -> bool:
        return super().is_flat and not any(own["forecast/trust"][:2].any() for own in self._trusted)

    @property
    def _trusted(self) -> list[Arrays]:
        return [own for own in self.member_weights if own.get("trading/trust")]

    def _revised(self, period: PeriodTerms, panel: Panel) -> PeriodTerms:
        """An ensemble takes the mean of its members' departures."""
        if not self._trusted:
            return period
        terms = self._row_terms(period, panel)
        inputs = [own.astype(np.float64) for own in network_inputs(terms, panel.features)]
        changes = sum(self._departure(own, terms, inputs) for own in self._trusted)
        new = revised(np, terms, changes / (1 + len(self.other_members)))
        return period._replace(**new._asdict() | {"risk_aversion": new.risk_aversion[0]})

    def _departure(self, weights: Arrays, terms: RowTerms, inputs: list[np.ndarray]) -> np.ndarray:
        forecast, trading = group(weights, "forecast"), group(weights, "trading")
        outputs = (
            forward(np, own, inputs, self.design["activation"]) for own in (forecast, trading)
        )
        scores = forecast["trust"] * forecast_scores(np, next(outputs), terms.shares)
        return trading["trust"] * departure(np, next(outputs), corrections_of(terms, scores))


class BookActor(BookNetwork):
    """PPO's, SAC's or TD3's: one network moves each pair's weight, from that pair's observation."""

    kind = "book_actor"

    def actor(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return what maps observations (pairs, size) to actions (pairs,)."""
        spec, activation = NetworkSpec.from_json(self.design["spec"]), self.design["activation"]
        network = NetworkPolicy(spec, activation, self.weights, self.other_members)
        return network.chooser(ObservationSpec(0)).sizes

    def start(self, panel: Panel) -> Callable[[Moment], Targets]:
        if not self.weights:
            return super().start(panel)
        prepare, act = self.period_terms(panel), self.actor()
        features = None if self.design["follows_forecast"] else panel.features
        cost = Costs.of_book(panel.rules, panel.candles[0]).proportional
        prepared: tuple[PeriodTerms, RowTerms] | None = None

        def step(moment: Moment) -> Targets:
            nonlocal prepared
            if prepared is None or moment.row not in prepared[0].rows:
                prepared = (period := prepare(moment.row)), self._row_terms(period, panel)
            period, terms = prepared
            own, held = terms.take(np.array([moment.row - period.rows.start])), moment.weights[None]
            (weights,) = self.moved(own, held, act(own.observations(features, held)[0]))
            bound = np.where(period.is_known, FREE if self._trades(own) else NO_EDGE, NO_HISTORY)
            weights = np.where(bound, 0.0, weights)
            return Targets(weights, own.expected[0], None, cost, bound.astype(np.uint8))

        return step

    def moved(self, terms: RowTerms, held: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the weights (1, pairs) after the `actions` (pairs,) on one row of `terms`."""
        return terms.moved(held, actions[None]) * self._trades(terms)

    def _trades(self, terms: RowTerms) -> bool:
        """One that is paid the forecast holds nothing while that has no edge."""
        return bool(terms.has_edge[0] or not self.design["follows_forecast"])
