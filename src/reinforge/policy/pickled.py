"""The policy of a learner that a user's own `fit` trained. SB3 runs it, and it is a pickle."""

import pickle
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from reinforge.errors import ReinforgeError
from reinforge.policy.actor import MEMORY_PERIOD
from reinforge.policy.protocol import Choice, PairPolicy
from reinforge.sim.observations import ObservationSpec


@dataclass(frozen=True, eq=False)
class PickledPolicy(PairPolicy):
    kind = "pickled"

    pickled: np.ndarray  # of uint8
    n_outputs: int
    is_recurrent: bool

    @property
    def sized(self) -> bool:
        return self.n_outputs == 1

    @property
    def remembered_rows(self) -> int:
        return MEMORY_PERIOD - 1 if self.is_recurrent else 0

    def chooser(self, layout: ObservationSpec) -> "SB3Chooser":
        try:
            return SB3Chooser(pickle.loads(self.pickled.tobytes()))
        except (AttributeError, ImportError) as error:
            raise ReinforgeError(
                f"The policy that your own fit trained cannot be loaded: {error}. Install the "
                "libraries that it was trained with, or use a new freqai.identifier."
            ) from error


class SB3Chooser:
    def __init__(self, policy: Any) -> None:
        self._policy, self.observation_space = policy, policy.observation_space
        # A learner that trained without masks took an impossible action to mean waiting.
        self._takes_masks = "action_masks" in signature(policy.predict).parameters
        self._state: Any = None

    def choose(self, observation: np.ndarray, mask: np.ndarray | None, candle: int) -> Choice:
        options = {"action_masks": mask} if self._takes_masks else {}
        shaped = observation.reshape(self.observation_space.shape)
        action, self._state = self._policy.predict(
            shaped, self._state, deterministic=True, **options
        )
        return Choice(action.item(), np.nan)

    def strength(self, action: float) -> float:
        """SB3's `predict` does not tell, so all entries rank alike."""
        return 0.0

    def probabilities(
        self, observations: np.ndarray, masks: np.ndarray, first_candle: int
    ) -> np.ndarray:
        raise ReinforgeError("A model of your own fit gives no probabilities. Use predict.")
