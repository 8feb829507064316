"""An agent's answers to the observations that a user's own `predict` builds.

freqtrade's observation is a window of scaled features, perhaps with three columns of state. An
agent here may also need its position, its masks, earlier frames, a memory and a forecast. So each
observation is traced to its candle, and what it lacks is taken from there.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from reinforge.errors import SettingsError
from reinforge.policy.agent import Agent
from reinforge.policy.pickled import PickledPolicy
from reinforge.policy.protocol import Choice
from reinforge.settings.root import Settings
from reinforge.sim.account import ACCOUNT
from reinforge.sim.actions import NEUTRAL
from reinforge.sim.market import Market
from reinforge.sim.observations import STATE_SIZE, Position
from reinforge.trading.accounts import SimulatedAccount
from reinforge.trading.inference import PredictionRequest, Predictor

PLACES = (0, 0.5, 1)  # freqtrade's values for short, no position and long


class Positions:
    """The position on each row of a request: the known one, or the one that actions lead to."""

    def __init__(self, request: PredictionRequest, orders: np.ndarray) -> None:
        self._request, self._account = request, None
        self._orders = None if request.data.rules.sized else orders
        if request.account is not None:
            earlier = np.array([request.account], dtype=ACCOUNT)
            self._account = SimulatedAccount(request.data, request.rows.start, earlier)

    def __call__(self, row: int) -> Position:
        if self._account is None or row <= self._request.rows.start:
            return self._request.positions(row)
        self._account.advance_to(row)
        return self._account.position(row)

    def follow(self, row: int, action: float) -> None:
        if self._account is not None:
            order = action if self._orders is None else self._orders[int(action)]
            self._account.orders[row] = order

    def state(self, row: int) -> tuple[float, float, int]:
        """Return it as freqtrade's columns: the levered profit, one of PLACES, and the age."""
        side, _, age, profit = self(row)
        return float(profit) * self._request.data.rules.leverage, (int(side) + 1) / 2, int(age)

    def stated(self, row: int, state: np.ndarray) -> Position:
        """Return the position that an observation's `state` describes."""
        known = self(row)
        if np.array_equal(state, np.array(self.state(row), np.float32)):
            return known
        profit, place, age = state.tolist()
        if place not in PLACES:
            raise SettingsError(
                f"Your predict gave the model the position {place}. As in freqtrade, the last "
                "three columns are the profit, 0 for short, 0.5 for none or 1 for long, and the "
                "trade's candles. Leave them out, and the model is shown the real position."
            )
        side = round(2 * place - 1)
        exposure = known.exposure if side == known.side else abs(side)
        return Position(side, exposure, int(age), profit / self._request.data.rules.leverage)


class RowFinder:
    """Tells the row of a window of scaled features: by its values, or else by the calls' order."""

    def __init__(self, scaled: np.ndarray, rows: slice) -> None:
        """`scaled` ends with `rows`, and begins with the rest of the first one's window."""
        self._scaled, self._rows, self._first = scaled, rows, rows.stop - len(scaled)
        self._by_values: dict[bytes, list[int]] = {}
        for row, values in enumerate(scaled, self._first):
            self._by_values.setdefault(values.tobytes(), []).append(row)
        self._answered, self._n_answers, self._has_guessed = rows.start - 1, 0, False

    @property
    def next_row(self) -> int:
        return min(max(self._answered + 1, self._rows.start), self._rows.stop - 1)

    @property
    def is_lost(self) -> bool:
        """Whether it went by the order of calls that did not come one for each row."""
        n_rows = self._rows.stop - self._rows.start
        return self._has_guessed and n_rows > 1 and self._n_answers != n_rows

    def find(self, window: np.ndarray) -> int:
        if matches := self._by_values.get(window[-1].tobytes()):
            return matches[min(bisect_left(matches, self.next_row), len(matches) - 1)]
        self._has_guessed = True
        return self.next_row

    def is_unchanged(self, window: np.ndarray, row: int) -> bool:
        stop = row + 1 - self._first
        return np.array_equal(window, self._scaled[max(stop - len(window), 0) : stop])

    def note_answer(self, row: int) -> None:
        self._answered, self._n_answers = row, self._n_answers + 1


