"""The built-in rewards by name.

A new reward takes a kernel in a file of its own, an entry in `REWARDS`, and its name and
parameters in `settings/reward.py`.
"""

from collections.abc import Callable, Sequence

from reinforge.rewards.base import Reward
from reinforge.rewards.custom import RewardFunction, custom_kernel, is_field_name
from reinforge.rewards.execution import EXECUTION_COMPONENTS, execution_params, execution_reward
from reinforge.rewards.forecast import FORECAST_COMPONENTS, forecast_params, forecast_reward
from reinforge.rewards.pnl import PNL_COMPONENTS, PnlParams, SharpeParams, pnl_reward, sharpe_reward
from reinforge.rewards.shaped import COMPONENTS, MEMORY_SIZE, shaped_params, shaped_reward
from reinforge.settings.root import Settings
from reinforge.sim.market import Market
from reinforge.sim.segments import joined


def make_reward(
    settings: Settings, markets: Sequence[Market], n_envs: int, function: RewardFunction | None
) -> Reward:
    """Build the user's reward `function` if there is one, and else the configured reward."""
    if settings.rl.executes:
        params = execution_params(settings, markets)
        return Reward(execution_reward, params, EXECUTION_COMPONENTS, n_envs)
    if function is None:
        return REWARDS[settings.reward](settings, markets, n_envs)
    constants = {
        name: value
        for name, value in settings.rl.model_reward_parameters.for_user_code().items()
        if isinstance(value, int | float) and is_field_name(name)
    }
    columns = {
        name: joined([market.columns[name] for market in markets]) for name in markets[0].columns
    }
    kernel = custom_kernel(function, columns, constants)
    return Reward(kernel, settings.rl.reward_scale, ["custom"], n_envs)


def _pnl(settings: Settings, markets: Sequence[Market], n_envs: int) -> Reward:
    given = settings.rl.model_reward_parameters
    params = PnlParams(
        settings.rl.reward_scale,
        markets[0].rules.leverage,
        given.drawdown_penalty,
        given.turnover_penalty,
        given.size_penalty,
        given.risk_aversion,
    )
    return Reward(pnl_reward, params, PNL_COMPONENTS, n_envs, memory_size=1)


def _differential_sharpe(settings: Settings, markets: Sequence[Market], n_envs: int) -> Reward:
    adaptation = 1 / settings.rl.model_reward_parameters.sharpe_window_candles
    params = SharpeParams(settings.rl.reward_scale, markets[0].rules.leverage, adaptation)
    return Reward(sharpe_reward, params, ["differential_sharpe"], n_envs, memory_size=2)


def _shaped(settings: Settings, markets: Sequence[Market], n_envs: int) -> Reward:
    return Reward(shaped_reward, shaped_params(settings, markets), COMPONENTS, n_envs, MEMORY_SIZE)


def _forecast(settings: Settings, markets: Sequence[Market], n_envs: int) -> Reward:
    params = forecast_params(settings, markets)
    return Reward(forecast_reward, params, FORECAST_COMPONENTS, n_envs, memory_size=1)


REWARDS: dict[str, Callable[[Settings, Sequence[Market], int], Reward]] = {
    "pnl": _pnl,
    "differential_sharpe": _differential_sharpe,
    "shaped": _shaped,
    "forecast": _forecast,
}
