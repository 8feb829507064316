"""A user's `MyRLEnv`, run as it was written, behind the interface of our own environments."""

import math
import random
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from reinforge.envs.array_backed import array_backed
from reinforge.errors import DataError, DivergedError, SettingsError
from reinforge.settings.root import Settings
from reinforge.sim import actions as five
from reinforge.sim.market import Market
from reinforge.sim.observations import HALF_DURATION, STATE_SIZE, ObservationSpec
from reinforge.sim.turns import CLOSE, TURN_LONG, TURN_SHORT, side_after

_ORDERS = {
    "Neutral": five.NEUTRAL,
    "Long_enter": five.ENTER_LONG,
    "Long_exit": five.EXIT_LONG,
    "Short_enter": five.ENTER_SHORT,
    "Short_exit": five.EXIT_SHORT,
    "Exit": CLOSE,
    "Buy": TURN_LONG,
    "Sell": TURN_SHORT,
}
_SIDES = {"Short": five.SHORT, "Neutral": five.FLAT, "Long": five.LONG}
# Played in one pass, an environment must not reach the tick at which it ends its episode.
_SPARE_ROWS = 2


@dataclass(frozen=True)
class UserEnvClass:
    env_class: type
    actions: type[Enum]
    arguments: Mapping[str, Mapping[str, Any]]  # FreqAI's `pack_env_dict`, by pair

    @property
    def observes_as_stock(self) -> bool:
        return self.env_class._get_observation.__module__.startswith("freqtrade.")  # type: ignore[attr-defined]


def scale_age(observation: np.ndarray, layout: ObservationSpec) -> None:
    """Turn freqtrade's count of a trade's candles into our simulator's measure, in place.

    The count soon dwarfs the standardised features, and an agent that is shown it stops trading.
    """
    width = layout.n_features + STATE_SIZE
    if layout.scales_age and observation.shape[1] == layout.frames * width:
        ages = observation[:, width - 1 :: width]
        ages /= ages + HALF_DURATION


def orders_of(actions: type[Enum]) -> np.ndarray:
    """What the simulator takes each of an environment's actions to mean."""
    return np.array([_ORDERS[action.name] for action in actions])


class UserEnv(gymnasium.Env[np.ndarray, np.int64]):
    """Its first tick is the market's first row. `one_pass` turns off random starts and limits."""

    def __init__(
        self,
        source: UserEnvClass,
        market: Market,
        settings: Settings,
        one_pass: bool,
        layout: ObservationSpec,
    ) -> None:
        self._layout = layout
        rows = np.arange(market.first_row - settings.conv_width, len(market.candles))
        rows = np.pad(rows.clip(0), (0, _SPARE_ROWS * one_pass), mode="edge")
        self._usable = market.candles["usable"][rows].tolist()
        self._can_short = market.rules.can_short
        self._random_state = random.Random(0).getstate()
        self._frames: deque[np.ndarray] = deque(maxlen=settings.rl.frames)
        self.orders = orders_of(source.actions)
        self._orders = self.orders.tolist()  # a list is faster to read one by one
        self._tradable = self._can_short | ~np.isin(
            self.orders, (five.ENTER_SHORT, five.EXIT_SHORT)
        )
        self._masks: dict[tuple[bool, ...], np.ndarray] = {}  # by what `action_masks` starts from
        self.inner = _construct(source, market, rows, settings, one_pass)
        if getattr(self.inner.action_space, "n", None) != len(self.orders):
            raise SettingsError(
                f"MyRLEnv has the action space {self.inner.action_space}, and Reinforge can only "
                f"trade the {len(self.orders)} actions of its base class. Remove set_action_space."
            )
        self.action_space = gymnasium.spaces.Discrete(len(self.orders))
        # From a real observation: classes that add their own inputs often leave the space as it is.
        bound = float(np.finfo(np.float32).max)
        shape = self.reset()[0].shape
        self.observation_space = gymnasium.spaces.Box(-bound, bound, shape, np.float32)

    def pop_metrics(self) -> dict[str, float]:
        """Return this episode's `tensorboard_log` values, with action counts as shares."""
        figures: dict[str, float] = {}
        for category, values in self.inner.tensorboard_metrics.items():
            total = sum(values.values()) if category == "actions" else 1
            figures |= {f"{category}/{name}": value / total for name, value in values.items()}
        return figures

    def __getattr__(self, name: str) -> Any:
        """Callbacks and a user's own `fit` reach the user's attributes through it."""
        if name == "inner" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    @property
    def side(self) -> int:
        return _SIDES[self.inner._position._name_]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.inner.seed(seed)
            self._random_state = random.Random(seed).getstate()
        # freqtrade draws the start from the global generator, which is lent to it for the moment.
        outer_state = random.getstate()
        random.setstate(self._random_state)
        try:
            observation, _ = self.inner.reset(seed=seed)
        finally:
            self._random_state = random.getstate()
            random.setstate(outer_state)
        self._frames.clear()
        return self._stacked(observation), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        inner, action = self.inner, int(action)
        if not self._can_short and self._orders[action] == five.ENTER_SHORT:
            action = five.NEUTRAL  # freqtrade's environments would open it
        observation, reward, ended, truncated, _ = inner.step(action)
        if reward is None or not math.isfinite(reward):
            raise DivergedError(
                f"MyRLEnv gave the reward {reward} for action {action} at tick "
                f"{inner._current_tick}. It must return a finite number for every action."
            )
        out_of_rows = bool(inner._current_tick >= inner._end_tick)
        terminated = bool(ended) and not out_of_rows
        info = {"final_mask": self.action_masks()} if ended or truncated or out_of_rows else {}
        return self._stacked(observation), reward, terminated, truncated or out_of_rows, info

    def action_masks(self) -> np.ndarray:
        inner = self.inner
        given = *inner.action_masks(), self._usable[inner._current_tick]
        if given not in self._masks:
            mask = np.array(given[:-1], dtype=np.bool_) & self._tradable
            self._masks[given] = mask if given[-1] and mask.any() else self.orders == five.NEUTRAL
        return self._masks[given].copy()

    def side_after(self, action: int, side: int) -> int:
        return side_after(self._orders[action], side, self._can_short)

    def action_between(self, side: int, wanted: int) -> int:
        """Return the action that leads from `side` to `wanted`, or as near to it as any does."""
        actions = range(len(self.orders))
        return min(actions, key=lambda action: abs(self.side_after(action, side) - wanted))

    def lead_to(self, side: int, action: int = five.NEUTRAL) -> tuple[np.ndarray, float]:
        """Step to the real `side`, by `action` if that leads there. A stop is told as an exit."""
        if self.side_after(action, self.side) != side:
            action = self.action_between(self.side, side)
        if side == five.FLAT != self.side_after(action, self.side):  # three actions have no exit
            self.inner._position = type(self.inner._position).Neutral
            self.inner._last_trade_tick = None
        return self.step(action)[:2]

    def close(self) -> None:
        self.inner.close()

    def _stacked(self, observation: Any) -> np.ndarray:
        frame = np.array(observation, dtype=np.float32)
        if self._frames.maxlen != 1:
            self._frames.extend([frame] * (1 if self._frames else self._frames.maxlen or 1))
            frame = np.concatenate(self._frames, axis=-1)
        scale_age(frame, self._layout)
        return frame


