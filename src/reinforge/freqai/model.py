"""The FreqAI model. It only translates between FreqAI and the rest of the package."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from datasieve.pipeline import Pipeline
from datasieve.transforms import SKLearnWrapper
from freqtrade.configuration import sanitize_config
from freqtrade.constants import UNLIMITED_STAKE_AMOUNT
from freqtrade.enums import TRADE_MODES
from freqtrade.exceptions import OperationalException
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.RL.BaseEnvironment import BaseActions
from freqtrade.freqai.RL.BaseReinforcementLearningModel import BaseReinforcementLearningModel
from freqtrade.strategy import IStrategy
from sklearn.preprocessing import StandardScaler
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.agents.agent import Agent
from reinforge.envs.user_env import UserEnvClass, orders_of
from reinforge.errors import DataError, ReinforgeError, SettingsError
from reinforge.files import locked, pair_slug
from reinforge.freqai import user_code
from reinforge.freqai.backtest import WalkForward
from reinforge.freqai.candles import backtester_ticks, read_candles
from reinforge.freqai.config import fit_for_base_class, own_keys, written_section
from reinforge.freqai.dataset import observed_columns, split_rows
from reinforge.freqai.funding import Funding
from reinforge.freqai.live.bot import LiveBot
from reinforge.freqai.past import Past, predict_actions
from reinforge.freqai.recipe import Recipe
from reinforge.freqai.repair import repair_freqai_files
from reinforge.freqai.review import review_leverage, review_strategy
from reinforge.freqai.rules import rules_for
from reinforge.freqai.startup import check_startable
from reinforge.freqai.store import ModelFiles, TrainedModel
from reinforge.freqai.trainer import Trainer
from reinforge.freqai.training_data import data_dictionary, markets
from reinforge.rewards.custom import RewardFunction
from reinforge.settings.load import load_settings
from reinforge.settings.notices import notices
from reinforge.sim.market import Rules
from reinforge.training.job import Job
from reinforge.training.seeds import derive_seed
from reinforge.training.stopping import Stop
from reinforge.training.warm_up import warm_up

logger = logging.getLogger(__name__)


class Reinforge(BaseReinforcementLearningModel):
    """Subclass it in `user_data/freqaimodels`. docs/extending.md lists what may be overridden."""

    reward: ClassVar[RewardFunction | None] = None
    """Your own reward: a static method that is given one step, and returns a number."""
    reward_columns: ClassVar[Mapping[str, str]] = {}
    """Further fields of that step, each naming a column of the strategy's."""

    def __init__(self, **kwargs: Any) -> None:
        written = written_section(kwargs["config"])
        with _as_freqtrade_errors():
            self._user_actions = user_code.user_actions(type(self))
            self._user_reward = user_code.user_reward(type(self))
            self._settings = load_settings(
                written, bool(self._user_actions), bool(self._user_reward)
            )
            check_startable(self._settings, user_env=bool(self._user_actions))
        self._orders = orders_of(self._user_actions or BaseActions)
        self._own_recipe = Recipe.of(
            written, own_keys(kwargs["config"]), user_code.source_files(type(self))
        )
        if self._user_actions and kwargs["config"]["stake_amount"] == UNLIMITED_STAKE_AMOUNT:
            # freqtrade's environments then compound their profit.
            self._own_recipe = self._own_recipe.adding({"stake_amount": UNLIMITED_STAKE_AMOUNT})
        user_code.send_helpers_by_value(type(self))
        for line in notices(self._settings, bool(self._user_actions), bool(self._user_reward)):
            logger.warning(line)
        if ignored := user_code.ignored_overrides(type(self)):
            logger.warning("Reinforge never calls your %s.", " or ".join(ignored))
        repair_freqai_files(kwargs["config"])
        with fit_for_base_class(kwargs["config"]["freqai"], self._settings):
            super().__init__(**kwargs)
        self.model_type = self._settings.rl.model_type
        self._trainer = Trainer(self._settings, self.full_path, Stop(self._stop_event))
        self._strategy: IStrategy
        self._ticks: dict[str, pd.Series | float] = {}
        self._funding: dict[str, Funding] = {}
        self._past: Past | None = None
        self._skipped_windows: list[str] = []
        self._bot: LiveBot | None = None
        if self.config.get("runmode") in TRADE_MODES:
            with _as_freqtrade_errors():
                self._prepare_to_trade()

    def training_callbacks(self, pair: str) -> list[BaseCallback]:
        """SB3 callbacks of your own, made anew for each training."""
        return []

    def define_data_pipeline(self, threads: int = -1) -> Pipeline:
        """FreqAI's pipeline, then standardised: scaled by their extremes, returns look like 0."""
        pipeline = super().define_data_pipeline(threads)
        pipeline.append(("standardise", SKLearnWrapper(StandardScaler())))
        return pipeline

    def start(self, dataframe: pd.DataFrame, metadata: dict, strategy: IStrategy) -> pd.DataFrame:
        with _as_freqtrade_errors():
            if not hasattr(self, "_strategy"):
                review_strategy(strategy, self._settings.rl, n_actions=len(self._orders))
            self._strategy = strategy
            if metadata["pair"] not in self._ticks:
                price = dataframe["close"].iloc[-1]
                review_leverage(strategy, self._settings.rl, metadata["pair"], price)
            return super().start(dataframe, metadata, strategy)

    def pack_env_dict(self, pair: str) -> dict[str, Any]:
        """The arguments of a `MyRLEnv`. They may travel to other machines, so hold no secret."""
        rules = self._rules(pair)
        config = {
            key: self.config[key] for key in self.config.keys() - {"original_config", "db_url"}
        }
        return {
            "window_size": self._settings.conv_width,
            "config": sanitize_config(config),
            "live": self.live,
            "can_short": rules.can_short,
            "pair": pair.replace(":", ""),  # as it is spelt in the names of `raw_features`
            "fee": rules.fee,
        }

    def _rules(self, pair: str) -> Rules:
        return rules_for(self._strategy, pair, self._settings.rl)

    def _user_env(self, pair: str) -> UserEnvClass | None:
        if self._user_actions is None:
            return None
        return UserEnvClass(self.MyRLEnv, self._user_actions, self.pack_env_dict(pair))

    def _recipe(self, dk: FreqaiDataKitchen) -> Recipe:
        return self._own_recipe.adding(
            {
                "the features": sorted(dk.training_features_list),
                "the features' code": user_code.feature_sources(self._strategy),
                "the fee or the strategy's exits": self._rules(dk.pair),
            }
        )

    def _prepare_to_trade(self) -> None:
        if self._settings.rl.freeze_model and not any(self.full_path.glob("sub-train-*")):
            raise SettingsError(
                f"freqai.rl_config.freeze_model is on, and {self.identifier} has no model. "
                "Give it one with `reinforge promote`, or turn the setting off."
            )
        warm_up()

    def start_live(
        self, dataframe: pd.DataFrame, metadata: dict, strategy: IStrategy, dk: FreqaiDataKitchen
    ) -> FreqaiDataKitchen:
        if not strategy.process_only_new_candles:
            raise SettingsError("FreqAI needs process_only_new_candles. Set it to True.")
        self._bot = self._bot or LiveBot(self, strategy, dk)
        self._bot.on_candle(dataframe, dk)
        return dk

    def _on_stop(self) -> None:
        if self._bot:
            self._bot.stop()

    def start_backtesting(
        self, dataframe: pd.DataFrame, metadata: dict, dk: FreqaiDataKitchen, strategy: IStrategy
    ) -> FreqaiDataKitchen:
        if self._settings.rl.freeze_model:
            raise SettingsError(
                f"freqai.rl_config.freeze_model is on, and a backtest would replace the models of "
                f"{self.identifier}. Backtest with that setting off, under another identifier."
            )
        self.pair_it += 1
        self._ticks[dk.pair] = backtester_ticks(dataframe, strategy, dk.pair)
        self._funding[dk.pair] = Funding(strategy, dk.pair)
        try:
            # A second run on this identifier waits, and then finds the windows cached.
            with locked(self.full_path / "locks" / f"{pair_slug(dk.pair)}.lock"):
                WalkForward(self, dataframe, dk, strategy).run()
        finally:
            self._past = None  # it holds all of the pair's features
            self._trainer.workers.close()
        if self._skipped_windows:
            logger.warning("Windows skipped so far:\n%s", "\n".join(self._skipped_windows))
        return dk

    def train(
        self, unfiltered_df: pd.DataFrame, pair: str, dk: FreqaiDataKitchen, **kwargs: Any
    ) -> TrainedModel:
        if len(dk.label_list) != 1:
            raise DataError(
                f"The strategy's labels are {dk.label_list}, and an agent has exactly one. "
                'In set_freqai_targets, set dataframe["&-action"] = 0 and nothing else with a "&".'
            )
        settings, frame = self._settings, unfiltered_df
        columns = observed_columns(dk.training_features_list, settings, pair)
        split = split_rows(frame, columns, self.data_split_parameters, settings.lookback, pair)
        start, end = frame["date"].iloc[[0, -1]]
        seed = derive_seed(settings.algo.seed, pair, int(end.timestamp()))

        previous = self.dd.model_dictionary.get(pair) if settings.inherits else None
        if previous and previous.features != columns:
            logger.warning(
                "%s: continual learning starts cold, because the features changed.", pair
            )
            previous = None
        # An agent that goes on learning keeps the scaling that it has learned to read.
        pipeline = previous.pipeline if previous else self.define_data_pipeline(dk.thread_count)
        candles = read_candles(frame, self._ticks[pair], pair)
        self._funding[pair].check_coverage(start, end)
        self._funding[pair].add_to(candles, frame["date"])
        data = data_dictionary(frame, candles, split, columns, pipeline, None if previous else seed)
        data["seed"], data["start_from"] = seed, previous and previous.agent
        data["window"] = int(self.training_timerange.stopts)
        data["name"] = f"{pair} {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
        dk.feature_pipeline, dk.data_dictionary = pipeline, data
        return TrainedModel(self.fit(data, dk), pipeline, columns, self._recipe(dk))

    def fit(self, data_dictionary: dict[str, Any], dk: FreqaiDataKitchen, **kwargs: Any) -> Agent:
        settings = self._settings
        rows, user_env = data_dictionary["rows"], self._user_env(dk.pair)
        if user_env:
            columns = user_code.raw_columns(rows)
        else:
            columns = user_code.reward_columns(self.reward_columns, rows, dk.pair)
        rules = self._rules(dk.pair)
        train, test = markets(data_dictionary, rules, settings.lookback, columns)
        boards = ModelFiles(self.full_path, dk.pair, data_dictionary["window"]).boards
        job = Job(
            settings,
            train,
            test,
            seed=data_dictionary["seed"],
            name=data_dictionary["name"],
            start_from=data_dictionary["start_from"],
            tensorboard_folder=boards if settings.activate_tensorboard else None,
            user_reward=self._user_reward,
            user_env=user_env,
        )
        callbacks = partial(self.training_callbacks, dk.pair)
        return self._trainer.train(
            job, dk.pair, data_dictionary["window"], self._recipe(dk), callbacks
        )

    def predict(
        self, unfiltered_df: pd.DataFrame, dk: FreqaiDataKitchen, **kwargs: Any
    ) -> tuple[pd.DataFrame, np.ndarray]:
        if self._past is None:
            raise RuntimeError("predict works only inside a backtest or a running bot.")
        actions, usable = predict_actions(
            self.model, unfiltered_df, self._past, self._settings, self._user_env(dk.pair)
        )
        dk.do_predict = usable.astype(np.int_)
        dk.data["labels_mean"] = dk.data["labels_std"] = dict.fromkeys(dk.label_list, 0.0)
        return pd.DataFrame({dk.label_list[0]: actions.astype(np.float64)}), dk.do_predict


@contextmanager
def _as_freqtrade_errors() -> Iterator[None]:
    try:
        yield
    except ReinforgeError as error:
        # Not ConfigurationError: after that one, freqtrade exits with status 0.
        raise OperationalException(str(error)) from error
