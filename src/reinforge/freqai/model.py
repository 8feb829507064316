"""The FreqAI model. It only translates between FreqAI and the core."""

import logging
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from datasieve.pipeline import Pipeline
from freqtrade.enums import OPTIMIZE_MODES, TRADE_MODES
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.RL.BaseEnvironment import BaseActions
from freqtrade.freqai.RL.BaseReinforcementLearningModel import BaseReinforcementLearningModel
from freqtrade.freqai.tensorboard.TensorboardCallback import TensorboardCallback
from freqtrade.loggers import error_console
from freqtrade.optimize.backtesting import Backtesting
from freqtrade.strategy import IStrategy
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.config import check_startable, load_settings, setting_notices
from reinforge.data.features import pair_in_pool
from reinforge.data.scaling import default_pipeline
from reinforge.envs.user_env import UserEnvClass, orders_of
from reinforge.errors import SettingsError
from reinforge.freqai import model_class
from reinforge.freqai.adapter import Adapter, request_in
from reinforge.freqai.backtest import Backtest
from reinforge.freqai.chart import with_stored_actions
from reinforge.freqai.checks import check_leverage, check_strategy
from reinforge.freqai.config import base_class_config, environment_config, written_section
from reinforge.freqai.data_dictionary import data_dictionary_of, training_data_in
from reinforge.freqai.errors import as_freqtrade_errors
from reinforge.freqai.internals import check_freqtrade, find_caller
from reinforge.freqai.live.bot import LiveBot
from reinforge.freqai.own_learner import as_agent, stock_environments
from reinforge.freqai.recipe import recipe_of
from reinforge.freqai.repair import repair_freqai_files
from reinforge.freqai.rules import rules_for
from reinforge.io.files import models_folder
from reinforge.learners.registry import learner_for
from reinforge.parallel.stopping import Stop
from reinforge.policy.agent import Agent
from reinforge.rewards.custom import RewardFunction
from reinforge.search.run import SearchResult
from reinforge.walkforward import inference
from reinforge.walkforward.model import TrainedModel
from reinforge.walkforward.trainer import Trainer
from reinforge.walkforward.training_data import TrainingData, prepare
from reinforge.walkforward.user_code import UserCode

logger = logging.getLogger(__name__)

