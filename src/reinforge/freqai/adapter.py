"""Turning the core's requests into calls of `train` and `predict`, which a user may override."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
from reinforge.freqai.frames import add_targets, label_of
from reinforge.freqai.model_class import overrides
from reinforge.settings.root import Settings
from reinforge.walkforward.inference import INSIGHTS, PredictionRequest
from reinforge.walkforward.model import TrainedModel
from reinforge.walkforward.recipe import Recipe
from reinforge.walkforward.store import ModelFiles
from reinforge.walkforward.trainer import Trainer
from reinforge.walkforward.training_data import TrainingData, TrainingRequest, prepare
from reinforge.walkforward.windows import train_seconds


class RequestKitchen(FreqaiDataKitchen):
    """The `dk` of one call. It carries the request through a user's override to our own method.

    It also carries back the `insights` of a prediction, for which FreqAI's result has no place.
    """

    def __init__(self, dk: FreqaiDataKitchen, request: TrainingRequest | PredictionRequest) -> None:
        self.__dict__ = dict(vars(dk))  # `data` is shared, as between FreqAI's own calls
        self.request = request
        self.insights = pd.DataFrame(columns=INSIGHTS, dtype=np.float64)


def request_in(dk: FreqaiDataKitchen) -> Any:
    if not isinstance(dk, RequestKitchen):
        raise SettingsError(
            "Reinforge's train, fit and predict work only on the dk that it passed to yours. "
            "Hand that one on to super()."
        )
    return dk.request


def prepare_frame(frame: pd.DataFrame, request: TrainingRequest, trainer: Trainer) -> TrainingData:
    """Prepare the request with the rows of `frame`, which a user's `train` may have edited."""
    pooled = trainer.settings.rl.pooled
    pairs = [
        data.with_frame(pair_in_pool(frame, data.pair, list(data.frame)) if pooled else frame)
        for data in request.pairs
    ]
    return prepare(replace(request, pairs=pairs), trainer.settings, trainer.user_code)


def keep_insights(dk: FreqaiDataKitchen, predictions: pd.DataFrame) -> None:
    assert isinstance(dk, RequestKitchen)
    dk.insights = predictions[INSIGHTS]


@dataclass(frozen=True, eq=False)
class Adapter:
    """The model, its strategy, and what was read from both at start-up."""

    host: IFreqaiModel
    strategy: IStrategy
    trainer: Trainer
    recipe: Recipe
    orders: np.ndarray  # the simulator's order for each of the agent's actions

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
        frame = self._training_frame(request, history)
        dk = self._kitchen(dk, request, request.name, request.train_end, frame)
        # Subclasses read it. Nothing of ours does.
        start = request.train_end - train_seconds(self.settings)
        self.host.training_timerange = TimeRange("date", "date", start, request.train_end)
        model = self.host.train(frame, request.name, dk)
        if not isinstance(model, TrainedModel):
            raise SettingsError(
                f"Your train returned a {type(model).__name__}. Return what super().train does, "
                "and put a learner of your own in fit, which may return an SB3 model."
            )
        return model

    def prepare(
        self, request: TrainingRequest, history: Mapping[str, pd.DataFrame]
    ) -> TrainingData:
        """Return the rows as `train` has them, if the model overrides neither that nor `fit`."""
        return prepare_frame(self._training_frame(request, history), request, self.trainer)

    def predict(self, dk: FreqaiDataKitchen, request: PredictionRequest) -> pd.DataFrame:
        """Return the rows' predictions with all of FreqAI's columns."""
        data, rows = request.data, request.data.frame.iloc[request.rows]
        if not any("&" in name for name in rows):
            rows = self._with_targets(data.pair, rows, data.frame)
        dk = self._kitchen(dk, request, data.pair, request.model.train_end, rows)
        self.host.model = request.model  # only subclasses read it
        actions, do_predict = self.host.predict(rows, dk)
        result = dk.get_predictions_to_append(actions.reset_index(drop=True), do_predict, rows)
        return result.join(dk.insights)

    @property
    def has_own_predict(self) -> bool:
        return overrides(type(self.host), "predict")

    @property
    def own_training(self) -> list[str]:
        """The model's overrides that need the model itself, and so cannot go to a worker."""
        names = "train", "fit", "training_callbacks"
        return [name for name in names if overrides(type(self.host), name)]

    def _training_frame(
        self, request: TrainingRequest, history: Mapping[str, pd.DataFrame] | None
    ) -> pd.DataFrame:
        frames = {
            data.pair: self._with_targets(data.pair, data.frame, history[data.pair])
            if history
            else data.frame
            for data in request.pairs
        }
        return join_pool(frames) if self.settings.rl.pooled else frames[request.pairs[0].pair]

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
