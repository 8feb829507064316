"""A trained model's actions on a pair's rows. Walk forwards, backtests and bots all use this."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reinforge.data.halts import is_halted
from reinforge.data.pair import PairData
from reinforge.envs.user_env import UserEnv, UserEnvClass
from reinforge.errors import SettingsError
from reinforge.execution.orders import NO_ORDER, Order
from reinforge.execution.schedule import check_signals, next_exposure
from reinforge.models.model import TrainedModel
from reinforge.policy.agent import Agent
from reinforge.policy.protocol import Choice
from reinforge.policy.runners import Trajectory, make_runner
from reinforge.rewards.forecast import EXPECTED_RETURN
from reinforge.settings.root import Settings
from reinforge.sim.account import ACCOUNT
from reinforge.sim.actions import EXIT_LONG, EXIT_SHORT, NEUTRAL
from reinforge.sim.market import Rules
from reinforge.sim.observations import Position, Positions
from reinforge.sim.simulator import Simulator
from reinforge.sim.turns import side_after
from reinforge.trading.accounts import ExecutedAccount

LABEL = "&-action"
# What the strategy's dataframe tells of each action. docs/monitoring.md describes them.
CONFIDENCE, EXPECTED, MODEL_AGE, STANDS_ASIDE, BELIEF = INSIGHTS = [
    "rl_confidence",
    "rl_expected_return",
    "rl_model_age_hours",
    "rl_stands_aside",
    "rl_belief",
]
_USER_ENV_WARM_UP = 16  # candles that a user's environment replays at least, to rebuild its state


def _flat(row: int) -> Position:
    return Position()


@dataclass(frozen=True, eq=False)
class PredictionRequest:
    """Some consecutive rows of a pair, and the model that is to act on them."""

    model: TrainedModel
    data: PairData  # with the rows before them
    rows: slice
    positions: Positions = _flat  # known up to the first of `rows`
    # If set, the simulator carries this ACCOUNT on from that row. Otherwise every row's position
    # is read from `positions`.
    account: np.void | None = None
    edited_rows: pd.DataFrame | None = None  # in place of the frame's own `rows`
    order: Order = NO_ORDER  # for execution: at the first of `rows`, or at the close before it


class Predictor:
    """A model that has been shown the rows and positions before a request's, and can act on."""

    def __init__(
        self, request: PredictionRequest, settings: Settings, user_env: UserEnvClass | None = None
    ) -> None:
        agent, start = request.model.agent, request.rows.start
        check_compatible(agent, request.data.rules.sized, bool(user_env), settings.rl.executes)
        if user_env:
            first, margin = _replay_start(request.positions, start, agent), 1
        else:
            first, margin = start - agent.remembered_rows, 0
        first_row = agent.layout.lookback + margin
        self._offset = first - first_row  # from the market's rows to the pair's
        market = request.model.market(
            request.data, self._offset, request.rows.stop, first_row, request.edited_rows
        )
        self.usable = market.candles["usable"][start - self._offset :]
        self._halted, self._has_user_env = is_halted(market.candles), bool(user_env)
        unknown = np.full(len(market.candles), np.nan)
        self.expected_returns = market.columns.get(EXPECTED_RETURN, unknown)[start - self._offset :]

        env = (
            UserEnv(user_env, market, settings, one_pass=True, layout=agent.layout)
            if user_env
            else None
        )
        self.runner = make_runner(
            agent, Simulator(market, agent.layout), settings.rl.inference_masking, env
        )
        for row in range(first + 1 - agent.layout.frames, start):
            self.runner.show(row - self._offset, request.positions(max(row, 0)))
            if row >= first:
                self.runner.remember()

    def decide(self, row: int, position: Position) -> Choice:
        """Return the action at the close of `row`. Each row must follow the one before."""
        self.runner.show(row - self._offset, position)
        choice = self.runner.act()
        if self._halted[row - self._offset]:
            return Choice(self._closing(position.side), np.nan)
        return choice

    def probabilities(self, row: int, position: Position) -> np.ndarray:
        """As `decide`, but return each action's probability."""
        self.runner.show(row - self._offset, position)
        return self.runner.probabilities()

    def rollout(self, row: int, position: Position, account: np.void) -> Trajectory:
        """Return the actions from `row` on, with the simulator carrying `account` forward."""
        self.runner.show(row - self._offset, position)
        self.runner.simulator.batch.accounts[0] = account
        trajectory = self.runner.rollout()
        sides = np.r_[position.side, trajectory.steps["next_position"]]
        for index in np.flatnonzero(self._halted[row - self._offset :]):
            trajectory.actions[index] = self._closing(sides[index])
        return trajectory

    def close(self) -> None:
        self.runner.close()

    def _closing(self, side: int) -> float:
        """Return a halted row's action. The trade is closed even where no action says so."""
        if self._has_user_env or self.runner.simulator.market.rules.sized or not side:
            return NEUTRAL
        return EXIT_LONG if side > 0 else EXIT_SHORT


