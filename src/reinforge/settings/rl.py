"""`freqai.rl_config`."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator

from reinforge.settings.fields import (
    Count,
    NonNegative,
    Positive,
    Section,
    Whole,
    in_any_case,
    plain,
)
from reinforge.settings.forecast import ForecastSettings
from reinforge.settings.network import Layers, NetArch
from reinforge.settings.portfolio import PortfolioSettings
from reinforge.settings.reward import RewardName, RewardSettings

PolicyType = Literal["MlpPolicy", "MlpLstmPolicy", "LinearPolicy"]
Network = Literal["mlp", "conv1d", "lstm"]
ActionSpace = Literal["discrete", "target", "execution"]
VecEnvKind = Literal["auto", "dummy", "subproc", "tensor"]
CheckpointChoice = Literal["net_return", "reward", "final"]
EdgeAlarm = Literal["warn", "stand_aside", "off"]

PLANNER = "Planner"
DIRECT_RL = "DirectRL"
BOOK_ACTORS = ("PPO", "MaskablePPO", "SAC", "TD3")  # which train on the portfolio environment
PORTFOLIO = "portfolio"  # stands in for the action space of a whole book


def asks_for_portfolio(written: Mapping[str, Any]) -> bool:
    """Whether an `rl_config` that is not yet validated does."""
    return written.get(PORTFOLIO) not in (None, False)


class RLSettings(Section):
    model_type: str = "PPO"
    """The algorithm. `PPO` and `MaskablePPO` are the same."""
    policy_type: Annotated[PolicyType, in_any_case(*get_args(PolicyType))] = "MlpPolicy"
    """SB3's name for the policy. `LinearPolicy` has no hidden layers."""
    network: Annotated[Network, in_any_case(*get_args(Network))] = "mlp"
    """What reads the `conv_width` window before the hidden layers do."""
    encoder_size: Annotated[Count, Field(le=1024)] = 32
    """The width of `conv1d`'s or `lstm`'s summary of the window."""
    net_arch: NetArch = Layers(pi=(64, 64), vf=(64, 64))
    """Hidden layer widths, as a list."""
    train_cycles: Annotated[Count, Field(le=10**6)] = 25
    """The budget: this many steps for each training row, rounded up to whole rollouts. With the
    reward `forecast` the default is 10."""
    pool_pairs: bool | Annotated[tuple[str, ...], Field(min_length=1)] = False
    """Train one model on all the pairs, or on a list of pairs. It trades every pair."""
    portfolio: PortfolioSettings | None = None
    lr_schedule: bool = False
    """The learning rate falls linearly to 0. With a forecast it is off by default."""
    cr_schedule: bool = False
    """The clip range falls linearly to 0."""
    feature_shrinkage: NonNegative = 0.25
    """How hard weak features are pushed out of the networks (a group lasso). 0 is off, as it is
    by default with a forecast. It eases with the root of the training rows beyond 8,640."""
    cost_warmup: Annotated[NonNegative, Field(lt=1)] = 0.0
    """The share of the budget over which training's fees, slippage and impact rise from 0 to the
    real ones. Evaluations begin after it. Not for a `MyRLEnv`, a forecast, a portfolio or
    `execution`."""
    action_masking: bool = True
    """Hide impossible actions in training. Without it they are taken as waiting."""
    inference_masking: bool = True
    """The same in evaluation and prediction."""

    action_space: Annotated[ActionSpace, in_any_case(*get_args(ActionSpace))] = "discrete"
    """freqtrade's five actions, the wanted exposure as a share of the stake, or how much to fill
    of the strategy's own orders."""
    execution_candles: Annotated[Count, Field(ge=2, le=288)] = 12
    """`execution`: the candles within which an order is filled."""
    dead_band: Annotated[Positive, Field(le=1)] = 0.1
    """`target`: the smallest position, and the smallest change to one, as a share of the stake.
    `execution`: the smallest slice. With `portfolio`, a share of equity, and 0.001 by default."""
    leverage: Annotated[Positive, Field(ge=1, le=200)] = 1.0
    """For futures. `ReinforgeStrategyBase` trades with it too."""
    cap_leverage: bool = False
    """Trade a pair whose limit is below `leverage` at that limit. Otherwise a bot sets the pair
    aside, and a backtest is refused."""
    slippage: Annotated[NonNegative, Field(le=0.1)] = 0.0
    """A cost for each fill, as a ratio of its value: in training, in the API's figures, and in the
    verdict on a backtest."""
    impact: Annotated[NonNegative, Field(le=100)] = 0.0
    """Market impact in training and evaluation. A fill costs this, times a candle's volatility,
    times the square root of its share of the candle's volume. 0 is off."""
    max_volume_share: Annotated[Positive, Field(le=1)] | None = None
    """The largest order, as a share of the last closed candle's volume."""

    add_state_info: bool = True
    """Show the agent its profit, side and trade duration, in backtests too."""
    drop_ohlc_from_features: bool = True
    """Keep the four `%-raw_*` prices out of the observation."""
    frame_stacking: Annotated[Whole, Field(le=64)] = 0
    """Observations joined side by side, oldest first. 0 and 1 mean one."""

    reward: Annotated[RewardName, in_any_case(*get_args(RewardName))] = "pnl"
    """The built-in reward. Unset, it is `forecast`; `shaped` if the config has a parameter of that
    reward; and `pnl` with `conv1d`, `lstm`, RecurrentPPO or a learner of your own."""
    reward_scale: Positive = 1.0
    """Multiplies the reward."""
    max_trade_duration_candles: Count = 128
    """The trade length that rewards measure against. It closes no trade."""
    model_reward_parameters: RewardSettings = RewardSettings()
    forecast: ForecastSettings = ForecastSettings()

    vec_env: Annotated[VecEnvKind, in_any_case(*get_args(VecEnvKind))] = "auto"
    """`auto` is the batched simulator, or for a `MyRLEnv` what `multiprocessing` says. `dummy` and
    `subproc` are SB3's VecEnvs. `tensor` simulates on the device, as `auto` does on CUDA."""
    multiprocessing: bool = False
    """Run a `MyRLEnv` in worker processes, if there are several environments."""
    check_envs: bool = False
    """Run Gymnasium's checker on the environment before each training."""
    n_envs: Annotated[Count, Field(le=2**20)] | None = None
    """Training environments. By default it follows `vec_env`, `n_steps` and the budget."""
    rollout_steps: Annotated[Count, Field(ge=2)] | None = None
    """Steps of all environments together between updates, unless `n_steps` is set. By default
    256 to 2,048, following the budget, and on tensors up to 262,144."""
    randomize_starting_position: bool = True
    """Episodes start at seeded random rows. With `false`, environments are spaced evenly and each
    walks through all the rows in order."""
    episode_candles: Annotated[Count, Field(le=10**9)] = 512
    """The length of an episode that starts at random."""
    max_training_drawdown_pct: Annotated[Positive, Field(le=1)] | None = None
    """End a training episode once it has lost this ratio of its starting equity."""

    n_eval_steps: Count | None = None
    """Training steps between evaluations. By default a sixteenth of the budget. The final weights
    are always evaluated."""
    n_eval_envs: Count = 1
    """Accepted from ReforceXY. An evaluation is always one pass over every validation row."""
    n_eval_episodes: Count = 1
    """As `n_eval_envs`."""
    eval_multiprocessing: bool = False
    """As `n_eval_envs`."""
    max_no_improvement_evals: Whole = 0
    """Stop after this many evaluations in a row without a new best. 0 never stops."""
    min_evals: Whole = 0
    """Evaluations that do not count towards stopping."""

    best_checkpoint: Annotated[CheckpointChoice, in_any_case(*get_args(CheckpointChoice))] = (
        "net_return"
    )
    """Which weights are kept: the best by net return or by total reward on the validation split,
    or the final ones."""
    require_edge: bool = False
    """Hold back the last rows, and open no trade with an agent that does not profit on them. A
    forecast instead trades only while it claims an edge, as it does by default outside a portfolio;
    `false` lets it act on weaker evidence too, and waives the test against staying flat."""
    edge_share: Annotated[Positive, Field(lt=1)] = 0.5
    """The share of the validation split that `require_edge` holds back."""
    ensemble: Annotated[Count, Field(le=64)] = 1
    """Train this many seeds, and act on their mean policy."""

    checkpoint_minutes: NonNegative = 5.0
    """Time between the checkpoints that a killed training resumes from. 0 is none by time."""
    checkpoint_steps: Count | None = None
    """The same, in steps."""
    checkpoints_kept: Count = 2
    """The newest are kept. All are removed when the training ends."""
    freeze_model: bool = False
    """A dry or live run trades the identifier's newest model, which never retrains or expires. Its
    forecast goes on learning from each day's candles, as in a backtest."""
    model_wait_minutes: NonNegative = 30.0
    """How long a bot keeps the open trade of a pair that is set aside, or that has no usable model
    while one is in training."""
    manual_hold_candles: Whole = 12
    """For how many candles a bot's agent may not undo a forced entry or exit."""
    edge_alarm: Annotated[EdgeAlarm, in_any_case(*get_args(EdgeAlarm))] = "warn"
    """When paper trades lose more than the evidence allows: say so, or also open nothing until
    they recover."""
    skip_failed_windows: bool = False
    """A backtest leaves out a window whose training fails, and lists it, instead of stopping."""

    n_jobs: Annotated[Count, Field(le=256)] = 1
    """Windows, pairs or ensemble members that train at a time, each in a process of its own."""
    cpu_count: Count = 1
    """Threads for training, up to the number of cores."""
    progress_bar: bool = True
    """Show training's progress on a terminal."""
    tensorboard_throttle: Count = 1
    """Write only every so many of TensorBoard's records."""
    plot_new_best: bool = False
    """Draw price, trades and equity on the validation split in TensorBoard, at each new best."""
    plot_window: Whole = 2000
    """The last candles that are drawn. 0 is all."""

    @field_validator("model_type")
    @classmethod
    def _known_algorithm(cls, written: str, info: ValidationInfo) -> str:
        names = {plain(name): name for name in info.context or [written]}
        if plain(written) not in names:
            raise ValueError(f"Input should be one of {', '.join(names.values())}")
        return names[plain(written)]

    @field_validator("portfolio", mode="before")
    @classmethod
    def _as_a_switch(cls, written: Any) -> Any:
        return ({} if written else None) if isinstance(written, bool) else written

    def own_defaults(self, context: Any) -> Mapping[str, Any]:
        # A sized policy's gradient is weaker, and the usual shrinkage would remove every feature.
        gentler: dict[str, Any] = {"feature_shrinkage": 0.05} if self.sized else {}
        if self.has_forecast:  # rewards and observations without noise
            gentler = {"feature_shrinkage": 0.0, "train_cycles": 10}
        if self.executes:
            gentler = {"feature_shrinkage": 0.15, "lr_schedule": True, "dead_band": 0.001}
            gentler["edge_alarm"] = "off"  # it watches an edge, and that is the strategy's
        if self.portfolio:
            leverage = float(math.ceil(self.portfolio.max_gross))
            gentler |= {"action_space": "target", "dead_band": 0.001, "leverage": leverage}
        if context and self.learns_from_returns:
            gentler |= context[self.model_type].rl_defaults_on_returns
        if self.portfolio and self.model_type in BOOK_ACTORS:  # a step is one pair on one candle
            gentler |= {"train_cycles": 3, "lr_schedule": True}
            is_noisy = self.reward != "forecast"
            gentler |= {"feature_shrinkage": 0.05} if is_noisy else {"best_checkpoint": "final"}
        return {**gentler, **(context[self.model_type].rl_defaults if context else {})}

    @property
    def actions(self) -> str:
        """What the algorithm must be able to give: `action_space`, or a portfolio's weights."""
        return PORTFOLIO if self.portfolio else self.action_space

    @property
    def sized(self) -> bool:
        return self.action_space != "discrete"

    @property
    def executes(self) -> bool:
        return self.action_space == "execution"

    @property
    def order_candles(self) -> int:
        """`execution_candles`, or 0 with another action space."""
        return self.execution_candles * self.executes

    @property
    def reads_volume(self) -> bool:
        return bool(self.impact or self.max_volume_share)

    @property
    def has_forecast(self) -> bool:
        return self.model_type == PLANNER or self.reward == "forecast" or bool(self.portfolio)

    @property
    def learns_from_returns(self) -> bool:
        """Whether the agent must find an edge itself, in the noise of realised returns."""
        return not (self.has_forecast or self.executes)

    @property
    def may_trade_a_loss(self) -> bool:
        """Whether the user asks to trade a forecast on evidence short of a claim."""
        return self.is_set("require_edge") and not self.require_edge

    @property
    def pooled(self) -> bool:
        return bool(self.pool_pairs or self.portfolio)

    @property
    def frames(self) -> int:
        return max(self.frame_stacking, 1)
