"""One pair's agent inside freqtrade's backtest loop, deciding from freqtrade's own trade."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.persistence import LocalTrade
from freqtrade.strategy import IStrategy

from reinforge.data.candles import timestamps
from reinforge.data.impact import fill_columns
from reinforge.data.pair import PairData
from reinforge.data.signals import SIGNALS
from reinforge.envs.user_env import UserEnvClass
from reinforge.freqai.backtest.simulated import SimulatedPositions
from reinforge.freqai.inputs.pair_data import StrategyData
from reinforge.freqai.inputs.signals import SignalTable, read_signals, signals_of
from reinforge.freqai.internals import TAGS
from reinforge.freqai.strategy.base import has_our_base, position_stake
from reinforge.freqai.strategy.trades import trade_record
from reinforge.policy.agent import Agent
from reinforge.policy.protocol import Choice
from reinforge.records.trades import TradeRecord, position_at
from reinforge.settings.root import Settings
from reinforge.sim.observations import Position
from reinforge.trading.accounts import actions_of
from reinforge.trading.alarm import PaperDays
from reinforge.trading.inference import (
    CONFIDENCE,
    LABEL,
    PredictionRequest,
    Predictor,
    wanted_side,
    without_entry,
)
from reinforge.trading.trader import Period
from reinforge.walkforward.pair_walk import PredictedWindow

SAME_ACTION = 1e-6  # an exposure differs by less when the exchange rounds an amount
_SAME_CONFIDENCE = 1e-4
_RECENT_ROWS = 200  # that a strategy is given again if it reads earlier actions
_ROWS_AFTER_A_CORRECTION = 3  # on which such a strategy is asked again too


@dataclass(frozen=True, eq=False)
class PairPredictions:
    """What the walk forward leaves for the backtest loop. Hyperopt pickles it for its workers."""

    source: StrategyData
    windows: list[PredictedWindow]
    settings: Settings
    orders: np.ndarray
    user_env: UserEnvClass | None
    paper_days: PaperDays
    halted: np.ndarray  # (rows,) of bool: see `data.halts`
    periods: Sequence[Period] = ()  # a portfolio's models, the same for all its pairs
    simulated: SimulatedPositions | None = None  # that a pair's own predictions were made from

    @property
    def data(self) -> PairData:
        return self.source.data


class PairFollower:
    """The dataframe holds the actions that the agent took in the simulator.

    Where the real position is not the simulator's, the agent decides again. If it decides
    otherwise, this gives the strategy's signals for that action, and corrects the dataframe.
    """

    def __init__(
        self,
        plan: PairPredictions,
        strategy: IStrategy,
        analysed: pd.DataFrame,
        stake: float,
        own_predict: Callable[[PredictionRequest], pd.DataFrame] | None,
        aside: np.ndarray,
    ) -> None:
        """`analysed` is the frame that the strategy's callbacks see. It is edited in place.

        `aside` marks the rows on which the edge alarm allows no entry.
        """
        self.aside = aside
        self.plan, self._strategy, self._analysed = plan, strategy, analysed
        self._stake, self._own_predict = stake, own_predict
        data, n_rows = plan.data, len(plan.data.frame)
        self.pair, self._rules, self._label = data.pair, data.rules, plan.source.columns.label
        self._opens, self._prices = timestamps(data.frame["date"]), data.candles["close"]

        self._indicators = analysed.drop(columns=[*SIGNALS, *TAGS], errors="ignore")
        signals = read_signals(analysed)
        self._flags = signals[SIGNALS].to_numpy(copy=True)
        analysed[SIGNALS], analysed[TAGS] = signals[SIGNALS].astype(np.float64), signals[TAGS]
        self._table: SignalTable | None = None

        self._window_of = np.full(n_rows, -1)
        self.actions, self.usable = np.zeros(n_rows), np.zeros(n_rows, dtype=np.bool_)
        self.confidences = np.full(n_rows, np.nan)
        for index, window in enumerate(plan.windows):
            self.confidences[window.rows] = window.predictions[CONFIDENCE]
            self._window_of[window.rows], self.actions[window.rows] = (
                index,
                actions_of(window.predictions),
            )
            self.usable[window.rows] = window.predictions["do_predict"] == 1
        self._positions: list[Position | None] = [Position()] * n_rows  # None: the simulator's
        self.wanted, self.obstacles = (
            np.zeros(n_rows, dtype=np.int8),
            np.full(n_rows, "", dtype=object),
        )
        self.has_diverged = False

        # A user's predict or environment may remember anything, so it is asked on every row.
        self._simulated = None if own_predict or plan.user_env else plan.simulated
        self._is_calm = [False] * n_rows  # the simulator neither has traded nor is asked to
        if self._simulated:
            calm = self._simulated.calm_rows(self.actions, self.usable, data.rules.sized)
            self._is_calm = (calm & ~aside).tolist()
        self._moments = self._opens.tolist()
        self._in_step_since = 0  # the row from which on the positions are the simulator's
        self._memory = max((_memory(each.model.agent) for each in plan.windows), default=0)
        self._may_rest = False
        self._shows_actions = all(
            name in analysed and np.array_equal(analysed[name], values)
            for name, values in ((LABEL, self.actions), ("do_predict", self.usable))
        )

        self._window, self._last_corrected, self._last_shown = -1, -n_rows, -1
        self._predictor: Predictor | None = None
        self._trade: tuple[Any, list[TradeRecord]] = None, []
        # Of the latest decision.
        self.row, self.side = -1, 0
        self.signals: list[Any] | None = None  # in place of the dataframe's, if they differ

    def rests(self, moment: float) -> bool:
        """Pass on to the candle that opens at `moment`, if there is nothing to decide for it."""
        row = self.row + 1
        if not (self._may_rest and self._is_calm[row] and self._moments[row + 1] == moment):
            return False
        if _state_of(LocalTrade.bt_trades_open_pp[self.pair]) != self._trade[0]:
            return False
        self.row, self._positions[row], self.wanted[row] = row, None, self.side
        return True

    def decide(self, moment: float) -> bool:
        """Decide for the candle that opens at `moment`. Return whether the pair has one."""
        if (position := self._move_to(moment)) is None:
            return False
        row = self.row
        if not (self._simulated and self._simulated.is_same(row, position)):
            self._in_step_since = row + 1
        self._may_rest = False
        if (window := self._window_of[row]) < 0:
            return True

        if is_in_step := row - self._in_step_since >= self._memory:
            action, confidence = self.actions[row], self.confidences[row]
        else:
            action, confidence = self._ask(row)
        if abs(action - self.actions[row]) > SAME_ACTION and self._own_predict:
            action = actions_of(
                self._own_predict(self._request(window, slice(row, row + 1)))
            ).item()
        if self.aside[row]:
            action = without_entry(action, position, self._rules)
        if is_other := abs(confidence - self.confidences[row]) > _SAME_CONFIDENCE:
            self.confidences[row] = confidence
            self._write(row, {CONFIDENCE: confidence})
        if is_corrected := abs(action - self.actions[row]) > SAME_ACTION:
            self._last_corrected = row
        may_matter = is_other or row - self._last_corrected <= _ROWS_AFTER_A_CORRECTION
        if is_corrected or (may_matter and self.plan.source.reads_earlier_actions):
            self._replace(row, action)
        if self.usable[row]:
            self.wanted[row] = wanted_side(
                float(action), position.side, self._rules, self.plan.orders
            )
        self._may_rest = is_in_step and not may_matter
        return True

    def may_enter(self) -> bool:
        """Whether the latest decision asks for an entry."""
        return not self.side and bool(self.wanted[self.row])

    def may_adjust(self, trade: LocalTrade) -> bool:
        """Whether ReinforgeStrategyBase might change the trade's size after the latest decision."""
        assert has_our_base(self._strategy)
        row, latest = self.row, None
        if self._shows_actions:  # which saves reading the dataframe
            latest = self.actions[row] * self.usable[row], self._moments[row + 1]
        return self._rules.sized and bool(self._strategy._stake_change(trade, latest))

    def strength(self) -> float:
        """Return the strength of the entry that the latest decision asks for."""
        if self._last_shown < self.row:
            self._ask(self.row)
        assert self._predictor is not None
        return self._predictor.runner.strength(self.actions[self.row])

    def is_signalled(self) -> bool:
        """Whether the strategy turned the latest decision into the signal that it needs."""
        enter_long, exit_long, enter_short, exit_short = self._flags[self.row]
        if self.side:
            return bool(
                exit_long and not enter_long if self.side > 0 else exit_short and not enter_short
            )
        if self.wanted[self.row] > 0:
            return bool(enter_long and not (exit_long or (enter_short and self._rules.can_short)))
        return bool(enter_short and not (exit_short or enter_long))

    def is_at_the_end(self) -> bool:
        """The backtester opens no trade on its last candle."""
        return self.side == 0 and self.row + 2 == len(self._opens)

    def decisions(self) -> dict[str, np.ndarray]:
        """Return the columns that `Ledger.of` wants, for every row."""
        ends = np.array([*(window.model.train_end for window in self.plan.windows), 0])
        sides = np.array([each.side if each else 0 for each in self._positions], dtype=np.int8)
        if self._simulated:
            np.copyto(sides, self._simulated.sides, where=[not each for each in self._positions])
        return {
            "window": ends[self._window_of],
            "usable": self.usable,
            "side": sides,
            "action": self.actions,
            "wanted": self.wanted,
            "obstacle": self.obstacles,
            **fill_columns(self.plan.data, self._stake),
        }

    def count_other_signals(self, indicators: pd.DataFrame) -> int:
        """Count the candles whose signals differ from those that `indicators` lead to."""
        right = signals_of(self._strategy, indicators, self.pair)[SIGNALS].to_numpy()
        return int((right != self._flags).any(axis=1)[self._window_of >= 0].sum())

    def close(self) -> None:
        if self._predictor:
            self._predictor.close()
        self._predictor = None

    def _ask(self, row: int) -> Choice:
        """Have the agent decide on `row`, after the rows that it has missed and would remember."""
        if (window := self._window_of[row]) != self._window:
            self.close()
            request = self._request(window, slice(row, self.plan.windows[window].rows.stop))
            self._predictor = Predictor(request, self.plan.settings, self.plan.user_env)
            self._window, self._last_shown = window, row - 1
        assert self._predictor is not None
        agent = self.plan.windows[window].model.agent
        first = 0 if agent.remembered_rows else row - self._memory
        for missed in range(max(self._last_shown + 1, first), row):
            self._predictor.decide(missed, self._position(missed))
        self._last_shown = row
        return self._predictor.decide(row, self._position(row))

    def _position(self, row: int) -> Position:
        if position := self._positions[row]:
            return position
        assert self._simulated is not None
        return self._simulated.at(row)

    def _move_to(self, moment: float) -> Position | None:
        """Go to the row that closes at `moment`. Return its position, if a candle follows it."""
        row, self.signals = self.row + 1, None
        if row + 1 >= len(self._opens) or self._opens[row + 1] != moment:
            row = int(self._opens.searchsorted(moment)) - 1
            if not (0 <= row < len(self._opens) - 1 and self._opens[row + 1] == moment):
                return None
            self._in_step_since = row
        stake = position_stake(self._strategy, self.pair, self._stake)
        position = position_at(self._open_trades(), moment, self._prices[row], self._rules, stake)
        self.row, self.side, self._positions[row] = row, position.side, position
        self.wanted[row] = position.side
        return position

    def _open_trades(self) -> list[TradeRecord]:
        trades = LocalTrade.bt_trades_open_pp[self.pair]
        # Reading the orders again would cost more than the decision.
        if (state := _state_of(trades)) != self._trade[0]:
            self._trade = state, [record for record in map(trade_record, trades) if record.fills]
        return self._trade[1]

    def _request(self, window: int, rows: slice) -> PredictionRequest:
        model = self.plan.windows[window].model
        return PredictionRequest(model, self.plan.data, rows, self._position)

    def _replace(self, row: int, action: float) -> None:
        self.actions[row], self.has_diverged = action, True
        columns = self.plan.source.columns
        index = columns.actions.index(np.sign(action) if self._rules.sized else int(action))
        cells = {name: column.iat[row] for name, column in columns.derived[index].items()}
        self._write(row, {self._label: action, **cells})
        if self.plan.source.reads_earlier_actions:
            recent = self._analysed.iloc[max(row - _RECENT_ROWS, 0) : row + 1][
                self._indicators.columns
            ]
            last = signals_of(self._strategy, recent.reset_index(drop=True), self.pair).iloc[-1]
            flags, tags = last[SIGNALS].to_numpy(dtype=np.bool_), last[TAGS].tolist()
        else:
            self._table = self._table or SignalTable.of(
                self._strategy, self._indicators, self.pair, columns
            )
            flags, tags = self._table.flags[index, row], self._table.tags[index, row].tolist()
        changed = {
            name: float(flag)
            for name, flag, old in zip(SIGNALS, flags, self._flags[row], strict=True)
            if flag != old
        }
        self._write(row, changed | dict(zip(TAGS, tags, strict=True)) if changed else {})
        self._flags[row], self.signals = flags, [*flags.astype(int).tolist(), *tags]

    def _write(self, row: int, cells: dict[str, Any]) -> None:
        for name, value in cells.items():
            if name in self._analysed:  # a strategy may drop the columns that it does not need
                self._analysed.iat[row, self._analysed.columns.get_loc(name)] = value


def _state_of(trades: Sequence[LocalTrade]) -> list[tuple[int, int, float]]:
    """It changes with each order and each fill."""
    return [(trade.id, len(trade.orders), trade.amount) for trade in trades] if trades else []


def _memory(agent: Agent) -> int:
    """Return how many earlier rows' positions bear on an action."""
    return agent.layout.frames - 1 + agent.remembered_rows
