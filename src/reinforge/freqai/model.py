"""The FreqAI model. It checks the config, and translates between FreqAI's calls and the core."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from datasieve.pipeline import Pipeline
from freqtrade.enums import OPTIMIZE_MODES, TRADE_MODES
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.RL.BaseEnvironment import BaseActions
from freqtrade.freqai.RL.BaseReinforcementLearningModel import BaseReinforcementLearningModel
from freqtrade.freqai.tensorboard.base_tensorboard import BaseTensorboardLogger
from freqtrade.loggers import error_console
from freqtrade.optimize.backtesting import Backtesting
from freqtrade.strategy import IStrategy
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.config import check_startable, load_settings, setting_notices
from reinforge.data.candles import RAW_PRICES
from reinforge.data.pipelines import default_pipeline
from reinforge.envs.user_env import UserEnvClass, orders_of
from reinforge.errors import SettingsError
from reinforge.freqai import model_class
from reinforge.freqai.backtest.backtest import Backtest
from reinforge.freqai.backtest.chart import with_stored_actions
from reinforge.freqai.checks import check_leverage, check_strategy
from reinforge.freqai.errors import as_freqtrade_errors
from reinforge.freqai.inputs.config import (
    base_class_config,
    check_periods,
    environment_config,
    written_section,
)
from reinforge.freqai.inputs.exchanges import check_history_kept
from reinforge.freqai.inputs.parameters import note_defaults, warn_of_simulated_spaces
from reinforge.freqai.inputs.recipe import recipe_of
from reinforge.freqai.inputs.rules import rules_for
from reinforge.freqai.internals import check_freqtrade, find_caller
from reinforge.freqai.repair import repair_freqai_files
from reinforge.freqai.subclass.adapter import Adapter, freqai_result, prepare_frame, request_in
from reinforge.freqai.subclass.data_dictionary import data_dictionary_of, training_data_in
from reinforge.freqai.subclass.overrides import (
    ConfiguredAttributes,
    check_overrides,
    checked_result,
    replaces,
)
from reinforge.freqai.subclass.own_learner import fit_with_stock_attributes
from reinforge.freqai.subclass.own_predict import FittedPipeline, StockModel
from reinforge.io.files import models_folder
from reinforge.learners.registry import learner_for
from reinforge.models.model import TrainedModel
from reinforge.models.trainer import Trainer
from reinforge.models.user_code import UserCode
from reinforge.parallel.stopping import Stop
from reinforge.policy.agent import Agent
from reinforge.rewards.custom import RewardFunction
from reinforge.trading import inference

if TYPE_CHECKING:
    from reinforge.freqai.live.bot import LiveBot

logger = logging.getLogger(__name__)


class Reinforge(BaseReinforcementLearningModel):
    """Subclass it in `user_data/freqaimodels`. docs/extending.md lists what may be overridden."""

    MODELCLASS: Any

    reward: ClassVar[RewardFunction | None] = None
    """Your own reward: a static method that is given one step, and returns a number."""
    reward_columns: ClassVar[Mapping[str, str]] = {}
    """Further fields of that step, each naming a column of the strategy's."""

    def __init__(self, **kwargs: Any) -> None:
        config = kwargs["config"]
        self._backtesting = find_caller(Backtesting)
        self._is_bot = config.get("runmode") in TRADE_MODES
        self._may_write = (
            self._is_bot or bool(self._backtesting) or config.get("runmode") in OPTIMIZE_MODES
        )
        self._backtest: Backtest | None = None
        self._bot: LiveBot | None = None
        self._adapter: Adapter | None = None
        self.model: Any = None
        self._started_pairs: set[str] = set()
        with as_freqtrade_errors():
            check_freqtrade()
            self._read_user_code(config)
            self._init_base_class(config)
            if strategy := find_caller(IStrategy):  # so that a bot is refused before it runs
                self._attach(strategy)

    def training_callbacks(self, pair: str) -> list[BaseCallback]:
        """Return SB3 callbacks of your own, made anew for each training."""
        return []

    def define_data_pipeline(self, threads: int = -1) -> Pipeline:
        return default_pipeline(self._settings.feature_parameters)

    def pack_env_dict(self, pair: str) -> dict[str, Any]:
        """Return the arguments of a `MyRLEnv`. They may travel to other machines."""
        assert self._adapter is not None
        rules = rules_for(self._adapter.strategy, pair, self._settings.rl)
        return {
            "window_size": self._settings.conv_width,
            "reward_kwargs": self._settings.rl.model_reward_parameters.for_user_code(),
            "config": environment_config(self.config, self._source.quoted),
            "live": self._is_bot,
            "can_short": rules.can_short,
            "pair": pair.replace(":", ""),  # as it is spelt in the names of `raw_features`
            "fee": rules.fee,
        }

    def start(self, dataframe: pd.DataFrame, metadata: dict, strategy: IStrategy) -> pd.DataFrame:
        with as_freqtrade_errors():
            adapter, pair = self._adapter or self._attach(strategy), metadata["pair"]
            if not self._may_write:
                return with_stored_actions(adapter, dataframe, pair)
            if pair not in self._started_pairs:
                self._configured.warn_of_changes()  # a subclass's constructor runs after ours
                self._started_pairs.add(pair)
                check_leverage(strategy, self._settings.rl, pair, dataframe["close"].iloc[-1])
            return super().start(dataframe, metadata, strategy)

    def start_live(
        self, dataframe: pd.DataFrame, metadata: dict, strategy: IStrategy, dk: FreqaiDataKitchen
    ) -> FreqaiDataKitchen:
        assert self._bot is not None
        self._bot.on_candle(dataframe, dk)
        return dk

    def start_backtesting(
        self, dataframe: pd.DataFrame, metadata: dict, dk: FreqaiDataKitchen, strategy: IStrategy
    ) -> FreqaiDataKitchen:
        if self._settings.rl.freeze_model:
            raise SettingsError(
                f"freqai.rl_config.freeze_model is on, and a backtest would replace the models of "
                f"{self.identifier}. Backtest with that setting off, under another identifier."
            )
        assert self._adapter is not None
        self._backtest = self._backtest or Backtest(self._adapter, self._backtesting, dk)
        self._backtest.predict_pair(dataframe, dk)
        return dk

    def backtesting_fit_live_predictions(self, dk: FreqaiDataKitchen) -> None:
        # FreqAI's own loop leaves the label in `dk`.
        dk.label_list = [next(name for name in dk.full_df if "&" in name)]
        super().backtesting_fit_live_predictions(dk)

    def train(
        self, unfiltered_df: pd.DataFrame, pair: str, dk: FreqaiDataKitchen, **kwargs: Any
    ) -> TrainedModel:
        data = prepare_frame(unfiltered_df, request_in(dk), self._trainer)
        dk.data_dictionary = data_dictionary_of(data, dk.label_list)
        dk.feature_pipeline = FittedPipeline(data.scaler, data.features)
        if type(self).fit is Reinforge.fit:
            return data.model(self.fit(dk.data_dictionary, dk))
        actions = self._actions or BaseActions
        return data.model(fit_with_stock_attributes(self, dk, self._trainer, data, actions))

    def fit(self, data_dictionary: dict[str, Any], dk: FreqaiDataKitchen, **kwargs: Any) -> Agent:
        self._configured.warn_of_changes()
        return self._trainer.fit(training_data_in(data_dictionary))

    def predict(
        self, unfiltered_df: pd.DataFrame, dk: FreqaiDataKitchen, **kwargs: Any
    ) -> tuple[pd.DataFrame, np.ndarray]:
        request = request_in(dk, unfiltered_df)
        if model_class.overrides(type(self), "rl_model_predict"):
            return super().predict(unfiltered_df, dk, **kwargs)
        assert self._adapter is not None
        request = replace(
            request, edited_rows=unfiltered_df if self._adapter.has_own_predict else None
        )
        predictions = inference.predict(request, self._settings, self._adapter.user_env(dk.pair))
        return freqai_result(dk, predictions)

    def drop_ohlc_from_df(self, df: pd.DataFrame, dk: FreqaiDataKitchen) -> pd.DataFrame:
        """Drop the raw prices that the model was not trained on, whatever the config says now."""
        unused = [name for name in RAW_PRICES if name not in dk.feature_pipeline.features_in]
        dk.training_features_list = [x for x in dk.training_features_list if x not in unused]
        df.drop(columns=unused, errors="ignore", inplace=True)
        return df

    def get_state_info(self, pair: str) -> tuple[float, float, int]:
        """Return the side, profit and age on the next row to be predicted, in a backtest too."""
        if not (isinstance(self.model, StockModel) and self.model.pair == pair):
            return super().get_state_info(pair)
        answers = self.model.answers
        profit, side, age = answers.positions.state(answers.finder.next_row)
        return side, profit, age

    def shutdown(self) -> None:
        """Stop the bot here, since a subclass may override `_on_stop`."""
        try:
            super().shutdown()
        finally:
            if self._bot:
                self._bot.stop()

    def _read_user_code(self, config: dict[str, Any]) -> None:
        cls = type(self)
        self._source, self._actions = model_class.ModelSource.of(cls), model_class.user_actions(cls)
        has_callbacks = model_class.overrides(cls, "training_callbacks")
        self._user_code = UserCode(
            reward=cls.reward,
            reward_columns=cls.reward_columns,
            env=self._user_env if self._actions else None,
            pipeline=self._pipeline,
            callbacks=self._callbacks,
        )
        brings = bool(self._actions), bool(cls.reward)
        self._written = written_section(config)
        self._settings = load_settings(self._written, *brings, user_learner=replaces(cls, "fit"))
        check_periods(config["freqai"])
        if not self._may_write:  # a chart trains nothing, and may be drawn on a smaller machine
            return
        check_startable(self._settings, bool(self._actions), has_callbacks)
        for line in setting_notices(self._settings, *brings):
            logger.warning(line)
        check_overrides(cls, self._settings)
        if self._settings.rl.executes and model_class.has_own_predict(cls):
            raise SettingsError(
                'With the action_space "execution", each slice follows from the order under way, '
                "so your predict or rl_model_predict cannot change it. Remove that method."
            )
        own = [
            name
            for name in ("fit", "predict", "rl_model_predict")
            if model_class.overrides(cls, name)
        ]
        if self._settings.rl.portfolio and own:
            raise SettingsError(
                f"A portfolio decides for all pairs at once, and your {own[0]} is written for one "
                "agent of one pair. Remove that method, or freqai.rl_config.portfolio."
            )
        model_class.send_helpers_by_value(cls)

    def _init_base_class(self, config: dict[str, Any]) -> None:
        folder = models_folder(config, Path(config["user_data_dir"]))
        with ExitStack() as stack:
            stack.enter_context(base_class_config(config["freqai"], self._settings))
            if self._may_write:
                repair_freqai_files(config)
                super().__init__(config=config)
            else:  # FreqAI's constructor writes into the identifier's folder
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                super().__init__(config=config | {"user_data_dir": scratch})
        self.config, self.full_path = config, folder
        self.model_type = self._settings.rl.model_type
        if self.MODELCLASS.__name__ != self.model_type:  # freqtrade does not know it
            self.MODELCLASS = getattr(learner_for(self._settings), "model_class", None)
        self.continual_learning, self.live = self._settings.continual_learning, self._is_bot
        self.tb_logger = BaseTensorboardLogger(folder)  # as for freqtrade's own RL: it logs nothing
        self._configured = ConfiguredAttributes(self)
        self._trainer = Trainer(
            self._settings, folder, self._user_code, Stop(self._stop_event), error_console
        )

    def _attach(self, strategy: IStrategy) -> Adapter:
        note_defaults(strategy)
        warn_of_simulated_spaces(self.config)
        orders = orders_of(self._actions or BaseActions)
        recipe = recipe_of(self.config, self._written, self._source, strategy, bool(self._actions))
        self._adapter = Adapter(self, strategy, self._trainer, recipe, orders)
        self.data_provider, self.can_short = strategy.dp, strategy.can_short
        if self._may_write:
            check_strategy(strategy, self._settings.rl, len(orders), bool(self._actions))
        if self._is_bot:
            from reinforge.freqai.live.bot import LiveBot  # with a web server, which is slow

            if exchange := strategy.dp._exchange:
                places = self.config["datadir"], self.full_path
                check_history_kept(exchange, self.config, self._settings, *places)
            self._bot = LiveBot(self._adapter)
        return self._adapter

    def _pipeline(self) -> Pipeline:
        made = self.define_data_pipeline(self.freqai_info.get("data_kitchen_thread_count", -1))
        return checked_result("define_data_pipeline", made, Pipeline, "a datasieve Pipeline")

    def _callbacks(self, pair: str) -> Sequence[BaseCallback]:
        made = self.training_callbacks(pair)
        return checked_result("training_callbacks", made, Sequence, "a list of SB3 callbacks")

    def _user_env(self, pairs: Sequence[str]) -> UserEnvClass:
        assert self._actions is not None
        arguments = {
            pair: checked_result("pack_env_dict", self.pack_env_dict(pair), dict, "a dict")
            for pair in pairs
        }
        for own in arguments.values():
            if own.get("config") is self.config:  # as freqtrade's own `pack_env_dict` has it
                own["config"] = environment_config(self.config, self._source.quoted)
        return UserEnvClass(self.MyRLEnv, self._actions, arguments)


def warn_of_ignored_attributes(adapter: Adapter) -> None:
    """Warn now, and not at the first candles."""
    assert isinstance(adapter.host, Reinforge)
    adapter.host._configured.warn_of_changes()


def adapter_of(strategy: IStrategy) -> Adapter:
    """Return the adapter of a started strategy's model."""
    model = strategy.freqai
    if not (isinstance(model, Reinforge) and model._adapter):
        raise SettingsError(
            f"{type(model).__name__} does not derive from reinforge.Reinforge. Make it do so."
        )
    return model._adapter
