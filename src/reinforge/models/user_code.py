"""What a user's own code adds to a training."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from datasieve.pipeline import Pipeline
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.envs.user_env import UserEnvClass
from reinforge.errors import SettingsError
from reinforge.rewards.custom import RewardFunction, is_field_name


@dataclass(frozen=True)
class UserCode:
    reward: RewardFunction | None = None
    reward_columns: Mapping[str, str] = field(default_factory=dict)
    env: Callable[[Sequence[str]], UserEnvClass] | None = None  # a `MyRLEnv`, for these pairs
    pipeline: Callable[[], Pipeline] | None = None  # in place of the default one
    callbacks: Callable[[str], Sequence[BaseCallback]] | None = None  # new ones, by model name

    def __post_init__(self) -> None:
        function = getattr(self.reward, "py_func", self.reward)
        if function and len(inspect.signature(function).parameters) != 1:
            raise SettingsError(
                f"The reward {function.__qualname__} must take only the step. In a class, write "
                "`@staticmethod` above `def reward(step):`."
            )
        if self.reward and self.env:
            raise SettingsError(
                "The model has both a reward function and a MyRLEnv. Keep one of them."
            )
        if unfit := [name for name in self.reward_columns if not is_field_name(name)]:
            raise SettingsError(
                f"reward_columns maps field names to columns, and {unfit} cannot follow `step.`. "
                'Write it like {"rsi": "%-rsi"}.'
            )
