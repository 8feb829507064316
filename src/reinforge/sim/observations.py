"""What the agent sees: a window of feature rows and its position, over one or more frames."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reinforge.compiled import inlined, vectorised
from reinforge.sim.actions import FLAT

STATE_SIZE = 3  # profit, exposure, duration

# The profit, in candle deviations, and the duration, in candles, that are shown as 0.5.
HALF_PROFIT = 20.0
HALF_DURATION = 128.0


class Position(NamedTuple):
    """A pair's position at a candle's close, as far as an agent is shown it."""

    side: int = FLAT
    exposure: float = 0.0  # the share of the stake, from 0 to 1
    age: int = 0  # candles closed since the entry
    profit: float = 0.0  # after both fees, without leverage or funding


Positions = Callable[[int], Position]  # a pair's position at the close of a row


class ObservationSpec(NamedTuple):
    """The shape of an observation. An agent keeps the one that it was trained with."""

    n_features: int
    conv_width: int = 1
    frames: int = 1
    state_size: int = STATE_SIZE  # 0 hides the position
    # The second half of the features is the first, times an order's side. A rise speaks for haste
    # in buying and for patience in selling, and shrinkage would drop a feature whose two effects
    # cancel before the network had found that out.
    is_sided: bool = False
    # Of a `MyRLEnv` with freqtrade's columns of state: see `envs.user_env.scale_age`.
    scales_age: bool = False

    @property
    def n_columns(self) -> int:
        """How many features its market has."""
        return self.n_features // 2 if self.is_sided else self.n_features

    @property
    def shape(self) -> tuple[int, int]:
        """Rows of the window, by frames side by side. Both run from old to new."""
        return self.conv_width, self.frames * (self.n_features + self.state_size)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def lookback(self) -> int:
        """How many rows before the current one an observation reads."""
        return self.conv_width + self.frames - 2


@inlined
def push_state(history: np.ndarray, account: np.void, volatility: float) -> None:
    """Push the account's state onto `history`, (frames, STATE_SIZE), dropping the oldest."""
    newest = len(history) - 1
    for frame in range(newest):
        for column in range(STATE_SIZE):
            history[frame, column] = history[frame + 1, column]
    profit = account["price_profit"]
    duration = 0 if account["side"] == FLAT else account["age"]
    history[newest, 0] = profit / (abs(profit) + HALF_PROFIT * volatility)
    history[newest, 1] = account["side"] * account["exposure"]
    history[newest, 2] = duration / (duration + HALF_DURATION)


@vectorised
def write_observation(
    out: np.ndarray, features: np.ndarray, row: int, history: np.ndarray, layout: ObservationSpec
) -> None:
    """Fill `out`, (layout.size,), with what is known at the close of `row`."""
    start = 0
    for rows_back in range(layout.conv_width - 1, -1, -1):
        for frame in range(layout.frames):
            source = features[row - rows_back - (layout.frames - 1 - frame)]
            target = out[start:]
            if layout.is_sided:
                for column in range(len(source)):
                    target[column] = source[column]
                    target[len(source) + column] = source[column] * history[frame, 1]
            else:
                for column in range(layout.n_features):
                    target[column] = source[column]
            for column in range(layout.state_size):
                target[layout.n_features + column] = history[frame, column]
            start += layout.n_features + layout.state_size


@vectorised
def write_observations(
    out: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    histories: np.ndarray,
    layout: ObservationSpec,
) -> None:
    for index in range(len(rows)):
        write_observation(out[index], features, rows[index], histories[index], layout)
