"""Turning the core's requests into calls of `train` and `predict`, which a user may override."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.freqai_interface import IFreqaiModel
from freqtrade.strategy import IStrategy

from reinforge.data.features import join_pool, pair_in_pool
from reinforge.envs.user_env import UserEnvClass
from reinforge.errors import SettingsError
from reinforge.freqai.inputs.frames import add_targets, checked_prediction, label_of
from reinforge.freqai.model_class import has_own_predict, overrides
from reinforge.freqai.subclass.answers import Positions
from reinforge.freqai.subclass.own_predict import StockModel
from reinforge.models.model import TrainedModel
from reinforge.models.recipe import Recipe
from reinforge.models.store import ModelFiles
from reinforge.models.trainer import Trainer
from reinforge.models.training_data import TrainingData, TrainingRequest, prepare
from reinforge.settings.root import Settings
from reinforge.trading import inference
from reinforge.trading.accounts import actions_of
from reinforge.trading.inference import CONFIDENCE, INSIGHTS, LABEL, PredictionRequest
from reinforge.walkforward.walk import WindowModel
from reinforge.walkforward.windows import train_seconds

_SELF_MODEL = threading.RLock()  # a user's `predict` finds its model in an attribute of the host


class RequestKitchen(FreqaiDataKitchen):
    """The `dk` of one call. It carries the request through a user's override to our own method.

    It also carries back the `insights` of a prediction, for which FreqAI's result has no place.
    """

    def __init__(self, dk: FreqaiDataKitchen, request: TrainingRequest | PredictionRequest) -> None:
        self.__dict__ = dict(vars(dk))  # `data` is shared, as between FreqAI's own calls
        self.request = request
        self.data_dictionary: dict[str, Any] = {}
        self.n_rows = 0  # that `predict` was given
        self.insights = pd.DataFrame(columns=INSIGHTS, dtype=np.float64)


def request_in(dk: FreqaiDataKitchen, predicted: pd.DataFrame | None = None) -> Any:
    """`predicted` are the rows that reached our `predict`."""
    if not isinstance(dk, RequestKitchen):
        raise SettingsError(
            "Reinforge's train, fit and predict work only on the dk that it passed to yours. "
            "Hand that one on to super()."
        )
    if predicted is not None and len(predicted) != dk.n_rows:
        raise SettingsError("Your predict passed on other rows than it got. Keep every row.")
    return dk.request


def prepare_frame(frame: pd.DataFrame, request: TrainingRequest, trainer: Trainer) -> TrainingData:
    """Prepare the request with the rows of `frame`, which a user's `train` may have edited."""
    pooled = trainer.settings.rl.pooled
    pairs = [
        data.with_frame(pair_in_pool(frame, data.pair, list(data.frame)) if pooled else frame)
        for data in request.pairs
    ]
    return prepare(replace(request, pairs=pairs), trainer.settings, trainer.user_code)