def predict(
    request: PredictionRequest, settings: Settings, user_env: UserEnvClass | None = None
) -> pd.DataFrame:
    """Return each row's date, action, INSIGHTS and `do_predict`, which is 1 if it could act."""
    rows = request.rows
    if settings.rl.executes:
        return prediction_table(request, *_work_orders(request), np.nan, np.nan)
    with closing(Predictor(request, settings, user_env)) as predictor:
        if request.account is None:
            each = range(rows.start, rows.stop)
            choices = [predictor.decide(row, request.positions(row)) for row in each]
            actions, confidences = np.array(choices, dtype=np.float64).T
        else:
            first = request.positions(rows.start)
            actions, _, confidences = predictor.rollout(rows.start, first, request.account)
    return prediction_table(
        request, actions, predictor.usable, confidences, predictor.expected_returns
    )


def _work_orders(request: PredictionRequest) -> tuple[np.ndarray, np.ndarray]:
    """Return the exposure after each row's slice, and on which rows the agent could act."""
    data, rows, order = request.data, request.rows, request.order
    check_compatible(request.model.agent, sized=True, has_user_env=False, executes=True)
    check_signals(data)
    schedule = request.model.schedule(data, rows)
    if request.account is not None:
        earlier = np.array([request.account], dtype=ACCOUNT)
        account = ExecutedAccount(data, rows.start, earlier, order, schedule)
        account.advance_to(rows.stop - 1)
        account.decide(rows.stop - 1)
        return account.orders[rows], schedule.usable
    exposures = []
    for row in range(rows.start, rows.stop):
        order = order.at(data, row, position := request.positions(row))
        exposures.append(next_exposure(order, data, row, position, schedule))
    return np.array(exposures), schedule.usable


def prediction_table(
    request: PredictionRequest,
    actions: np.ndarray,
    usable: np.ndarray,
    confidences: np.ndarray | float,
    expected_returns: np.ndarray | float,
) -> pd.DataFrame:
    model, rows = request.model, request.rows
    dates = request.data.frame["date"].iloc[rows].reset_index(drop=True)
    stands_aside, belief = _convictions(request)
    return pd.DataFrame(
        {
            "date": dates,
            LABEL: actions,
            "do_predict": usable.astype(np.int_),
            CONFIDENCE: np.where(usable, confidences, np.nan),
            EXPECTED: np.where(usable, expected_returns, np.nan),
            MODEL_AGE: (request.data.closes[rows] - model.train_end) / 3600,
            STANDS_ASIDE: stands_aside,
            BELIEF: belief,
        }
    )


def _convictions(request: PredictionRequest) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Return whether the model stands aside on each row, and its belief in an edge there."""
    model, data = request.model, request.data
    if (path := model.signal_path) is None:
        return float(model.stands_aside), np.nan
    candles = data.closes[request.rows] // (60 * data.rules.candle_minutes) - 1
    entries = (path.candles.searchsorted(candles, "right") - 1).clip(0)
    # A book may hold positions for their funding alone.
    is_open = path.is_open[entries] | model.agent.holds_a_book
    return (model.agent.stands_aside | ~is_open).astype(np.float64), path.belief[entries]


def entry_strength(
    request: PredictionRequest, settings: Settings, user_env: UserEnvClass | None = None
) -> float:
    """Return how strongly the agent prefers its action on the request's first row to waiting."""
    with closing(Predictor(request, settings, user_env)) as predictor:
        row = request.rows.start
        return predictor.runner.strength(predictor.decide(row, request.positions(row)).action)


def wanted_side(action: float, side: int, rules: Rules, orders: np.ndarray) -> int:
    """Return the side that `action` asks for. `orders` has each action's order."""
    if rules.sized:
        return (action > 0) - (action < 0)
    return side_after(int(orders[int(action)]), side, rules.can_short) if action else side


def without_entry(action: float, position: Position, rules: Rules) -> float:
    """Return `action` for an agent that stands aside: it may only reduce a position."""
    if rules.sized:
        return position.side * position.exposure if abs(action) > position.exposure else action
    return action if position.side else NEUTRAL


def check_compatible(agent: Agent, sized: bool, has_user_env: bool, executes: bool) -> None:
    if (agent.sized, agent.for_user_env, agent.executes) != (sized, has_user_env, executes):
        raise SettingsError(
            "The model was trained with another action_space or MyRLEnv than the present one. "
            "Restore that, or use a new freqai.identifier."
        )


def memory_rows(agent: Agent) -> int:
    """Return for how many candles back the position can bear on an action."""
    return max(_USER_ENV_WARM_UP, agent.layout.frames + agent.remembered_rows) + 1


def _replay_start(positions: Positions, row: int, agent: Agent) -> int:
    """Return a row at which no trade was under way, far enough before `row` to fill the memory."""
    start = max(row + 1 - memory_rows(agent), 0)
    while start > 0 and (side := positions(start).side) and side == positions(start + 1).side:
        start -= 1
    return start
