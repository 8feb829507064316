"""One simulated environment, for Gymnasium."""

from typing import Any

import gymnasium
import numpy as np

from reinforge.envs.costs import scale_costs
from reinforge.envs.spec import EnvSpec


class TradingEnv(gymnasium.Env[np.ndarray, Any]):
    def __init__(self, spec: EnvSpec, start_share: float = 0.0) -> None:
        self.observation_space = spec.observation_space()
        self.action_space = spec.action_space()
        self.simulator, self._markets = spec.simulator(1), spec.markets
        self._reward = spec.reward(1)
        self._start_share = start_share
        self.tensorboard_metrics: dict[str, Any] = {}  # freqtrade's TensorboardCallback reads it

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.simulator.seed([seed])
            self.simulator.spread([self._start_share])
        self.simulator.reset()
        self._reward.reset()
        return self.simulator.observe()[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        steps, _ = self.simulator.step(np.asarray(action))
        reward = float(np.float32(self._reward(steps[None])[0, 0]))  # as every VecEnv rounds it
        terminated, truncated = bool(steps["terminated"][0]), bool(steps["truncated"][0])
        info = {"final_mask": self.action_masks()} if terminated or truncated else {}
        return self.simulator.observe()[0], reward, terminated, truncated, info

    def scale_costs(self, share: float) -> None:
        """Charge this share of the fees, slippage and impact from now on."""
        scale_costs(self.simulator, self._markets, share)

    def pop_metrics(self) -> dict[str, float]:
        return self._reward.pop_metrics()

    def action_masks(self) -> np.ndarray:
        return self.simulator.masks(training=True)[0]
