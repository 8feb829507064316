"""ReforceXY's reward: penalties, an attenuated exit reward, potential shaping and additives.

docs/rewards.md gives the formulas.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from reinforge.compiled import exact, inlined
from reinforge.settings.reward import Attenuation, ExitPotential, TransformName
from reinforge.settings.root import Settings
from reinforge.sim.account import BY_SIGNAL, NO_EXIT
from reinforge.sim.actions import FLAT
from reinforge.sim.market import Market
from reinforge.sim.prices import profit_ratio
from reinforge.sim.segments import joined

# In the order of the names in the settings.
_LINEAR, _SQRT, _POWER, _HALF_LIFE, _LEGACY = range(5)
_CANONICAL, _NON_CANONICAL, _PROGRESSIVE_RELEASE, _SPIKE_CANCEL, _RETAIN_PREVIOUS = range(5)
_TANH, _SOFTSIGN, _ARCTAN, _SIGMOID, _ASINH, _CLIP = range(6)

COMPONENTS = ("invalid", "idle", "hold", "exit", "entry_additive", "exit_additive", "shaping")
_INVALID, _IDLE, _HOLD, _EXIT, _ENTRY_ADDITIVE, _EXIT_ADDITIVE, _SHAPING = range(len(COMPONENTS))

MEMORY_SIZE = 3
_POTENTIAL, _LEAST_PROFIT, _GREATEST_PROFIT = range(MEMORY_SIZE)


class _Term(NamedTuple):
    size: float  # 0 when it is off
    gain: float
    profit_transform: int
    duration_transform: int
    loss_weight: float


class ShapedParams(NamedTuple):
    scale: float
    fees: np.ndarray  # (rows,), since the pairs of a pool may differ
    leverage: float
    slippage: float  # of a whole trade, as a ratio of its margin
    gamma: float
    masked: bool
    target: float
    trade_limit: float
    idle_limit: float
    penalty_unit: float
    grace: float
    attenuation: int
    exit_mode: int
    hold: _Term
    entry: _Term
    exit: _Term
    # The rest are the settings of the same names.
    rr: float
    base_factor: float
    invalid_action: float
    idle_penalty_ratio: float
    idle_penalty_power: float
    hold_penalty_ratio: float
    hold_penalty_power: float
    exit_linear_slope: float
    exit_power_tau: float
    exit_half_life: float
    win_reward_factor: float
    pnl_amplification_sensitivity: float
    efficiency_weight: float
    efficiency_center: float
    exit_potential_decay: float


def shaped_params(settings: Settings, markets: Sequence[Market]) -> ShapedParams:
    rules = markets[0].rules
    given = settings.rl.model_reward_parameters
    values = given.model_dump()

    def term(name: str, allowed: bool, loss_weight: float) -> _Term:
        is_on = allowed and values[f"{name}_enabled"]
        return _Term(
            size=values[f"{name}_ratio"] * given.base_factor if is_on else 0.0,
            gain=values[f"{name}_gain"],
            profit_transform=get_args(TransformName).index(values[f"{name}_transform_pnl"]),
            duration_transform=get_args(TransformName).index(values[f"{name}_transform_duration"]),
            loss_weight=loss_weight,
        )

    trade_limit = given.max_trade_duration_candles or settings.rl.max_trade_duration_candles
    has_additives = given.exit_potential_mode != "canonical"
    return ShapedParams(
        scale=settings.rl.reward_scale,
        fees=joined([np.full(len(market.candles), market.rules.fee) for market in markets]),
        leverage=rules.leverage,
        slippage=2 * rules.slippage * rules.leverage,
        gamma=settings.algo.gamma,
        masked=settings.rl.action_masking,
        target=given.profit_aim * given.rr,
        trade_limit=float(trade_limit),
        idle_limit=float(given.max_idle_duration_candles or 4 * trade_limit),
        penalty_unit=given.base_factor * given.profit_aim / given.rr,
        grace=given.exit_plateau_grace if given.exit_plateau else 0.0,
        attenuation=get_args(Attenuation).index(given.exit_attenuation_mode),
        exit_mode=get_args(ExitPotential).index(given.exit_potential_mode),
        hold=term("hold_potential", True, given.rr),
        entry=term("entry_additive", has_additives, 1.0),
        exit=term("exit_additive", has_additives, 1.0),
        **{name: values[name] for name in ShapedParams._fields if name in values},
    )


@exact
def shaped_reward(
    steps: np.ndarray, parts: np.ndarray, memory: np.ndarray, params: ShapedParams
) -> None:
    for candle in range(steps.shape[0]):
        for env in range(steps.shape[1]):
            paid = parts[candle, env]
            for part in range(len(paid)):
                paid[part] = 0.0
            _pay(steps[candle, env], paid, memory[env], params)
            for part in range(len(paid)):
                paid[part] *= params.scale


@inlined
def _pay(step: np.void, paid: np.ndarray, memory: np.ndarray, params: ShapedParams) -> None:
    potential = next_potential = memory[_POTENTIAL]
    profit = duration = 0.0
    if step["entered"] != FLAT:
        profit = params.leverage * profit_ratio(step["entered"], 1.0, 1.0, params.fees[step["row"]])
        memory[_LEAST_PROFIT] = memory[_GREATEST_PROFIT] = profit
        paid[_ENTRY_ADDITIVE] = _term(params.entry, profit / params.target, 0.0)
    elif step["position"] != FLAT:
        profit, duration = step["profit_at_fill"], step["age"] / params.trade_limit
        _widen_range(memory, profit)

    if not (step["valid"] or params.masked):
        paid[_INVALID] = params.invalid_action
    elif step["position"] == FLAT and step["entered"] == FLAT:
        idle = ((step["age"] + 1) / params.idle_limit) ** params.idle_penalty_power
        paid[_IDLE] = -params.penalty_unit * params.idle_penalty_ratio * idle
    elif duration > 1 and step["exit_reason"] != BY_SIGNAL:
        overdue = (duration - 1) ** params.hold_penalty_power
        paid[_HOLD] = -params.penalty_unit * params.hold_penalty_ratio * overdue

    if step["exit_reason"] != NO_EXIT:  # a stoploss or ROI is paid as an exit at its price
        profit = step["realized_profit"] - params.slippage
        _widen_range(memory, profit)
        paid[_EXIT] = _exit_reward(profit, duration, memory, params)
        paid[_EXIT_ADDITIVE] = _term(params.exit, profit / params.target, duration)
        next_potential = _potential_after_exit(potential, params)
    elif step["next_position"] != FLAT:
        next_potential = _term(params.hold, profit / params.target, duration)

    if step["terminated"] or step["truncated"]:
        next_potential = 0.0
    elif step["position"] == FLAT and step["entered"] == FLAT:
        return
    memory[_POTENTIAL] = next_potential
    paid[_SHAPING] = params.gamma * next_potential - potential


@inlined
def _widen_range(memory: np.ndarray, profit: float) -> None:
    memory[_LEAST_PROFIT] = min(memory[_LEAST_PROFIT], profit)
    memory[_GREATEST_PROFIT] = max(memory[_GREATEST_PROFIT], profit)


@inlined
def _exit_reward(profit: float, duration: float, memory: np.ndarray, params: ShapedParams) -> float:
    targets, emphasis = profit / params.target, 1.0
    if abs(targets) > 1:
        bonus = math.tanh(params.pnl_amplification_sensitivity * (abs(targets) - 1))
        if targets > 1:
            emphasis += params.win_reward_factor * bonus
        elif targets < -1 / params.rr:
            emphasis += params.win_reward_factor * bonus * params.rr

    efficiency, span = 1.0, memory[_GREATEST_PROFIT] - memory[_LEAST_PROFIT]
    if span >= max(1e-6, 0.01 * params.target):
        place = (profit - memory[_LEAST_PROFIT]) / span - params.efficiency_center
        efficiency += np.sign(profit) * params.efficiency_weight * place

    fading = _fading(max(duration - params.grace, 0.0), params)
    reward = profit * params.base_factor * fading * emphasis * efficiency
    return max(reward, 0.0) if profit >= 0 else reward


@inlined
def _fading(late: float, params: ShapedParams) -> float:
    if params.attenuation == _LINEAR:
        return 1 / (1 + params.exit_linear_slope * late)
    if params.attenuation == _SQRT:
        return 1 / math.sqrt(1 + late)
    if params.attenuation == _POWER:
        return (1 + late) ** math.log2(params.exit_power_tau)
    if params.attenuation == _HALF_LIFE:
        return 2 ** (-late / params.exit_half_life)
    return 1.5 if late <= 1 else 0.5


@inlined
def _potential_after_exit(potential: float, params: ShapedParams) -> float:
    if params.exit_mode == _PROGRESSIVE_RELEASE:
        return potential * (1 - params.exit_potential_decay)
    if params.exit_mode == _SPIKE_CANCEL:
        return potential / params.gamma
    return potential if params.exit_mode == _RETAIN_PREVIOUS else 0.0


@inlined
def _term(term: _Term, targets: float, duration: float) -> float:
    if term.size == 0:
        return 0.0
    weight = -term.loss_weight if targets < 0 else np.sign(targets)
    of_profit = _transform(term.profit_transform, term.gain * targets)
    of_duration = _transform(term.duration_transform, term.gain * duration)
    return term.size * (of_profit + weight * of_duration) / 2


@inlined
def _transform(kind: int, z: float) -> float:
    if kind == _TANH:
        return math.tanh(z)
    if kind == _SOFTSIGN:
        return z / (1 + abs(z))
    if kind == _ARCTAN:
        return 2 * math.atan(z) / math.pi
    if kind == _SIGMOID:
        return math.tanh(z / 2)
    if kind == _ASINH:
        return z / math.sqrt(1 + z * z)
    return min(max(z, -1.0), 1.0)
