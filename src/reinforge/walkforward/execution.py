"""Working a strategy's orders, slice by slice. Walk forwards, backtests and bots all use this."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reinforge.data.halts import is_halted
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.policy.policies import EnsemblePolicy
from reinforge.sim.actions import FLAT
from reinforge.sim.execution import EVENLY, LEAST_ORDER_MARGIN, slice_of
from reinforge.sim.observations import Position
from reinforge.sim.simulator import Simulator
from reinforge.walkforward.model import TrainedModel
from reinforge.walkforward.orders import NO_ORDER, Order, least_order
from reinforge.walkforward.positions import SimulatedAccount, actions_of


class Pacer:
    """A model on some rows of a pair, which says how fast to fill."""

    def __init__(self, model: TrainedModel, data: PairData, rows: slice) -> None:
        layout = model.agent.layout
        self._offset = rows.start - layout.lookback  # from the market's rows to the pair's
        market = model.market(data, self._offset, rows.stop, layout.lookback)
        self._simulator, self._usable = Simulator(market, layout), market.candles["usable"]
        self._policy = None if model.stands_aside else EnsemblePolicy(model.agent)
        self.usable = self._usable[layout.lookback :]

    def action(self, row: int, left: float, used: int) -> float:
        """`left` is signed, and `used` counts the order's candles that are over."""
        if self._policy is None or not self._usable[row - self._offset]:
            return EVENLY
        self._simulator.place_orders(row - self._offset, np.sign(left), 1 - abs(left), used)
        return float(self._policy.sizes(self._simulator.observe().reshape(1, -1))[0])


def next_exposure(
    order: Order, data: PairData, row: int, position: Position, pacer: Pacer | None
) -> float:
    """Return the exposure after the slice at the next open. Without a `pacer` it is TWAP's."""
    rules, held, left = data.rules, order.side * order.exposure, order.left
    if is_halted(data.candles[row]):
        return 0.0
    if not left:
        return held
    n_candles = rules.execution_candles
    used = min(round((order.seen - order.start) / (60 * rules.candle_minutes)), n_candles - 1)
    least, most = LEAST_ORDER_MARGIN * least_order(data, row), np.inf
    if rules.max_volume_share:
        most = rules.max_volume_share * data.candles["volume"][row]
    if not order.adds:  # an exposure is valued at the entry's price, and a limit at the present one
        change = 1 + position.side * position.profit
        least, most = least / min(change, 1.0), most / max(change, 1.0)

    action = pacer.action(row, left, used) if pacer else EVENLY
    fill = slice_of(action, abs(left), n_candles - used, n_candles, least, most)
    if order.side == FLAT and not fill:  # freqtrade gives a slot only to a trade that has begun
        fill = least if 2 * least <= 1 else 1.0
    if fill >= abs(left):
        return float(order.target) if order.adds else 0.0
    return held + float(np.copysign(fill, left))


class ExecutedAccount(SimulatedAccount):
    """Follows the strategy's signals. On a row that was given no exposure, it finds one itself."""

    def __init__(
        self,
        data: PairData,
        first_row: int,
        earlier: np.ndarray | None = None,
        order: Order = NO_ORDER,
        pacer: Pacer | None = None,
    ) -> None:
        check_signals(data)
        # The slices keep the limits already, and the one at the deadline may pass the cap.
        free = data.rules._replace(
            execution_candles=0, max_volume_share=0.0, least_order=0.0, least_amount=0.0
        )
        super().__init__(replace(data, rules=free), first_row, earlier)
        self._data, self._pacer = data, pacer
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
            self.orders[row] = next_exposure(self.order, self._data, row, position, self._pacer)

    def advance_to(self, row: int) -> None:
        simulator = self._simulator
        for each in range(int(simulator.batch.rows[0]), row):
            self.decide(each)
            self.steps[each : each + 1] = simulator.step(self.orders[each : each + 1])[0]
            self.accounts[each + 1] = simulator.batch.accounts[0]


def check_signals(data: PairData) -> None:
    if data.signals is None:
        raise DataError(
            f'The action_space "execution" works a strategy\'s orders, and {data.pair} has no '
            "signals. Give its frame the columns enter_long and exit_long, or load the dataset "
            "from a config with that action_space."
        )
