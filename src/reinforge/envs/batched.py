"""Many simulated environments behind SB3's VecEnv, stepped in one compiled call."""

from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from reinforge.compiled import TypedCall
from reinforge.envs.costs import scale_costs
from reinforge.envs.spec import EnvSpec
from reinforge.sim.account import STEP
from reinforge.sim.actions import N_ACTIONS
from reinforge.sim.batch import step_and_restart


class WholeBatchVecEnv(VecEnv):
    """A VecEnv whose environments are not objects of their own."""

    def __init__(self, spec: EnvSpec, n_envs: int) -> None:
        self.render_mode = None
        super().__init__(n_envs, spec.observation_space(), spec.action_space())

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError(
            f"Batched environments have no attributes of their own, so {attr_name} cannot be set. "
            'Set rl_config.vec_env to "dummy".'
        )

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method that answers for the whole batch, and share out its answer."""
        answers = getattr(self, method_name)(*args, **kwargs)
        return [answers[env] for env in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class BatchedVecEnv(WholeBatchVecEnv):
    def __init__(self, spec: EnvSpec, n_envs: int) -> None:
        super().__init__(spec, n_envs)
        self.simulator, self._markets = spec.simulator(n_envs), spec.markets
        self.reward = spec.reward(n_envs)
        self._actions = np.zeros(n_envs, dtype=np.float64)
        self._steps = np.zeros((1, n_envs), dtype=STEP)
        self._final_observations = np.empty((n_envs, spec.layout.size), dtype=np.float32)
        self._final_masks = np.empty((n_envs, N_ACTIONS), dtype=np.bool_)
        self._shape = (n_envs, *spec.layout.shape)
        self._step = TypedCall(step_and_restart)
        # Making these anew would cost as much as the step. SB3 writes only to an episode's last.
        self._no_infos: list[dict[str, Any]] = [{} for _ in range(n_envs)]

    def reset(self) -> np.ndarray:
        if seeds := [seed for seed in self._seeds if seed is not None]:
            self.simulator.seed(seeds)
            self.simulator.spread([env / self.num_envs for env in range(self.num_envs)])
        self._reset_seeds()
        self.simulator.reset()
        self.reward.reset()
        return self.simulator.observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions[:] = actions.ravel()

    def step_wait(self) -> VecEnvStepReturn:
        # A new array each time: SB3 stores the previous one only after this step.
        observations = np.empty_like(self._final_observations)
        dones, steps = np.empty(self.num_envs, dtype=np.bool_), self._steps[0]
        finals = self._final_observations, self._final_masks
        ended = self._step(self.simulator.batch, self._actions, steps, observations, dones, *finals)
        infos = self._no_infos.copy()
        for env in dones.nonzero()[0] if ended else ():
            infos[env] = {
                "terminal_observation": self._final_observations[env]
                .reshape(self._shape[1:])
                .copy(),
                "final_mask": self._final_masks[env].copy(),
                "TimeLimit.truncated": bool(steps["truncated"][env]),
            }
        rewards = self.reward(self._steps)[0].astype(np.float32)
        return observations.reshape(self._shape), rewards, dones, infos

    def action_masks(self) -> np.ndarray:
        return self.simulator.masks(training=True)

    def scale_costs(self, share: float) -> list[None]:
        """Charge this share of the fees, slippage and impact from now on."""
        scale_costs(self.simulator, self._markets, share)
        return [None] * self.num_envs

    def pop_metrics(self) -> list[dict[str, float]]:
        """Return the whole batch's metrics, as the first environment's answer."""
        return [self.reward.pop_metrics()]

    def close(self) -> None:
        """Nothing to release: the batch is only arrays."""
