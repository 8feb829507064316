"""A pair's position in a walk forward, as the simulator keeps it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reinforge.data.halts import halt, is_halted
from reinforge.data.pair import PairData
from reinforge.execution.orders import NO_ORDER, Order
from reinforge.execution.schedule import SliceSchedule, check_signals, next_exposure
from reinforge.sim.account import ACCOUNT, STEP
from reinforge.sim.actions import NEUTRAL
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec, Position
from reinforge.sim.simulator import Simulator


class SimulatedAccount:
    """Follows each window's orders in turn, whether they were just predicted or were cached."""

    def __init__(self, data: PairData, first_row: int, earlier: np.ndarray | None = None) -> None:
        """Trading begins at `first_row`. `earlier` accounts end with that row's, or it is flat."""
        n_rows = len(data.candles)
        self._candles = candles = data.candles.copy()
        candles["usable"] = True  # an order is given only where the agent could act
        market = Market(candles, np.empty((n_rows, 0)), data.rules, min(first_row, n_rows - 1))
        self._simulator = Simulator(market, ObservationSpec(n_features=0))
        self.orders = np.full(n_rows, np.nan if data.rules.sized else NEUTRAL, dtype=np.float64)
        self.accounts = np.zeros(n_rows, dtype=ACCOUNT)  # at each row's close
        self.steps = np.zeros(n_rows - 1, dtype=STEP)  # from each row to the next
        if earlier is not None:
            known = earlier[-first_row - 1 :]
            self.accounts[first_row + 1 - len(known) : first_row + 1] = known
            self._simulator.batch.accounts[0] = known[-1]

    def place(
        self, rows: slice, predictions: pd.DataFrame, action_orders: np.ndarray | None
    ) -> None:
        """Note the predicted actions as `orders`, through a MyRLEnv's table of `action_orders`."""
        orders = actions_of(predictions)
        if action_orders is not None:
            orders = action_orders[orders.astype(np.int64)]
        np.copyto(self.orders[rows], orders, where=predictions["do_predict"].to_numpy() == 1)

    def halt(self, rows: np.ndarray | slice) -> None:
        """Close any trade at these rows, which are yet to come, and open none."""
        halt(self._candles, rows)  # the simulator reads this very array

    @property
    def halted(self) -> np.ndarray:
        return is_halted(self._candles)

    def advance_to(self, row: int) -> None:
        """Carry out the `orders` of all rows before `row`."""
        if (start := int(self._simulator.batch.rows[0])) < row:
            steps, accounts = self._simulator.trace(self.orders[start:row])
            self.steps[start:row], self.accounts[start + 1 : row + 1] = steps, accounts

    def position(self, row: int) -> Position:
        account = self.accounts[row]
        return Position(
            account["side"], account["exposure"], account["age"], account["price_profit"]
        )


class ExecutedAccount(SimulatedAccount):
    """Follows the strategy's signals. On a row that was given no exposure, it finds one itself."""

    def __init__(
        self,
        data: PairData,
        first_row: int,
        earlier: np.ndarray | None = None,
        order: Order = NO_ORDER,
        schedule: SliceSchedule | None = None,
    ) -> None:
        check_signals(data)
        # The slices keep the limits already, and the one at the deadline may pass the cap.
        free = data.rules._replace(
            execution_candles=0, max_volume_share=0.0, least_order=0.0, least_amount=0.0
        )
        super().__init__(replace(data, rules=free), first_row, earlier)
        self._data, self._schedule = data, schedule
        self.order = order  # at the last close that was decided on
        self.worked = [NO_ORDER] * len(data.candles)  # at each close

    def place(
        self, rows: slice, predictions: pd.DataFrame, action_orders: np.ndarray | None
    ) -> None:
        self.orders[rows] = actions_of(predictions)

    def decide(self, row: int) -> None:
        position = self.position(row)
        self.worked[row] = self.order = self.order.at(self._data, row, position)
        if np.isnan(self.orders[row]):
            self.orders[row] = next_exposure(self.order, self._data, row, position, self._schedule)

    def advance_to(self, row: int) -> None:
        simulator = self._simulator
        for each in range(int(simulator.batch.rows[0]), row):
            self.decide(each)
            self.steps[each : each + 1] = simulator.step(self.orders[each : each + 1])[0]
            self.accounts[each + 1] = simulator.batch.accounts[0]


def actions_of(predictions: pd.DataFrame) -> np.ndarray:
    return predictions[next(name for name in predictions if "&" in name)].to_numpy()