def freqai_result(
    dk: FreqaiDataKitchen, predictions: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return them as FreqAI's `predict` does, with 0 for the rows before the request's."""
    assert isinstance(dk, RequestKitchen)
    dk.insights, lead = predictions[INSIGHTS], (dk.n_rows - len(predictions), 0)
    dk.do_predict = np.pad(predictions["do_predict"].to_numpy(), lead)
    actions = np.pad(predictions[LABEL].to_numpy(), lead)
    return pd.DataFrame({dk.label_list[0]: actions}), dk.do_predict


@dataclass(frozen=True, eq=False)
class Adapter:
    """The model, its strategy, and what was read from both at start-up."""

    host: IFreqaiModel
    strategy: IStrategy
    trainer: Trainer
    recipe: Recipe
    orders: np.ndarray  # the simulator's order for each of the agent's actions
    # By name, models such as a bot's. If there are any, a backtest trades them and trains none.
    given_models: dict[str, list[WindowModel]] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.trainer.settings

    @property
    def root(self) -> Path:
        return self.host.full_path

    def user_env(self, pair: str) -> UserEnvClass | None:
        make = self.trainer.user_code.env
        return make([pair]) if make else None

    def train(
        self,
        dk: FreqaiDataKitchen,
        request: TrainingRequest,
        history: Mapping[str, pd.DataFrame] | None = None,
    ) -> TrainedModel:
        """`history` has each pair's whole frame, if the targets are still to be set."""
        # Subclasses read it. Nothing of ours does.
        start = request.train_end - train_seconds(self.settings)
        self.host.training_timerange = TimeRange("date", "date", start, request.train_end)
        if not self.own_training:  # nobody reads FreqAI's copies of the rows
            data = self.prepare(request, history)
            return data.model(self.trainer.fit(data))
        frames = self._training_frames(request, history)
        frame = join_pool(frames) if self.settings.rl.pooled else frames[request.pairs[0].pair]
        dk = self._kitchen(dk, request, request.name, request.train_end, frame)
        model = self.host.train(frame, request.name, dk)
        if not isinstance(model, TrainedModel):
            raise SettingsError(
                f"Your train returned a {type(model).__name__}. Return what super().train does, "
                "and put a learner of your own in fit, which may return an SB3 model."
            )
        return model

    def prepare(
        self, request: TrainingRequest, history: Mapping[str, pd.DataFrame] | None
    ) -> TrainingData:
        """Return the rows as `train` has them, if the model overrides neither that nor `fit`."""
        frames = self._training_frames(request, history)
        label_of(frames[request.pairs[0].pair])
        pairs = [data.with_frame(frames[data.pair]) for data in request.pairs]
        return prepare(replace(request, pairs=pairs), self.settings, self.trainer.user_code)

    def predict(self, dk: FreqaiDataKitchen, request: PredictionRequest) -> pd.DataFrame:
        """Return the rows' predictions with all of FreqAI's columns."""
        result, model = self._call_predict(dk, request)
        if not (model and model.was_asked):
            return result
        if model.answers.finder.is_lost:
            return self._row_by_row(dk, request)
        return self._with_insights(result, request, model.answers.confidences)

    @property
    def has_own_predict(self) -> bool:
        return has_own_predict(type(self.host))

    @property
    def own_training(self) -> list[str]:
        """The model's overrides that need the model itself, and so cannot go to a worker."""
        names = "train", "fit", "training_callbacks"
        return [name for name in names if overrides(type(self.host), name)]

    def _call_predict(
        self, dk: FreqaiDataKitchen, request: PredictionRequest
    ) -> tuple[pd.DataFrame, StockModel | None]:
        data, is_own = request.data, self.has_own_predict
        # As a bot of freqtrade's does, give the user's code the first row's whole window.
        lead = min(request.model.agent.layout.conv_width - 1, request.rows.start) if is_own else 0
        rows = data.frame.iloc[request.rows.start - lead : request.rows.stop]
        if not any("&" in name for name in rows):
            rows = self._with_targets(data.pair, rows, data.frame)
        dk = self._kitchen(dk, request, data.pair, request.model.train_end, rows)
        dk.n_rows, model = len(rows), None
        if is_own:
            rows = rows.reset_index(drop=True)
            model = StockModel(request, rows.copy(), self.settings, self.orders)
            dk.feature_pipeline, dk.do_predict = model.pipeline, np.ones(len(rows), dtype=np.int_)
            dk.training_features_list = list(model.pipeline.features_in)
            dk.data.update(
                training_features_list=dk.training_features_list, label_list=dk.label_list
            )
            with _SELF_MODEL:
                self.host.model = model
                returned = self.host.predict(rows, dk)
            n_actions = None if self.settings.rl.sized else len(self.orders)
            returned = checked_prediction(returned, dk.label_list[0], len(rows), n_actions)
        else:
            returned = self.host.predict(rows, dk)
        actions, do_predict = returned
        result = dk.get_predictions_to_append(actions.reset_index(drop=True), do_predict, rows)
        return result.iloc[lead:].reset_index(drop=True).join(dk.insights), model

    def _row_by_row(self, dk: FreqaiDataKitchen, request: PredictionRequest) -> pd.DataFrame:
        """Slower, but there is no doubt which row an observation is of."""
        positions, results = Positions(request, self.orders), []
        for row in range(request.rows.start, request.rows.stop):
            one = replace(request, rows=slice(row, row + 1), positions=positions, account=None)
            results.append(result := self.predict(dk, one))
            if result["do_predict"].item() == 1:
                positions.follow(row, actions_of(result).item())
        return pd.concat(results, ignore_index=True)

    def _with_insights(
        self, result: pd.DataFrame, request: PredictionRequest, confidences: Mapping[int, float]
    ) -> pd.DataFrame:
        """Add what our own `predict` tells. Where the agent cannot act, its result stands."""
        ours = inference.predict(request, self.settings, self.user_env(request.data.pair))
        can_act = ours["do_predict"] == 1
        rows = range(request.rows.start, request.rows.stop)
        ours[CONFIDENCE] = np.where(can_act, [confidences.get(row, np.nan) for row in rows], np.nan)
        label = next(name for name in result if "&" in name)
        result[label] = result[label].where(can_act, ours[LABEL])
        result["do_predict"] = result["do_predict"].where(can_act, ours["do_predict"])
        return result.assign(**ours[INSIGHTS])

    def _training_frames(
        self, request: TrainingRequest, history: Mapping[str, pd.DataFrame] | None
    ) -> dict[str, pd.DataFrame]:
        return {
            data.pair: self._with_targets(data.pair, data.frame, history[data.pair])
            if history
            else data.frame
            for data in request.pairs
        }

    def _with_targets(self, pair: str, rows: pd.DataFrame, whole: pd.DataFrame) -> pd.DataFrame:
        """The strategy sets its targets on everything up to the last of `rows`, as in FreqAI."""
        if rows.empty:
            return add_targets(self.strategy, rows, pair)
        known = whole.iloc[: whole["date"].searchsorted(rows["date"].iloc[-1], side="right")]
        return add_targets(self.strategy, known, pair).iloc[-len(rows) :]

    def _kitchen(
        self, dk: FreqaiDataKitchen, request: Any, name: str, train_end: int, frame: pd.DataFrame
    ) -> RequestKitchen:
        files, own = ModelFiles(self.root, name, train_end), RequestKitchen(dk, request)
        own.full_path, own.data_path, own.model_filename = self.root, files.folder, files.stem
        own.pair, own.label_list = name, [label_of(frame)]
        own.find_features(frame)
        own.data["labels_mean"] = own.data["labels_std"] = dict.fromkeys(own.label_list, 0.0)
        return own