@dataclass(frozen=True, eq=False)
class _ShownAgent(Agent):
    """An agent that is shown `window` in place of a market's last rows."""

    window: np.ndarray = field(kw_only=True)

    def observed(self, market: Market) -> Market:
        features = market.features.copy()
        features[-len(self.window) :] = self.window
        return super().observed(replace(market, features=features))


class Answers:
    """Of an agent that trained in the simulator."""

    def __init__(
        self, request: PredictionRequest, settings: Settings, orders: np.ndarray, scaled: np.ndarray
    ) -> None:
        self._request, self._settings, self._agent = request, settings, request.model.agent
        self._n_features, self._orders = scaled.shape[1], orders
        self.positions, self.finder = Positions(request, orders), RowFinder(scaled, request.rows)
        self.confidences: dict[int, float] = {}
        self._latest = np.empty(0), request.rows.start  # the observation last answered, its row
        self._predictor: Predictor | None = None
        self._shown = request.rows.start - 1  # the last row that the predictor has met

    def action(self, observation: np.ndarray, mask: np.ndarray | None) -> float:
        """`observation` is (conv_width, columns)."""
        row = self.finder.find(self._window(observation))
        self.finder.note_answer(row)
        self._latest = observation, row
        if row < self._request.rows.start:  # its answer is not used
            return NEUTRAL
        action, self.confidences[row] = self._choose(observation, row, mask)
        self.positions.follow(row, action)
        return action

    def probabilities(self, observation: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        latest, row = self._latest
        if not np.array_equal(observation, latest):
            row = self.finder.find(self._window(observation))
        return self._probabilities(observation, max(row, self._request.rows.start), mask)

    def _choose(self, observation: np.ndarray, row: int, mask: np.ndarray | None) -> Choice:
        with self._predictor_for(observation, row) as predictor:
            choice = predictor.decide(row, self._position(observation, row))
        if mask is None or self._agent.sized or mask[int(choice.action)]:
            return choice
        if isinstance(self._agent.policy, PickledPolicy):
            return Choice(NEUTRAL, np.nan)
        chances = self._probabilities(observation, row, mask)
        return Choice(int(chances.argmax()), chances.max())

    def _probabilities(
        self, observation: np.ndarray, row: int, mask: np.ndarray | None
    ) -> np.ndarray:
        with closing(self._predictor_at(observation, row)) as predictor:
            chances = predictor.probabilities(row, self._position(observation, row))
        chances = chances if mask is None else chances * mask
        return chances / chances.sum() if chances.any() else np.eye(len(chances))[NEUTRAL]

    @contextmanager
    def _predictor_for(self, observation: np.ndarray, row: int) -> Iterator[Predictor]:
        """Rows that come unchanged and in order share one, which is many times as fast."""
        if row <= self._shown or not self.finder.is_unchanged(self._window(observation), row):
            with closing(self._predictor_at(observation, row)) as predictor:
                yield predictor
            return
        self._predictor = self._predictor or Predictor(self._request, self._settings)
        for skipped in range(self._shown + 1, row):
            self._predictor.decide(skipped, self.positions(skipped))
        self._shown = row
        yield self._predictor

    def _predictor_at(self, observation: np.ndarray, row: int) -> Predictor:
        model, window = self._request.model, self._window(observation)
        if not self.finder.is_unchanged(window, row):
            model = replace(model, agent=_ShownAgent(**vars(self._agent), window=window))
        request = replace(
            self._request, model=model, rows=slice(row, row + 1), positions=self.positions
        )
        return Predictor(request, self._settings)

    def _position(self, observation: np.ndarray, row: int) -> Position:
        state = self._frame(observation)[-1, self._n_features :]
        return self.positions.stated(row, state) if len(state) else self.positions(row)

    def _window(self, observation: np.ndarray) -> np.ndarray:
        return self._frame(observation)[:, : self._n_features]

    def _frame(self, observation: np.ndarray) -> np.ndarray:
        """Return the newest of the frames, which stand side by side."""
        layout, plain = self._agent.layout, self._n_features
        for frames in (1, layout.frames):
            for width in (plain, plain + STATE_SIZE):
                if observation.shape == (layout.conv_width, frames * width):
                    return observation[:, -width:]
        raise SettingsError(
            f"Your predict gave the model an observation of the shape {observation.shape}. Give it "
            f"{(layout.conv_width, plain)}: conv_width rows from dk.feature_pipeline.transform, "
            "with or without the three columns of get_state_info."
        )
