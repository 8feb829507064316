"""All settings: the `freqai` section, as far as Reinforge reads it."""

from typing import Annotated, Any

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.fields import Count, NonNegative, Number, Section, Whole
from reinforge.settings.freqai import FeatureSettings, SplitSettings
from reinforge.settings.network import Layers
from reinforge.settings.reward import RewardName, ShapedParameters
from reinforge.settings.rl import RLSettings
from reinforge.settings.search import SearchSettings


class Settings(Section):
    """Validate it with `Algorithms` as pydantic's context."""

    train_period_days: Annotated[Count, Field(le=10_000)] | None = None
    """The length of each training period. Only `reinforge.train` can do without it."""
    backtest_period_days: Annotated[Number, Field(ge=0.001, le=100_000)] = 7
    """How long each model of a walk forward trades."""
    live_retrain_hours: NonNegative = 0
    """The age at which a bot's model is trained again."""
    expiration_hours: NonNegative = 0
    """The age at which a bot stops trading a model. 0 is never."""
    purge_old_models: bool | NonNegative = 2.0
    """How many of its own models a bot keeps. 0 keeps all."""
    save_backtest_models: bool = False
    """Keep a backtest's models where a bot on the same identifier finds them."""
    runs_kept: Whole = 20
    """How many of an identifier's latest backtests keep their trades and models. 0 keeps all."""
    conv_width: Annotated[Count, Field(le=1024)] = 1
    """Candles in each observation."""
    continual_learning: bool = False
    """Start each training from the pair's previous agent."""
    activate_tensorboard: bool = True
    """Write training figures for TensorBoard."""
    feature_parameters: FeatureSettings = FeatureSettings()
    data_split_parameters: SplitSettings = SplitSettings()
    rl_config: RLSettings = RLSettings()
    rl_config_optuna: SearchSettings = SearchSettings()
    model_training_parameters: SerializeAsAny[AlgorithmSettings] = Field(
        default=AlgorithmSettings(), validate_default=True
    )

    @field_validator("model_training_parameters", mode="before")
    @classmethod
    def _for_the_algorithm(cls, written: Any, info: ValidationInfo) -> AlgorithmSettings:
        rl = info.data.get("rl_config")
        section = AlgorithmSettings
        if rl and info.context:
            section = info.context[rl.model_type].parameters_for(rl.actions)
        written = {} if type(written) is AlgorithmSettings else written
        return section.model_validate(written, context=rl)

    @property
    def rl(self) -> RLSettings:
        return self.rl_config

    @property
    def search(self) -> SearchSettings:
        return self.rl_config_optuna

    @property
    def algo(self) -> AlgorithmSettings:
        return self.model_training_parameters

    @property
    def reward(self) -> RewardName:
        written = self.rl.model_reward_parameters.model_fields_set
        implied = not self.rl.is_set("reward") and written & set(ShapedParameters.model_fields)
        return "shaped" if implied else self.rl.reward

    @property
    def continues_training(self) -> bool:
        """Whether a training can start from the previous agent. A search's winner starts cold."""
        always_a_winner = (
            self.search.enabled and not self.search.refit and self.search.retune_every == 1
        )
        return self.continual_learning and not always_a_winner

    @property
    def layers(self) -> Layers:
        if self.rl.policy_type == "LinearPolicy":
            return Layers(pi=(), vf=())
        return self.algo.policy_kwargs.net_arch or self.rl.net_arch

    @property
    def lookback(self) -> int:
        """How many rows before the current one an observation reads."""
        return self.conv_width + self.rl.frames - 2
