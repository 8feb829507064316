"""Which simulator a training runs on, with what budget, and whether it fits in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.envs.tensor.rewards import TENSOR_REWARDS
from reinforge.errors import SettingsError
from reinforge.learners.algorithms.direct import DirectRLLearner
from reinforge.learners.budget import Budget
from reinforge.learners.job import Job
from reinforge.learners.registry import budget_of, learner_for, learner_of
from reinforge.learners.sb3.callbacks import needs_every_step
from reinforge.learners.sb3.devices import choose_device
from reinforge.learners.sb3.learner import SB3Learner
from reinforge.settings.root import Settings
from reinforge.training.memory import check_memory

_CPU = torch.device("cpu")


class Simulation(NamedTuple):
    settings: Settings  # whose `vec_env` is "tensor" if and only if that simulator is to run
    device: torch.device  # of the learner
    notice: str = ""  # for the log, wherever tensors were a possibility


class TrainingSetup(NamedTuple):
    job: Job  # with the simulation's settings
    budget: Budget
    simulation: Simulation


def plan_training(job: Job, sb3_callbacks: Sequence[BaseCallback] = ()) -> TrainingSetup:
    """Raise a SettingsError if the job cannot train as it asks to, or in this machine's memory."""
    per_step = any(map(needs_every_step, sb3_callbacks))
    if learner_of(job) is learner_for(job.settings):
        brings = bool(job.user_env), bool(job.user_reward), per_step
        simulation = choose_simulation(job.settings, job.layout.size, *brings)
    else:  # its forecast found nothing, so nothing trains
        simulation = Simulation(_with_vec_env(job.settings, "auto"), _CPU)
    job = replace(job, settings=simulation.settings)
    budget, batched = budget_of(job), job.train_spec().is_batched
    compiled = batched and not per_step
    check_memory(
        job.settings, job.layout.size, budget, batched, compiled, simulation.device, job.train
    )
    return TrainingSetup(job, budget, simulation)


def choose_simulation(
    settings: Settings,
    observation_size: int,
    user_env: bool = False,
    user_reward: bool = False,
    per_step_callback: bool = False,
) -> Simulation:
    """Choose the tensor simulator where it is asked for, or on CUDA wherever it applies."""
    if not issubclass(learner_for(settings), SB3Learner | DirectRLLearner):
        return Simulation(settings, _CPU)
    device, asked = choose_device(settings, observation_size), settings.rl.vec_env
    if asked != "tensor" and (asked, device.type) != ("auto", "cuda"):
        return Simulation(settings, device)
    obstacle = _obstacle(settings, device, user_env, user_reward, per_step_callback)
    if obstacle is None:
        notice = f"simulating in tensors on {device}"
        return Simulation(_with_vec_env(settings, "tensor"), device, notice)
    if asked == "tensor":
        raise SettingsError(
            f'freqai.rl_config.vec_env is "tensor", and the tensor simulator cannot run '
            f'{obstacle}. Set vec_env to "auto", or do without that.'
        )
    notice = f"simulating on the CPU, since the tensor simulator cannot run {obstacle}"
    return Simulation(settings, device, notice)


def _obstacle(
    settings: Settings, device: torch.device, user_env: bool, user_reward: bool, per_step: bool
) -> str | None:
    space = settings.rl.action_space
    name = settings.rl.model_type + " on a portfolio" * bool(settings.rl.portfolio)
    obstacles = {
        name: "tensor" not in learner_for(settings).capabilities.vec_envs,
        f'the action space "{space}"': space not in ("discrete", "target"),
        "a MyRLEnv": user_env,
        "your reward function": user_reward,
        f'the reward "{settings.reward}"': settings.reward not in TENSOR_REWARDS,
        "a callback that sees every step": per_step,
        "on mps, which has no float64": device.type == "mps",
    }
    return next((what for what, applies in obstacles.items() if applies), None)


def _with_vec_env(settings: Settings, vec_env: str) -> Settings:
    rl = settings.rl.model_copy(update={"vec_env": vec_env})
    return settings.model_copy(update={"rl_config": rl})