# What freqtrade's own `fit` reads from `self`, and ours reads from the config.
_FROM_THE_CONFIG = (
    "net_arch",
    "MODELCLASS",
    "model_type",
    "policy_type",
    "CONV_WIDTH",
    "reward_params",
    "rl_config",
    "model_training_parameters",
    "data_split_parameters",
    "continual_learning",
    "activate_tensorboard",
)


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
            if not self._started_pairs:
                self._warn_of_ignored_attributes()
            if pair not in self._started_pairs:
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

    def train(
        self, unfiltered_df: pd.DataFrame, pair: str, dk: FreqaiDataKitchen, **kwargs: Any
    ) -> TrainedModel:
        request, pooled = request_in(dk), self._settings.rl.pooled
        pairs = [
            data.with_frame(
                pair_in_pool(unfiltered_df, data.pair, list(data.frame))
                if pooled
                else unfiltered_df
            )
            for data in request.pairs
        ]
        data = prepare(replace(request, pairs=pairs), self._settings, self._trainer.user_code)
        dk.data_dictionary = data_dictionary_of(data, dk.label_list)
        if model_class.overrides(type(self), "fit"):
            return data.model(self._own_fit(data, dk))
        return data.model(self.fit(dk.data_dictionary, dk))

    def fit(self, data_dictionary: dict[str, Any], dk: FreqaiDataKitchen, **kwargs: Any) -> Agent:
        return self._trainer.fit(training_data_in(data_dictionary))

    def predict(
        self, unfiltered_df: pd.DataFrame, dk: FreqaiDataKitchen, **kwargs: Any
    ) -> tuple[pd.DataFrame, np.ndarray]:
        request = request_in(dk)
        if len(unfiltered_df) != request.rows.stop - request.rows.start:
            raise SettingsError("Your predict passed on other rows than it got. Keep every row.")
        assert self._adapter is not None
        request = replace(
            request, edited_rows=unfiltered_df if self._adapter.has_own_predict else None
        )
        predictions = inference.predict(request, self._settings, self._adapter.user_env(dk.pair))
        dk.do_predict = predictions["do_predict"].to_numpy(copy=True)
        return pd.DataFrame({dk.label_list[0]: predictions[inference.LABEL]}), dk.do_predict

    def _on_stop(self) -> None:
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
            pipeline=lambda: self.define_data_pipeline(
                self.freqai_info.get("data_kitchen_thread_count", -1)
            ),
            callbacks=self.training_callbacks,
        )
        brings = bool(self._actions), bool(cls.reward)
        self._written = written_section(config)
        self._settings = load_settings(self._written, *brings)
        check_startable(self._settings, bool(self._actions), has_callbacks)
        for line in setting_notices(self._settings, *brings):
            logger.warning(line)
        if ignored := model_class.ignored_overrides(cls):
            logger.warning("Reinforge never calls your %s.", " or ".join(ignored))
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
        self._configured = {name: deepcopy(getattr(self, name)) for name in _FROM_THE_CONFIG}
        self._trainer = Trainer(
            self._settings, folder, self._user_code, Stop(self._stop_event), error_console
        )

    def _attach(self, strategy: IStrategy) -> Adapter:
        orders = orders_of(self._actions or BaseActions)
        recipe = recipe_of(self.config, self._written, self._source, strategy, bool(self._actions))
        self._adapter = Adapter(self, strategy, self._trainer, recipe, orders)
        if self._may_write:
            check_strategy(strategy, self._settings.rl, len(orders), bool(self._actions))
        if self._is_bot:
            self._bot = LiveBot(self._adapter)
        return self._adapter

    def _user_env(self, pairs: Sequence[str]) -> UserEnvClass:
        assert self._actions is not None
        return UserEnvClass(
            self.MyRLEnv, self._actions, {pair: self.pack_env_dict(pair) for pair in pairs}
        )

    def _warn_of_ignored_attributes(self) -> None:
        """A subclass's constructor runs after ours, so this waits for the first candles."""
        changed = [
            f"self.{name}"
            for name, value in self._configured.items()
            if getattr(self, name) != value or model_class.overrides(type(self), name)
        ]
        if changed:
            logger.warning(
                "Reinforge's own fit reads the config, and ignores your %s. Set those values in "
                "the config's freqai section.",
                ", ".join(changed),
            )

    def _own_fit(self, data: TrainingData, dk: FreqaiDataKitchen) -> Agent:
        """Call a subclass's `fit`, with what freqtrade's base class would have set up for it."""
        started, (job, held_back) = time.perf_counter(), self._trainer.job_for(data)
        with stock_environments(job, dk.data_path) as envs:
            self.train_env, self.eval_env, self.eval_callback = envs
            self.tensorboard_callback = TensorboardCallback(actions=self._actions or BaseActions)
            self.df_raw = dk.data_dictionary["raw_train_features"]
            try:
                fitted = self.fit(dk.data_dictionary, dk)
            finally:
                self.train_env = self.eval_env = self.eval_callback = None  # type: ignore[assignment]
            if isinstance(fitted, Agent):
                return fitted
            agent = as_agent(fitted, job, envs.train_env)
        if self.continual_learning:  # where freqtrade's documented `fit` looks for it
            self.dd.model_dictionary[dk.pair] = fitted
        logger.info("Trained %s with your own fit.", job.name)
        return self._trainer.conclude(
            agent, data.request, SearchResult(job), held_back, [], started
        )


def adapter_of(strategy: IStrategy) -> Adapter:
    """Return the adapter of a started strategy's model."""
    model = strategy.freqai
    if not (isinstance(model, Reinforge) and model._adapter):
        raise SettingsError(
            f"{type(model).__name__} does not derive from reinforge.Reinforge. Make it do so."
        )
    return model._adapter