class PooledUserEnv(gymnasium.Wrapper):
    """Plays one pair's `UserEnv` in each episode, taking the pairs in turn."""

    def __init__(self, envs: Sequence[UserEnv], first: int) -> None:
        super().__init__(envs[0])
        self._envs, self._first, self._next = envs, first, first

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._next = self._first
            for env in self._envs:
                env.reset(seed=seed)
        self.env = self._envs[self._next % len(self._envs)]
        self._next += 1
        return self.env.reset(seed=seed)

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _construct(
    source: UserEnvClass, market: Market, rows: np.ndarray, settings: Settings, one_pass: bool
) -> Any:
    rl, arguments = settings.rl, dict(source.arguments[market.pair])
    parameters = rl.model_reward_parameters.for_user_code()
    has_room = (len(rows) - 1) // 4 > settings.conv_width  # freqtrade starts in the first quarter
    at_random = rl.randomize_starting_position and not one_pass
    if at_random and not has_room and rl.is_set("randomize_starting_position"):
        raise DataError(
            f"A MyRLEnv cannot start at random in {len(rows)} rows with a conv_width of "
            f"{settings.conv_width}. Raise freqai.train_period_days, or turn off "
            "freqai.rl_config.randomize_starting_position."
        )
    config, live = arguments["config"], arguments["live"]
    rl_config = config["freqai"]["rl_config"] | {
        "add_state_info": rl.add_state_info,
        "model_reward_parameters": parameters,
        "randomize_starting_position": at_random and has_room,
        "max_training_drawdown_pct": (not one_pass and rl.max_training_drawdown_pct) or 1.0,
    }
    if rl.is_set("max_trade_duration_candles"):
        rl_config["max_trade_duration_candles"] = rl.max_trade_duration_candles
    candles = market.candles[rows]
    arguments |= {
        "config": config | {"freqai": config["freqai"] | {"rl_config": rl_config}},
        "reward_kwargs": parameters,
        # Uncopied, each row stays contiguous.
        "df": pd.DataFrame(market.features[rows], columns=market.feature_names or None, copy=False),
        "df_raw": pd.DataFrame({name: values[rows] for name, values in market.columns.items()}),
        "prices": pd.DataFrame({name: candles[name] for name in ("open", "low", "high", "close")}),
        "live": True,  # or it refuses position state
    }
    env = array_backed(source.env_class)(**arguments)
    env.live = live
    return env
