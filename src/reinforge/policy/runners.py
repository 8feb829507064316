"""Running a trained agent on a market, candle by candle."""

from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from reinforge.compiled import TypedCall
from reinforge.envs.user_env import UserEnv
from reinforge.errors import ReinforgeError
from reinforge.policy.actor import Actor
from reinforge.policy.agent import Agent
from reinforge.policy.forecasts import LONG_MARGIN, NO_FORECAST, SHORT_MARGIN
from reinforge.policy.kernels.mlp import aligned_zeros
from reinforge.policy.kernels.rollout import greedy_rollout
from reinforge.policy.network import NetworkChooser, NetworkPolicy
from reinforge.policy.plan import PlanChooser, PlanPolicy, planned_rollout
from reinforge.policy.protocol import Choice
from reinforge.sim.account import ACCOUNT, STEP
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, FLAT, N_ACTIONS, NEUTRAL
from reinforge.sim.batch import Batch, show_position
from reinforge.sim.market import Market, read_only
from reinforge.sim.observations import STATE_SIZE, ObservationSpec, Position
from reinforge.sim.simulator import Simulator
from reinforge.sim.turns import follow_orders

_ENCODED_AT_ONCE = 256
_BE_FLAT = np.array([-1, 1, -1, 1, 0, 0], np.float32)  # as a plan says it


class Trajectory(NamedTuple):
    actions: np.ndarray  # one for each row, as signals for freqtrade
    steps: np.ndarray  # one fewer: the last action has no candle yet
    confidences: np.ndarray  # of each action


class PolicyRunner:
    """An agent on one market. It must meet the rows in order, since it may remember them.

    Either it is shown positions that are kept elsewhere, by `show`, or it keeps its own account in
    `rollout`. An agent that stands aside opens no trade either way, and one that is paid a forecast
    is flat on the rows that have none.
    """

    def __init__(self, agent: Agent, simulator: Simulator, use_masks: bool = True) -> None:
        if simulator.n_envs != 1 or simulator.layout != agent.layout:
            raise ValueError(f"An agent for {agent.layout} cannot play {simulator.layout}")
        self.simulator = simulator
        self._agent, self._use_masks = agent, use_masks
        self._chooser = agent.chooser()
        self._show = TypedCall(show_position)
        market = simulator.market
        self._idle = market.columns.get(NO_FORECAST, np.zeros(len(market.candles))) > 0
        self._flat = PlanChooser(agent.sized, ObservationSpec(len(_BE_FLAT), 1, 1, 0))

    def show(self, row: int, position: Position) -> None:
        """Move to `row`, with the position at its close."""
        side, exposure, age, profit = position
        self._show(self.simulator.batch, row, int(side), float(exposure), int(age), float(profit))

    def remember(self) -> None:
        """Let the current row pass without an action."""
        if self._agent.remembered_rows:
            self._chooser.choose(self.simulator.observe(), None, self._candle())

    def act(self) -> Choice:
        """Return the signal for the current row."""
        mask = self.simulator.masks()[0] if self._use_masks else None
        action, confidence = self._chooser.choose(self.simulator.observe(), mask, self._candle())
        if self._idle[self.simulator.batch.rows[0]]:
            action, confidence = self._flat.choose(_BE_FLAT, self.simulator.masks()[0], 0)
        return Choice(self.simulator.signal(action, not self._agent.stands_aside), confidence)

    def probabilities(self) -> np.ndarray:
        """In place of `act`, return the probability of each action on the current row."""
        if self._agent.sized:
            raise ReinforgeError(
                "This model sizes positions, and has no probabilities. Use predict."
            )
        mask = self.simulator.masks()
        if self._idle[self.simulator.batch.rows[0]]:
            return self._flat.probabilities(_BE_FLAT[None], mask, 0)[0]
        if self._agent.stands_aside:
            mask[:, [ENTER_LONG, ENTER_SHORT]] = False
        observation = self.simulator.observe().reshape(1, -1)
        return self._chooser.probabilities(observation, mask, self._candle())[0]

    def strength(self, action: float) -> float:
        """Return how strongly the last `act` preferred `action`, which it returned, to waiting.

        With a forecast, that is the margin of the side's expected return over what its costs need.
        """
        if not self._agent.forecast:
            return self._chooser.strength(action)
        is_short = action < 0 if self._agent.sized else action == ENTER_SHORT
        margins = self.simulator.market.columns[SHORT_MARGIN if is_short else LONG_MARGIN]
        return float(margins[self.simulator.batch.rows[0]])

    def rollout(self) -> Trajectory:
        """Act from the current row to the last, with the simulator keeping the account."""
        actions, steps, confidences = self._empty_trajectory()
        for index in range(len(actions)):
            actions[index], confidences[index] = self.act()
            if index < len(steps):
                self._step(actions[index, 0], steps[index : index + 1])
        return Trajectory(actions[:, 0], steps[:, 0], confidences)

    def close(self) -> None:
        """Only a runner on a user's environment has anything to release."""

    def _step(self, action: float, record: np.ndarray) -> None:
        """Fill `record`, (1, 1)."""
        record[0] = self.simulator.step(np.array([action]))[0]

    def _candle(self) -> int:
        return self.simulator.market.origin + int(self.simulator.batch.rows[0])

    def _empty_trajectory(self) -> Trajectory:
        n_rows = self.simulator.market.last_row + 1 - int(self.simulator.batch.rows[0])
        return _empty(n_rows)


