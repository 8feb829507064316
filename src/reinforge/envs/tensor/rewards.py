"""The built-in rewards that have a tensor form. `reinforge.rewards` defines them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from reinforge.envs.tensor.market import to_device
from reinforge.envs.tensor.simulator import Steps
from reinforge.rewards.forecast import FORECAST_COMPONENTS, forecast_params
from reinforge.rewards.pnl import LEAST_VARIANCE, PNL_COMPONENTS
from reinforge.settings.root import Settings
from reinforge.sim.market import Market

MEMORY_SIZE = 2


class TensorReward:
    """The reward `pnl`, and the base of the others."""

    components: Sequence[str] = PNL_COMPONENTS

    def __init__(self, settings: Settings, markets: Sequence[Market], device: torch.device) -> None:
        self._given = settings.rl.model_reward_parameters
        self._scale, self._leverage = settings.rl.reward_scale, markets[0].rules.leverage

    def parts(self, steps: Steps, memory: Tensor) -> list[Tensor]:
        """Return each component, and update `memory`, (MEMORY_SIZE, envs), which starts at 0."""
        log_return, unit = steps.trades.log_return, steps.volatility * self._leverage
        scale = self._scale / unit
        risk = -scale * (self._given.risk_aversion / unit) * log_return.square()
        return [scale * log_return, *self._penalties(steps, -scale, memory), risk]

    def _penalties(self, steps: Steps, scale: Tensor, memory: Tensor) -> list[Tensor]:
        trades, given = steps.trades, self._given
        deepening = (trades.log_drawdown - memory[0]).clamp(min=0)  # past the worst so far
        memory[0].copy_(memory[0].maximum(trades.log_drawdown))
        return [
            scale * given.drawdown_penalty * deepening,
            scale * given.turnover_penalty * trades.turnover,
            scale * given.size_penalty * trades.order_size.square(),
        ]


class _ForecastReward(TensorReward):
    components = FORECAST_COMPONENTS

    def __init__(self, settings: Settings, markets: Sequence[Market], device: torch.device) -> None:
        super().__init__(settings, markets, device)
        params = forecast_params(settings, markets)
        self._scale = params.scale
        columns = params.expected, params.cost, params.impact, params.funding
        self._columns = to_device(np.array(columns), device)

    def parts(self, steps: Steps, memory: Tensor) -> list[Tensor]:
        trades, scale = steps.trades, self._scale / steps.volatility
        expected, cost, impact, funding = self._columns.index_select(1, steps.row).unbind()
        return [
            scale * trades.held * expected,
            -scale * trades.turnover * (cost + impact * trades.turnover.sqrt()),
            -scale * (trades.held - trades.order_size) * funding,
            *self._penalties(steps, -scale / self._leverage, memory),
            -self._scale * self._given.risk_aversion * trades.held.square(),
        ]


class _SharpeReward(TensorReward):
    components = ("differential_sharpe",)

    def parts(self, steps: Steps, memory: Tensor) -> list[Tensor]:
        mean, square = memory.unbind()
        gain = steps.trades.log_return / (steps.volatility * self._leverage)
        mean_change, square_change = gain - mean, gain.square() - square
        variance = square - mean.square() + LEAST_VARIANCE
        slope = (square + LEAST_VARIANCE) * mean_change - mean * square_change / 2
        memory += torch.stack([mean_change, square_change]) / self._given.sharpe_window_candles
        return [self._scale * slope / (variance * variance.sqrt())]


TENSOR_REWARDS: dict[str, Callable[[Settings, Sequence[Market], torch.device], TensorReward]] = {
    "pnl": TensorReward,
    "differential_sharpe": _SharpeReward,
    "forecast": _ForecastReward,
}
