"""From an observation and its mask to an action."""

import pickle
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from reinforge.errors import ReinforgeError
from reinforge.policy.actor import SB3_POLICY, Actor
from reinforge.policy.agent import Agent
from reinforge.sim.actions import NEUTRAL


class Choice(NamedTuple):
    action: float
    confidence: float  # the action's probability, or the size of an exposure; NaN if unknown


class EnsemblePolicy:
    """The mean policy of an agent's members, of which there may be just one."""

    def __init__(self, agent: Agent) -> None:
        self._spec = agent.network_spec
        self.actors = [
            Actor(weights, agent.network_spec, agent.layout, agent.activation)
            for weights in (agent.weights, *agent.other_members)
        ]

    def choose(self, observation: np.ndarray, mask: np.ndarray | None, candle: int) -> Choice:
        """Return the most likely action. `candle` is its number since 1970."""
        outputs = np.array([actor.outputs(observation, candle) for actor in self.actors])
        if self._spec.n_outputs == 1:
            exposure = self._exposures(outputs).mean()
            return Choice(exposure, abs(exposure))
        if mask is not None:
            outputs[:, ~mask] = -np.inf
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        chances = (odds / odds.sum(axis=1, keepdims=True)).sum(axis=0)
        best = (chances if len(outputs) > 1 else outputs[0]).argmax()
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


class SB3Policy:
    """The policy of a learner that a user's own `fit` trained, run by SB3 itself."""

    def __init__(self, agent: Agent) -> None:
        try:
            self._policy = pickle.loads(agent.weights[SB3_POLICY].tobytes())
        except (AttributeError, ImportError) as error:
            raise ReinforgeError(
                f"The policy that your own fit trained cannot be loaded: {error}. Install the "
                "libraries that it was trained with, or use a new freqai.identifier."
            ) from error
        # A learner that trained without masks took an impossible action to mean waiting.
        self._takes_masks = "action_masks" in signature(self._policy.predict).parameters
        self._state: Any = None

    def choose(self, observation: np.ndarray, mask: np.ndarray | None, candle: int) -> Choice:
        options = {"action_masks": mask} if self._takes_masks else {}
        shaped = observation.reshape(self._policy.observation_space.shape)
        action, self._state = self._policy.predict(
            shaped, self._state, deterministic=True, **options
        )
        return Choice(action.item(), np.nan)

    def strength(self, action: float) -> float:
        """SB3's `predict` does not tell, so all entries rank alike."""
        return 0.0


def make_policy(agent: Agent) -> EnsemblePolicy | SB3Policy:
    return SB3Policy(agent) if agent.network_spec.network == SB3_POLICY else EnsemblePolicy(agent)
