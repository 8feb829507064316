"""The reward `forecast`: the expected return of the position, less its real costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.settings.root import Settings
from reinforge.sim.market import Market
from reinforge.sim.segments import joined

EXPECTED_RETURN = "expected_return"  # the market's column: a simple return for the next candle
FORECAST_COMPONENTS = ("forecast", "fees", "funding", "drawdown", "turnover", "size", "risk")


class ForecastParams(NamedTuple):
    # One value for each row of the joined markets, as ratios.
    expected: np.ndarray
    funding: np.ndarray  # what a long that is held into the next candle pays
    cost: np.ndarray  # of a fill
    impact: np.ndarray  # of filling a whole stake in the next candle

    scale: float
    leverage: float
    drawdown_penalty: float
    turnover_penalty: float
    size_penalty: float
    risk_aversion: float


def funding_rates(candles: np.ndarray) -> np.ndarray:
    """Return what a long pays between the last open and each one, as a ratio."""
    return (candles["funding"] + candles["earlier_funding"]) / candles["open"]


def forecast_params(settings: Settings, markets: Sequence[Market]) -> ForecastParams:
    given = settings.rl.model_reward_parameters
    expected = joined([market.columns[EXPECTED_RETURN] for market in markets])
    in_volatilities = expected / joined([market.candles["volatility"] for market in markets])
    # A faint edge's forecast is a fortieth of a return. Learners are tuned for rewards near 1.
    typical = float(np.sqrt(np.mean(in_volatilities**2))) or 1.0
    return ForecastParams(
        expected,
        joined([np.r_[funding_rates(market.candles)[1:], 0.0] for market in markets]),
        joined([np.full(len(m.candles), m.rules.fee + m.rules.slippage) for m in markets]),
        joined([np.r_[market.candles["impact"][1:], 0.0] for market in markets]),
        settings.rl.reward_scale / typical,
        markets[0].rules.leverage,
        given.drawdown_penalty,
        given.turnover_penalty,
        given.size_penalty,
        given.risk_aversion,
    )


@exact
def forecast_reward(
    steps: np.ndarray, parts: np.ndarray, memory: np.ndarray, given: ForecastParams
) -> None:
    for candle in range(steps.shape[0]):
        for env in range(steps.shape[1]):
            step, paid = steps[candle, env], parts[candle, env]
            row, volatility = step["row"], step["volatility"]
            # The exposure after the order. A stop or the ROI may have closed it since.
            side = step["position"] + step["entered"]
            held = step["exposure"] + side * (step["turnover"] - abs(step["order_size"]))
            deepening = max(step["log_drawdown"] - memory[env, 0], 0.0)
            ended = step["terminated"] or step["truncated"]
            memory[env, 0] = 0.0 if ended else max(memory[env, 0], step["log_drawdown"])

            scale = given.scale / volatility
            paid[0] = scale * held * given.expected[row]
            cost = given.cost[row] + given.impact[row] * np.sqrt(step["turnover"])
            paid[1] = -scale * step["turnover"] * cost
            paid[2] = -scale * (held - step["order_size"]) * given.funding[row]
            # The penalties mean what they do for `pnl`.
            paid[3] = -scale / given.leverage * given.drawdown_penalty * deepening
            paid[4] = -scale / given.leverage * given.turnover_penalty * step["turnover"]
            paid[5] = -scale / given.leverage * given.size_penalty * step["order_size"] ** 2
            paid[6] = -given.scale * given.risk_aversion * held * held
