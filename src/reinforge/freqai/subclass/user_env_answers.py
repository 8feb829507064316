"""The answers of an agent that trained in a `MyRLEnv`, whose observations only the user knows."""

import numpy as np
from gymnasium.spaces import flatdim

from reinforge.envs.user_env import scale_age
from reinforge.errors import SettingsError
from reinforge.freqai.subclass.answers import PLACES, Answers
from reinforge.policy.network import NetworkChooser
from reinforge.policy.pickled import SB3Chooser
from reinforge.policy.protocol import Choice
from reinforge.settings.root import Settings
from reinforge.sim.actions import NEUTRAL
from reinforge.sim.observations import STATE_SIZE
from reinforge.sim.turns import side_after
from reinforge.trading.inference import PredictionRequest


class UserEnvAnswers(Answers):
    """The network gets an observation as in training. Only missing state and masks are supplied."""

    def __init__(
        self, request: PredictionRequest, settings: Settings, orders: np.ndarray, scaled: np.ndarray
    ) -> None:
        super().__init__(request, settings, orders, scaled)
        self._policy = self._agent.chooser()
        if isinstance(self._policy, NetworkChooser):
            self._n_inputs = int(self._policy.actors[0].mlp.widths[0])
        else:
            assert isinstance(self._policy, SB3Chooser)
            self._n_inputs = flatdim(self._policy.observation_space)

    def _choose(self, observation: np.ndarray, row: int, mask: np.ndarray | None) -> Choice:
        inputs, allowed = self._inputs(observation, row), self._allowed(observation, row, mask)
        is_masked = mask is not None or self._settings.rl.inference_masking
        action, confidence = self._policy.choose(inputs, allowed if is_masked else None, row)
        return Choice(action if allowed[int(action)] else NEUTRAL, confidence)

    def _probabilities(
        self, observation: np.ndarray, row: int, mask: np.ndarray | None
    ) -> np.ndarray:
        inputs, allowed = self._inputs(observation, row), self._allowed(observation, row, mask)
        return self._policy.probabilities(inputs.reshape(1, -1), allowed[None], row)[0]

    def _window(self, observation: np.ndarray) -> np.ndarray:
        frames = self._agent.layout.frames
        return observation[:, -(observation.shape[1] // frames) :][:, : self._n_features]

    def _inputs(self, observation: np.ndarray, row: int) -> np.ndarray:
        wanted = self._n_inputs
        if observation.size + STATE_SIZE * len(observation) == wanted:
            state = np.array([self.positions.state(row)] * len(observation), np.float32)
            observation = np.hstack([observation, state])
        if observation.size != wanted:
            raise SettingsError(
                f"Your predict gave the model {observation.size} values, and it was trained on "
                f"{wanted}. Build the observation as your MyRLEnv does, or remove your predict."
            )
        scale_age(inputs := observation.copy(), self._agent.layout)
        return inputs

    def _allowed(self, observation: np.ndarray, row: int, mask: np.ndarray | None) -> np.ndarray:
        side, can_short = self.positions(row).side, self._request.data.rules.can_short
        if observation.shape[1] == self._n_features + STATE_SIZE and observation[-1, -2] in PLACES:
            side = round(2 * observation[-1, -2] - 1)
        if mask is None:
            mask = np.array([side_after(order, side, can_short) != side for order in self._orders])
            mask[NEUTRAL] = True
        return mask if side or not self._agent.stands_aside else self._orders == NEUTRAL
