"""Working a strategy's orders, slice by slice. Walk forwards, backtests and bots all use this."""

import numpy as np

from reinforge.data.halts import is_halted
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.execution.orders import Order, least_order
from reinforge.policy.agent import Agent
from reinforge.policy.network import SchedulePolicy
from reinforge.sim.actions import FLAT
from reinforge.sim.execution import EVENLY, LEAST_ORDER_MARGIN, slice_of
from reinforge.sim.market import Market
from reinforge.sim.observations import Position
from reinforge.sim.simulator import Simulator


class SliceSchedule:
    """An agent on some rows of a pair, which says how fast to fill."""

    def __init__(self, agent: Agent, market: Market, first_row: int) -> None:
        """`first_row` is the pair's own number of the market's first row."""
        assert isinstance(agent.policy, SchedulePolicy)
        self._offset = first_row - market.first_row  # from the market's rows to the pair's
        self._simulator, self._usable = Simulator(market, agent.layout), market.candles["usable"]
        self._policy = None if agent.stands_aside else agent.policy.chooser(agent.layout)
        self.usable = self._usable[market.first_row :]

    def action(self, row: int, left: float, used: int) -> float:
        """`left` is signed, and `used` counts the order's candles that are over."""
        if self._policy is None or not self._usable[row - self._offset]:
            return EVENLY
        self._simulator.place_orders(row - self._offset, np.sign(left), 1 - abs(left), used)
        return float(self._policy.sizes(self._simulator.observe().reshape(1, -1))[0])


def next_exposure(
    order: Order, data: PairData, row: int, position: Position, schedule: SliceSchedule | None
) -> float:
    """Return the exposure after the slice at the next open. Without a `schedule` it is TWAP's."""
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

    action = schedule.action(row, left, used) if schedule else EVENLY
    fill = slice_of(action, abs(left), n_candles - used, n_candles, least, most)
    if order.side == FLAT and not fill:  # freqtrade gives a slot only to a trade that has begun
        fill = least if 2 * least <= 1 else 1.0
    if fill >= abs(left):
        return float(order.target) if order.adds else 0.0
    return held + float(np.copysign(fill, left))


def check_signals(data: PairData) -> None:
    if data.signals is None:
        raise DataError(
            f'The action_space "execution" works a strategy\'s orders, and {data.pair} has no '
            "signals. Give its frame the columns enter_long and exit_long, or load the dataset "
            "from a config with that action_space."
        )
