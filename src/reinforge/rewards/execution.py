"""The reward for working an order: its price advantage over TWAP, in units of volatility."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact, inlined
from reinforge.settings.root import Settings
from reinforge.sim.market import Market
from reinforge.sim.segments import joined

EXECUTION_COMPONENTS = ("advantage", "size", "rest")


class ExecutionParams(NamedTuple):
    impact_sums: np.ndarray  # up to each row of the joined markets
    scale: float
    size_penalty: float
    n_candles: int


def execution_params(settings: Settings, markets: Sequence[Market]) -> ExecutionParams:
    rl = settings.rl
    return ExecutionParams(
        joined([market.candles["impact"] for market in markets]).cumsum(),
        rl.reward_scale,
        rl.model_reward_parameters.size_penalty,
        rl.execution_candles,
    )


@exact
def execution_reward(
    steps: np.ndarray, parts: np.ndarray, memory: np.ndarray, given: ExecutionParams
) -> None:
    """`rest` is a potential, which sums to 0 over an order.

    It charges a small slice at once for the larger ones that must follow. Without it, waiting
    looks free until the value function has learned otherwise, and any discount rewards it.
    """
    for candle in range(steps.shape[0]):
        for env in range(steps.shape[1]):
            step, paid = steps[candle, env], parts[candle, env]
            scale, fill = given.scale / step["volatility"], step["turnover"]
            left, candles_left = 1 - abs(step["exposure"]), given.n_candles - step["age"] - 1
            before = _rest(step["row"], left + fill, candles_left + 1, given)
            paid[0] = scale * step["log_return"]
            paid[1] = -scale * given.size_penalty * fill * fill
            paid[2] = scale * (_rest(step["row"] + 1, left, candles_left, given) - before)


@inlined
def _rest(row: int, left: float, candles_left: int, given: ExecutionParams) -> float:
    """Return what filling `left` evenly after the close of `row` would save over TWAP's slices."""
    if not candles_left:
        return 0.0
    own, even, last = left / candles_left, 1 / given.n_candles, row + candles_left
    impacts = given.impact_sums[last] - given.impact_sums[row]
    saved = impacts * (even * np.sqrt(even) - own * np.sqrt(own))
    return saved + candles_left * given.size_penalty * (even * even - own * own)
