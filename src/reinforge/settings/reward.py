"""`rl_config.model_reward_parameters`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field

from reinforge.settings.fields import (
    Count,
    NonNegative,
    Number,
    Positive,
    Section,
    Share,
    in_any_case,
)

RewardName = Literal["pnl", "differential_sharpe", "shaped", "forecast"]
Attenuation = Literal["linear", "sqrt", "power", "half_life", "legacy"]
ExitPotential = Literal[
    "canonical", "non_canonical", "progressive_release", "spike_cancel", "retain_previous"
]
TransformName = Literal["tanh", "softsign", "arctan", "sigmoid", "asinh", "clip"]
Transform = Annotated[TransformName, in_any_case(*get_args(TransformName))]

PNL_PENALTIES = {"drawdown_penalty", "turnover_penalty", "size_penalty", "risk_aversion"}


class ShapedParameters(Section):
    """Setting one of these, and no `reward`, chooses the shaped reward."""

    base_factor: NonNegative = 100.0
    """`shaped`: the scale of every term but `invalid_action`."""
    invalid_action: Number = -2.0
    """`shaped`: the reward of an impossible action, without masks."""
    max_trade_duration_candles: Count | None = None
    """`shaped`: overrides the key of that name in `rl_config`."""
    max_idle_duration_candles: Count | None = None
    """`shaped`: the unit of idle time. By default four times the trade limit."""
    idle_penalty_ratio: NonNegative = 1.0
    """`shaped`: the weight of the penalty for waiting while flat."""
    idle_penalty_power: NonNegative = 1.025
    """`shaped`: the power of idle time in that penalty."""
    hold_penalty_ratio: NonNegative = 1.0
    """`shaped`: the weight of the penalty for holding past the trade limit."""
    hold_penalty_power: NonNegative = 1.025
    """`shaped`: the power of the excess time in that penalty."""

    exit_attenuation_mode: Annotated[Attenuation, in_any_case(*get_args(Attenuation))] = "linear"
    """`shaped`: how an exit's reward fades with the trade's length."""
    exit_plateau: bool = True
    """`shaped`: fading begins only after a grace period."""
    exit_plateau_grace: NonNegative = 1.0
    """`shaped`: that period, in trade limits."""
    exit_linear_slope: NonNegative = 1.0
    """`shaped`: the steepness of `linear`."""
    exit_power_tau: Annotated[Positive, Field(le=1)] = 0.5
    """`shaped`: what `power` leaves after one trade limit."""
    exit_half_life: Positive = 0.5
    """`shaped`: the half-life of `half_life`, in trade limits."""
    win_reward_factor: NonNegative = 2.0
    """`shaped`: the most that is added to the multiplier of an exit beyond the target."""
    pnl_amplification_sensitivity: NonNegative = 2.0
    """`shaped`: how soon that most is reached."""
    efficiency_weight: NonNegative = 1.0
    """`shaped`: the weight of where the exit lies in the trade's range of profit."""
    efficiency_center: Share = 0.5
    """`shaped`: the place in that range that changes nothing."""

    potential_gamma: Share | None = None
    """`shaped`: accepted, but the potential always uses the learner's `gamma`."""
    exit_potential_mode: Annotated[ExitPotential, in_any_case(*get_args(ExitPotential))] = (
        "canonical"
    )
    """`shaped`: what becomes of the potential at an exit. `canonical` also disables additives."""
    exit_potential_decay: Share = 0.5
    """`shaped`: the share that `progressive_release` releases."""

    hold_potential_enabled: bool = False
    """`shaped`: use the potential of an open trade."""
    hold_potential_ratio: NonNegative = 0.001
    """`shaped`: its size, as a share of `base_factor`."""
    hold_potential_gain: NonNegative = 1.0
    """`shaped`: multiplies its inputs."""
    hold_potential_transform_pnl: Transform = "tanh"
    """`shaped`: how it bounds the profit."""
    hold_potential_transform_duration: Transform = "tanh"
    """`shaped`: how it bounds the duration."""

    entry_additive_enabled: bool = False
    """`shaped`: use the term added at an entry."""
    entry_additive_ratio: NonNegative = 0.0625
    """`shaped`: its size, as a share of `base_factor`."""
    entry_additive_gain: NonNegative = 1.0
    """`shaped`: multiplies its inputs."""
    entry_additive_transform_pnl: Transform = "tanh"
    """`shaped`: how it bounds the profit."""
    entry_additive_transform_duration: Transform = "tanh"
    """`shaped`: how it bounds the duration."""

    exit_additive_enabled: bool = False
    """`shaped`: use the term added at an exit."""
    exit_additive_ratio: NonNegative = 0.0625
    """`shaped`: its size, as a share of `base_factor`."""
    exit_additive_gain: NonNegative = 1.0
    """`shaped`: multiplies its inputs."""
    exit_additive_transform_pnl: Transform = "tanh"
    """`shaped`: how it bounds the profit."""
    exit_additive_transform_duration: Transform = "tanh"
    """`shaped`: how it bounds the duration."""

    check_invariants: bool = True
    """`shaped`: warn when an exit's factor can exceed `exit_factor_threshold`."""
    exit_factor_threshold: Positive = 1000.0
    """`shaped`: the size that is warned of. Nothing is capped."""


class RewardSettings(ShapedParameters):
    # Other keys are the user's own, for their own reward.
    model_config = ConfigDict(extra="allow")

    rr: Positive = 1.0
    """The aimed ratio of reward to risk. Read by `shaped` and by your own code."""
    profit_aim: Positive = 0.025
    """The aimed profit of a trade, as a ratio. Read by `shaped` and by your own code."""
    # Users' own rewards have keys of these names, with either sign.
    drawdown_penalty: Number = 0.0
    """`pnl`, `forecast`: a loss that deepens the worst drawdown counts this many times extra."""
    turnover_penalty: Number = 0.0
    """`pnl`, `forecast`: an extra cost for each fill, as a ratio, like the fee."""
    size_penalty: Number = 0.0
    """`pnl`, `forecast`, and the action space `execution`: a cost for the square of an order's
    share of the stake, as a ratio."""
    risk_aversion: Number = 0.0
    """`pnl`, `forecast`: the weight of a charge for each step's squared return."""
    sharpe_window_candles: Annotated[Count, Field(ge=2)] = 256
    """`differential_sharpe`: the memory of its moving averages."""

    def for_user_code(self) -> dict[str, Any]:
        """What the user wrote, and the two parameters that freqtrade always supplies."""
        return self.model_dump(include={"rr", "profit_aim", *self.model_fields_set})
