"""The Planner's policy for one pair: it follows the plan that its forecast carries.

The newest row of its observation is the plan's verdict: see `forecasts.PLAN_COLUMNS`.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from reinforge.compiled import exact, inlined
from reinforge.policy.protocol import Choice, PairPolicy
from reinforge.sim.actions import N_ACTIONS, NEUTRAL
from reinforge.sim.batch import Batch, signal_for, step_all, write_masks
from reinforge.sim.observations import ObservationSpec

_LOWER, _UPPER = 4, 5  # in the row, after the four actions' margins
_EXPOSURE = 1  # in the state


@dataclass(frozen=True)
class PlanPolicy(PairPolicy):
    """Sized, it trades to the edge of a no-trade band. Otherwise it acts on a positive margin."""

    kind = "plan"

    is_sized: bool

    @property
    def sized(self) -> bool:
        return self.is_sized

    def chooser(self, layout: ObservationSpec) -> "PlanChooser":
        return PlanChooser(self.is_sized, layout)


class PlanChooser:
    def __init__(self, is_sized: bool, layout: ObservationSpec) -> None:
        self._is_sized, self._width = is_sized, layout.n_features + layout.state_size
        self._state_size = layout.state_size

    def choose(self, observation: np.ndarray, mask: np.ndarray | None, candle: int) -> Choice:
        row = np.ascontiguousarray(observation, np.float32).ravel()[-self._width :]
        held = float(row[_EXPOSURE - self._state_size]) if self._state_size else 0.0
        allowed = np.ones(N_ACTIONS, np.bool_) if mask is None else np.array(mask, np.bool_)
        return Choice(*_choose(row, held, allowed, self._is_sized))

    def strength(self, action: float) -> float:
        """The plan's margins rank entries: see `PolicyRunner.strength`."""
        return 0.0

    def probabilities(
        self, observations: np.ndarray, masks: np.ndarray, first_candle: int
    ) -> np.ndarray:
        """The margins count as logits, and waiting has the logit 0."""
        logits = np.insert(observations[:, -self._width :][:, :_LOWER], NEUTRAL, 0.0, axis=1)
        return softmax(np.where(masks, logits, -np.inf), axis=-1)


@inlined
def _choose(row: np.ndarray, held: float, mask: np.ndarray, is_sized: bool) -> tuple[float, float]:
    if is_sized:
        exposure = min(max(held, float(row[_LOWER])), float(row[_UPPER]))
        return exposure, abs(exposure)
    best, lead = NEUTRAL, 0.0
    for action in range(1, N_ACTIONS):
        if mask[action] and row[action - 1] > lead:
            best, lead = action, row[action - 1]
    odds = math.exp(-lead)
    for action in range(1, N_ACTIONS):
        odds += math.exp(row[action - 1] - lead) if mask[action] else 0.0
    return float(best), 1 / odds


@exact
def planned_rollout(
    batch: Batch,
    masks: np.ndarray,
    use_masks: bool,
    may_enter: bool,
    actions: np.ndarray,
    steps: np.ndarray,
    confidences: np.ndarray,
) -> None:
    """Fill `actions`, (rows, 1), `confidences`, (rows,), and `steps`, one fewer."""
    for candle in range(len(actions)):
        if use_masks:
            write_masks(batch, masks, False)
        held = float(batch.histories[0, -1, _EXPOSURE]) if batch.layout.state_size else 0.0
        row = batch.features[batch.rows[0]]
        action, confidences[candle] = _choose(row, held, masks[0], batch.rules.sized)
        actions[candle, 0] = signal_for(batch, action, may_enter)
        if candle < len(steps):
            step_all(batch, actions[candle], steps[candle])