class CompiledRunner(PolicyRunner):
    """For a plan, or one network without a memory: the same actions, with no Python between."""

    def __init__(self, agent: Agent, simulator: Simulator, use_masks: bool = True) -> None:
        super().__init__(agent, simulator, use_masks)
        policy, batch, may_enter = agent.policy, simulator.batch, not agent.stands_aside
        masks, self._one_row = np.ones((1, N_ACTIONS), dtype=np.bool_), _empty(1)
        self._arguments: tuple[Any, ...] = batch, masks, use_masks, may_enter
        self._rollout = TypedCall(planned_rollout)
        if isinstance(policy, NetworkPolicy):
            assert isinstance(self._chooser, NetworkChooser)
            (actor,), squashes = self._chooser.actors, policy.spec.squashes
            batch = _encoded(simulator, actor) if policy.spec.encoder else batch
            inputs = aligned_zeros(batch.layout.size).reshape(1, -1)
            self._arguments = actor.mlp, batch, inputs, masks, use_masks, squashes, may_enter
            self._rollout = TypedCall(greedy_rollout)

    def act(self) -> Choice:
        if self._idle[self.simulator.batch.rows[0]]:
            return super().act()
        self._rollout(*self._arguments, *self._one_row)
        return Choice(self._one_row.actions.item(), self._one_row.confidences.item())

    def rollout(self) -> Trajectory:
        actions, steps, confidences = self._empty_trajectory()
        idle = self._idle[self.simulator.batch.rows[0] :]
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(idle)) + 1, len(idle)]):
            play = self._stay_flat if idle[start] else partial(self._rollout, *self._arguments)
            play(actions[start:stop], steps[start:stop], confidences[start:stop])
        return Trajectory(actions[:, 0], steps[:, 0], confidences)

    def _stay_flat(self, *trajectory: np.ndarray) -> None:
        plan = read_only(np.tile(_BE_FLAT, (len(self._idle), 1)), np.float32)
        batch, masks = (
            self.simulator.batch._replace(features=plan),
            np.ones((1, N_ACTIONS), np.bool_),
        )
        planned_rollout(batch, masks, True, False, *trajectory)


