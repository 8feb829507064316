"""The tensor simulator and its reward as a VecEnv, which can also be stepped on the device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor

from reinforge.envs.batched import WholeBatchVecEnv
from reinforge.envs.spec import EnvSpec
from reinforge.envs.tensor.graphs import capture
from reinforge.envs.tensor.rewards import MEMORY_SIZE, TENSOR_REWARDS
from reinforge.envs.tensor.simulator import TensorSimulator
from reinforge.errors import DivergedError
from reinforge.sim.actions import ACTION_NAMES, N_ACTIONS


class Transition(NamedTuple):
    """What a step gave each environment. It is only valid until the next step."""

    rewards: Tensor  # float32
    dones: Tensor
    terminated: Tensor
    next_histories: Tensor  # after the step, and before any restart
    episodes: Tensor  # (2, envs): the return and the length so far, with this step


class TensorVecEnv(WholeBatchVecEnv):
    """`begin` and `advance` stay on the device. `reset` and `step` copy their results from it."""

    def __init__(self, spec: EnvSpec, n_envs: int, device: torch.device | str = "cpu") -> None:
        super().__init__(spec, n_envs)
        self.device = device = torch.device(device)
        self.simulator = TensorSimulator(spec.markets, spec.layout, n_envs, spec.plan, device)
        self._reward = TENSOR_REWARDS[spec.settings.reward](spec.settings, spec.markets, device)
        self._is_masked = not spec.settings.rl.sized

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=torch.float64, device=device)

        self._actions, self._memory = zeros(n_envs), zeros(MEMORY_SIZE, n_envs)
        self._episodes = zeros(2, n_envs)
        self._tally = zeros(N_ACTIONS + len(self._reward.components), n_envs)
        self._each_action = torch.arange(N_ACTIONS, device=device)[:, None]
        self.masks = self.simulator.masks()  # (envs, actions), for the next step

        untouched = {name: tensor.clone() for name, tensor in self._state().items()}
        self._graph = capture(self._advance, device)
        self.load_state_dict(untouched)

    def begin(self) -> None:
        """Start a new episode in every environment."""
        if seeds := [seed for seed in self._seeds if seed is not None]:
            self.simulator.seed(seeds)
            self.simulator.spread(np.arange(self.num_envs) / self.num_envs)
        self._reset_seeds()
        self.simulator.reset()
        self._memory.zero_()
        self._episodes.zero_()
        self.masks.copy_(self.simulator.masks())

    def advance(self, actions: Tensor) -> Transition:
        """Step, and restart the episodes that end. `actions` is (envs,) or (envs, 1)."""
        self._actions.copy_(actions.detach().flatten())
        return self._graph() if self._graph else self._advance()

    def state_dict(self) -> dict[str, Tensor]:
        return {name: tensor.to("cpu", copy=True) for name, tensor in self._state().items()}

    def load_state_dict(self, saved: Mapping[str, Tensor]) -> None:
        for name, tensor in self._state().items():
            tensor.copy_(saved[name])

    def scale_costs(self, share: float) -> list[None]:
        """Charge this share of the fees, slippage and impact from now on."""
        self.simulator.market.cost_share.fill_(share)
        return [None] * self.num_envs

    def pop_metrics(self) -> list[dict[str, float]]:
        """Return each action's share and each component's mean, since the last call."""
        names = [f"actions/{name}" for name in ACTION_NAMES]
        names += [f"reward/{name}" for name in self._reward.components]
        tally = self._tally.sum(dim=1).cpu().numpy()
        self._tally.zero_()
        count = tally[:N_ACTIONS].sum()
        return [dict(zip(names, (tally / count).tolist(), strict=True)) if count else {}]

    def close(self) -> None:
        """Free the device's memory now, whatever still refers to this object."""
        for name in ("_graph", "simulator", "_reward"):
            vars(self).pop(name, None)

    def reset(self) -> np.ndarray:
        self.begin()
        return self.simulator.observe().cpu().numpy()

    def step_async(self, actions: np.ndarray) -> None:
        self._waiting = torch.tensor(actions, device=self.device)

    def step_wait(self) -> VecEnvStepReturn:
        next_rows = self.simulator.rows + 1
        step = self.advance(self._waiting)
        check_rewards(step.rewards)
        finals = self.simulator.observe_at(next_rows, step.next_histories)
        observations, rewards, dones, terminated, finals_here = (
            tensor.to("cpu", copy=True).numpy()
            for tensor in (self.simulator.observe(), *step[:3], finals)
        )
        infos: list[dict[str, Any]] = [{} for _ in dones]
        for env in dones.nonzero()[0]:
            infos[env]["terminal_observation"] = finals_here[env]
            infos[env]["TimeLimit.truncated"] = not terminated[env]
        return observations, rewards, dones, infos

    def action_masks(self) -> np.ndarray:
        return self.simulator.masks().cpu().numpy()

    def _advance(self) -> Transition:
        simulator = self.simulator
        steps = simulator.step(self._actions)
        parts = torch.stack(self._reward.parts(steps, self._memory))
        self._tally[:N_ACTIONS].add_(steps.trades.action == self._each_action)
        self._tally[N_ACTIONS:].add_(parts)
        rewards, dones = parts.sum(dim=0), steps.terminated | steps.truncated
        episodes = self._episodes + torch.stack([rewards, torch.ones_like(rewards)])
        next_histories = simulator.histories.clone()

        simulator.restart(dones)
        self._memory.masked_fill_(dones, 0.0)
        self._episodes.copy_(torch.where(dones, 0.0, episodes))
        if self._is_masked:
            self.masks.copy_(simulator.masks())
        return Transition(rewards.float(), dones, steps.terminated, next_histories, episodes)

    def _state(self) -> dict[str, Tensor]:
        return {
            "accounts": self.simulator.accounts,
            "episodes": self.simulator.episodes,
            "histories": self.simulator.histories,
            "masks": self.masks,
            "reward_memory": self._memory,
            "episode_totals": self._episodes,
            "tally": self._tally,
        }


def check_rewards(rewards: Tensor) -> None:
    """It reads from the device, so call it after a rollout."""
    if not rewards.isfinite().all():
        raise DivergedError(
            "A reward is not a finite number. Lower freqai.rl_config.reward_scale, and check "
            "model_reward_parameters and the candles."
        )


def episode_records(episodes: Tensor, most: int | None) -> list[dict[str, Any]]:
    """Return SB3's records of the last of `episodes`, (2, count)."""
    returns, lengths = episodes[:, -(most or 0) :].tolist()
    return [{"r": total, "l": int(length)} for total, length in zip(returns, lengths, strict=True)]
