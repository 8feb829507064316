"""freqtrade's base environment spends most of a step in pandas. This reads arrays instead."""

import inspect
from typing import Any

import numpy as np
import pandas as pd

_PACKAGE = "freqtrade.freqai.RL."
_LIBRARIES = (_PACKAGE, "gymnasium.")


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
    theirs = [cls for cls in env_class.__mro__ if cls.__module__.startswith(_PACKAGE)]
    # The first of those has the actions, and the last is BaseEnvironment.
    signals = type("CachedSignals", (_Signals, theirs[0]), {})
    has_stock_fees = not {"add_entry_fee", "add_exit_fee"} & defined
    arrays = type("ArrayBacked", (*mixins, theirs[-1]), {"_has_stock_fees": has_stock_fees})
    bases = env_class, signals, arrays
    return type(env_class.__name__, bases, {"__module__": env_class.__module__})


class _Prices:
    @property
    def prices(self) -> pd.DataFrame:
        self.prices = self.__frame  # whoever asks for the frame may edit it
        return self.__frame

    @prices.setter
    def prices(self, frame: pd.DataFrame) -> None:
        self.__frame = frame
        self.__opens: np.ndarray | None = None
        self.__priced: tuple[Any, ...] = ()  # what `__profit` was worked out from

    def current_price(self: Any) -> float:
        return self.__open_at(self._current_tick)

    def get_unrealized_profit(self: Any) -> float:
        """A step asks for it four times."""
        side, entry = self._position._name_, self._last_trade_tick
        if entry is None or side == "Neutral":
            return 0.0
        if (given := (self._current_tick, entry, side, self.fee)) == self.__priced:
            return self.__profit
        now, then = self.__open_at(self._current_tick), self.__open_at(entry)
        if side == "Long":
            paid = self.add_entry_fee(then)
            self.__profit = (self.add_exit_fee(now) - paid) / paid
        else:
            received = self.add_exit_fee(then)
            self.__profit = (received - self.add_entry_fee(now)) / received
        self.__priced = given if self._has_stock_fees else ()
        return self.__profit

    def __open_at(self, tick: int) -> float:
        if self.__opens is None:
            self.__opens = self.__frame["open"].to_numpy()
        return self.__opens[tick]


class _Signals:
    """In freqtrade's classes, the action, the side and `can_short` decide both answers."""

    def __init__(self, **arguments: Any) -> None:
        self.__signals: dict[tuple[int, str, bool], bool] = {}
        self.__valid: dict[tuple[int, str, bool], bool] = {}
        super().__init__(**arguments)

    def is_tradesignal(self: Any, action: int) -> bool:
        if (key := (int(action), self._position._name_, self.can_short)) not in self.__signals:
            self.__signals[key] = super().is_tradesignal(action)  # type: ignore[misc]
        return self.__signals[key]

    def _is_valid(self: Any, action: int) -> bool:
        if (key := (int(action), self._position._name_, self.can_short)) not in self.__valid:
            self.__valid[key] = super()._is_valid(action)  # type: ignore[misc]
        return self.__valid[key]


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
        state = self.get_unrealized_profit(), self._position._value_, self.get_trade_duration()
        if len(window) == 1:  # as it mostly is, and NumPy is slow to broadcast a tuple
            seen[0, -3], seen[0, -2], seen[0, -1] = state
        else:
            seen[:, -3:] = state
        return seen