class UserEnvRunner(PolicyRunner):
    """Observes through a user's `MyRLEnv`, which is led to the real position on every row."""

    def __init__(
        self, agent: Agent, simulator: Simulator, env: UserEnv, use_masks: bool = True
    ) -> None:
        super().__init__(agent, simulator, use_masks)
        self._env = env
        self._observation, _ = env.reset(seed=0)
        # The environment's row, and the action for its next step.
        self._row, self._intended = simulator.market.first_row, NEUTRAL
        self.total_reward = 0.0
        self._follow, self._sides = TypedCall(follow_orders), simulator.batch.accounts["side"]
        self._order, self._account = np.empty((1, 1)), np.empty(1, ACCOUNT)

    def remember(self) -> None:
        self._catch_up()
        if self._agent.remembered_rows:
            self._chooser.choose(self._observation, None, self._candle())

    def act(self) -> Choice:
        env, side = self._env, self._catch_up()
        mask = env.action_masks()
        chosen, confidence = self._chooser.choose(
            self._observation, mask if self._use_masks else None, self._candle()
        )
        action = int(chosen)
        if not mask[action] or (side == FLAT and self._agent.stands_aside):
            action = NEUTRAL
        if env.side == side:
            self._intended = action
        else:  # its own `step` has moved it, and the real position follows
            action = env.action_between(side, env.side)
        # An action that changes nothing is still a signal, and could reach freqtrade as one.
        return Choice(action if env.side_after(action, side) != side else NEUTRAL, confidence)

    def close(self) -> None:
        self._env.close()

    def _step(self, action: float, record: np.ndarray) -> None:
        self._order[0, 0] = self._env.orders[int(action)]
        self._follow(self.simulator.batch, self._order, record, self._account)

    def _catch_up(self) -> int:
        """Step the environment to the simulator's row and side, and return that side."""
        side = int(self._sides[0])
        if self._row < self.simulator.batch.rows[0]:
            self._observation, reward = self._env.lead_to(side, self._intended)
            self.total_reward += reward
            self._row, self._intended = self._row + 1, NEUTRAL
        return side


def make_runner(
    agent: Agent, simulator: Simulator, use_masks: bool = True, env: UserEnv | None = None
) -> PolicyRunner:
    if env:
        return UserEnvRunner(agent, simulator, env, use_masks)
    policy = agent.policy
    is_plain = isinstance(policy, PlanPolicy) or (
        isinstance(policy, NetworkPolicy) and not (policy.other_members or policy.remembered_rows)
    )
    return (CompiledRunner if is_plain else PolicyRunner)(agent, simulator, use_masks)


def rollout(
    agent: Agent, market: Market, use_masks: bool = True, env: UserEnv | None = None
) -> Trajectory:
    """Play `market` once from its first row, starting flat. `env` is closed afterwards."""
    simulator = Simulator(agent.observed(market), agent.layout)
    with closing(make_runner(agent, simulator, use_masks, env)) as runner:
        return runner.rollout()


def _empty(n_rows: int) -> Trajectory:
    steps = np.empty((n_rows - 1, 1), dtype=STEP)
    return Trajectory(np.empty((n_rows, 1)), steps, np.empty(n_rows))


def _encoded(simulator: Simulator, actor: Actor) -> Batch:
    """Return the batch with each window already encoded, since no action can change the code."""
    batch, layout = simulator.batch, simulator.layout
    width = int(actor.mlp.widths[0]) - layout.state_size
    codes = np.zeros((len(batch.candles), width), dtype=np.float32)
    for start in range(int(batch.rows[0]), len(codes), _ENCODED_AT_ONCE):
        rows = np.arange(start, min(start + _ENCODED_AT_ONCE, len(codes)))
        states = np.zeros((len(rows), layout.frames, STATE_SIZE), dtype=np.float32)
        codes[rows] = actor.encode(simulator.observe_at(rows, states))[:, :width]
    codes.flags.writeable = False
    return batch._replace(
        features=codes,
        layout=layout._replace(n_features=width, conv_width=1, frames=1),
        histories=batch.histories[:, -1:],  # a view, so that `show` reaches it
    )
