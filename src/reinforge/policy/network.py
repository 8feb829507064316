"""A neural network, or an ensemble of them, as a policy."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from reinforge.policy.actor import MEMORY_PERIOD, Actor, NetworkSpec, Weights
from reinforge.policy.ensemble import Ensemble
from reinforge.policy.protocol import Arrays, Choice, PairPolicy
from reinforge.sim.actions import NEUTRAL
from reinforge.sim.observations import ObservationSpec


@dataclass(frozen=True, eq=False)
class NetworkPolicy(Ensemble, PairPolicy):
    kind = "network"

    spec: NetworkSpec
    activation: str
    weights: Weights  # the state dict of SB3's policy
    other_members: Sequence[Weights] = ()  # the rest of an ensemble

    @property
    def sized(self) -> bool:
        return self.spec.n_outputs == 1

    @property
    def remembered_rows(self) -> int:
        return MEMORY_PERIOD - 1 if self.spec.lstm else 0

    def chooser(self, layout: ObservationSpec) -> "NetworkChooser":
        return NetworkChooser(self, layout)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "spec": np.array(json.dumps(self.spec._asdict())),
            "activation": np.array(self.activation),
            **self._members_to_arrays(),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        spec = NetworkSpec.from_json(json.loads(arrays["spec"].item()))
        return cls(spec, arrays["activation"].item(), **cls._members_from_arrays(arrays))


class SchedulePolicy(NetworkPolicy):
    """A network whose action is the pace at which an order is filled: see `sim.execution`."""

    kind = "schedule"


class NetworkChooser:
    """It acts on the mean policy of the members, of which there may be just one."""

    def __init__(self, policy: NetworkPolicy, layout: ObservationSpec) -> None:
        self._spec = policy.spec
        self.actors = [
            Actor(weights, policy.spec, layout, policy.activation)
            for weights in policy.member_weights
        ]

    def choose(self, observation: np.ndarray, mask: np.ndarray | None, candle: int) -> Choice:
        """Return the most likely action. `candle` is its number since 1970."""
        if len(self.actors) == 1 < self._spec.n_outputs:
            return _most_likely(self.actors[0].outputs(observation, candle).tolist(), mask)
        outputs = np.array([actor.outputs(observation, candle) for actor in self.actors])
        if self._spec.n_outputs == 1:
            exposure = self._exposures(outputs).mean()
            return Choice(exposure, abs(exposure))
        if mask is not None:
            outputs[:, ~mask] = -np.inf
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        chances = (odds / odds.sum(axis=1, keepdims=True)).sum(axis=0)
        best = chances.argmax()
        return Choice(best, chances[best] / len(outputs))

    def strength(self, action: float) -> float:
        """Return the last choice's lead in logits or Q-values, or the size of an exposure."""
        if self._spec.n_outputs == 1:
            return abs(action)
        outputs = [actor.last_outputs() for actor in self.actors]
        return sum(float(own[int(action)] - own[NEUTRAL]) for own in outputs) / len(outputs)

    def probabilities(
        self, observations: np.ndarray, masks: np.ndarray, first_candle: int
    ) -> np.ndarray:
        """Return (count, actions), or for sized positions the exposures, (count, 1).

        Q-values count as logits. An LSTM takes the observations as consecutive candles.
        """
        outputs = np.array(
            [actor.batch_outputs(observations, first_candle) for actor in self.actors]
        )
        if self._spec.n_outputs == 1:
            return self._exposures(outputs).mean(axis=0)
        return softmax(np.where(masks, outputs, -np.inf), axis=-1).mean(axis=0)

    def sizes(self, observations: np.ndarray) -> np.ndarray:
        """Return the actions, (count,), of a sized policy without a memory."""
        outputs = np.array([actor.batch_outputs(observations, 0) for actor in self.actors])
        return self._exposures(outputs).mean(axis=0)[:, 0]

    def _exposures(self, outputs: np.ndarray) -> np.ndarray:
        return np.tanh(outputs) if self._spec.squashes else outputs.clip(-1, 1)


def _most_likely(logits: list[float], mask: np.ndarray | None) -> Choice:
    """In plain Python, which for a few numbers is several times as fast as NumPy."""
    if mask is not None:
        logits = [own if ok else -math.inf for own, ok in zip(logits, mask.tolist(), strict=True)]
    top = max(logits)
    return Choice(logits.index(top), 1 / sum([math.exp(own - top) for own in logits]))
