"""Rewards from each step's log return after fees, in units of the market's volatility."""

from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact

PNL_COMPONENTS = ("log_return", "drawdown", "turnover", "size", "risk")


class PnlParams(NamedTuple):
    scale: float
    leverage: float
    drawdown_penalty: float
    turnover_penalty: float
    size_penalty: float
    risk_aversion: float


class SharpeParams(NamedTuple):
    scale: float
    leverage: float
    adaptation: float


# Keeps the ratio finite at an episode's start and after a long time flat, in squared volatilities.
LEAST_VARIANCE = 0.25


@exact
def pnl_reward(steps: np.ndarray, parts: np.ndarray, memory: np.ndarray, pnl: PnlParams) -> None:
    for candle in range(steps.shape[0]):
        for env in range(steps.shape[1]):
            step = steps[candle, env]
            deepening = max(step["log_drawdown"] - memory[env, 0], 0.0)  # past the worst so far
            ended = step["terminated"] or step["truncated"]
            memory[env, 0] = 0.0 if ended else max(memory[env, 0], step["log_drawdown"])
            paid, unit = parts[candle, env], step["volatility"] * pnl.leverage
            scale = pnl.scale / unit
            paid[0] = scale * step["log_return"]
            paid[1] = -scale * pnl.drawdown_penalty * deepening
            paid[2] = -scale * pnl.turnover_penalty * step["turnover"]
            paid[3] = -scale * pnl.size_penalty * step["order_size"] ** 2
            paid[4] = -scale * (pnl.risk_aversion / unit) * step["log_return"] ** 2


@exact
def sharpe_reward(
    steps: np.ndarray, parts: np.ndarray, memory: np.ndarray, sharpe: SharpeParams
) -> None:
    """The differential Sharpe ratio: a moving Sharpe ratio's derivative by its adaptation rate."""
    for candle in range(steps.shape[0]):
        for env in range(steps.shape[1]):
            step, mean, square = steps[candle, env], memory[env, 0], memory[env, 1]
            gain = step["log_return"] / (step["volatility"] * sharpe.leverage)
            mean_change, square_change = gain - mean, gain * gain - square
            variance = square - mean * mean + LEAST_VARIANCE
            slope = (square + LEAST_VARIANCE) * mean_change - mean * square_change / 2
            parts[candle, env, 0] = sharpe.scale * slope / (variance * np.sqrt(variance))
            ended = step["terminated"] or step["truncated"]
            memory[env, 0] = 0.0 if ended else mean + sharpe.adaptation * mean_change
            memory[env, 1] = 0.0 if ended else square + sharpe.adaptation * square_change
