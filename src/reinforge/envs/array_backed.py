"""freqtrade's base environment spends most of a step in pandas. This reads arrays instead."""

import inspect
from typing import Any

import numpy as np
import pandas as pd

_BASE_MODULE = "freqtrade.freqai.RL.BaseEnvironment"
_LIBRARIES = ("freqtrade.freqai.RL.", "gymnasium.")


def array_backed(env_class: type) -> type:
    """Return a subclass of a `MyRLEnv` that behaves as it does, and is faster.

    The faster methods come after the user's in the method order, and before freqtrade's. So the
    user's overrides still apply, and their calls to `super()` gain too.
    """
    own = [vars(cls) for cls in env_class.__mro__ if not cls.__module__.startswith(_LIBRARIES)]
    defined = {name for members in own for name in members}
    used = {
        name
        for members in own
        for function in filter(inspect.isfunction, members.values())
        for name in function.__code__.co_names
    }
    mixins: list[type] = [_Prices]
    if "_is_valid" not in defined:
        mixins.append(_Masks)
    # Code that gets to see an observation expects a DataFrame.
    if not {"step", "reset", "_get_observation"} & (defined | used):
        mixins.append(_Observations)
    base = next(cls for cls in env_class.__mro__ if cls.__module__ == _BASE_MODULE)
    between = type("ArrayBacked", (*mixins, base), {})
    return type(env_class.__name__, (env_class, between), {"__module__": env_class.__module__})


class _Prices:
    @property
    def prices(self) -> pd.DataFrame:
        self.__opens: np.ndarray | None = None  # whoever asks for the frame may edit it
        return self.__frame

    @prices.setter
    def prices(self, frame: pd.DataFrame) -> None:
        self.__frame, self.__opens = frame, None

    def current_price(self: Any) -> float:
        return self.__open_at(self._current_tick)

    def get_unrealized_profit(self: Any) -> float:
        side = self._position._name_
        if self._last_trade_tick is None or side == "Neutral":
            return 0.0
        now, then = self.__open_at(self._current_tick), self.__open_at(self._last_trade_tick)
        if side == "Long":
            paid = self.add_entry_fee(then)
            return (self.add_exit_fee(now) - paid) / paid
        received = self.add_exit_fee(then)
        return (received - self.add_entry_fee(now)) / received

    def __open_at(self, tick: int) -> float:
        if self.__opens is None:
            self.__opens = self.__frame["open"].to_numpy()
        return self.__opens[tick]


class _Masks:
    """In freqtrade's classes, the position alone decides which actions are valid."""

    def __init__(self, **arguments: Any) -> None:
        self.__masks: dict[str, list[bool]] = {}
        super().__init__(**arguments)

    def action_masks(self: Any) -> list[bool]:
        if (side := self._position._name_) not in self.__masks:
            self.__masks[side] = super().action_masks()  # type: ignore[misc]
        return self.__masks[side].copy()


class _Observations:
    @property
    def signal_features(self) -> pd.DataFrame:
        self.__rows: np.ndarray | None = None  # whoever asks for the frame may edit it
        return self.__frame

    @signal_features.setter
    def signal_features(self, frame: pd.DataFrame) -> None:
        self.__frame, self.__rows = frame, None

    def reset(self, seed: int | None = None) -> Any:
        self.__rows = self.__frame.to_numpy()  # not more often: mixed dtypes make it a copy
        return super().reset(seed)  # type: ignore[misc]

    def _get_observation(self: Any) -> np.ndarray:
        ticks = slice(self._current_tick - self.window_size, self._current_tick)
        window = self.__frame[ticks].to_numpy() if self.__rows is None else self.__rows[ticks]
        if not self.add_state_info:
            return window
        seen = np.empty((len(window), window.shape[1] + 3), dtype=np.float32)
        seen[:, :-3] = window
        seen[:, -3:] = self.get_unrealized_profit(), self._position.value, self.get_trade_duration()
        return seen
