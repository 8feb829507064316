"""What freqtrade's RL base class gives a `predict` of the user's own: a model and a pipeline."""

import logging
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from datasieve.pipeline import Pipeline
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution

from reinforge.data.features import columns_for, feature_values
from reinforge.data.pipelines import PipelineScaler
from reinforge.data.scaling import Scaler, scale_rows
from reinforge.errors import SettingsError
from reinforge.freqai.subclass.answers import Answers
from reinforge.freqai.subclass.user_env_answers import UserEnvAnswers
from reinforge.settings.root import Settings
from reinforge.trading.inference import PredictionRequest

logger = logging.getLogger(__name__)


class FittedPipeline(Pipeline):
    """A model's scaler, as `dk.feature_pipeline`. It takes a frame's columns by their names."""

    def __init__(self, scaler: Scaler, columns: Sequence[str]) -> None:
        super().__init__(
            list(scaler.pipeline.steps) if isinstance(scaler, PipelineScaler) else [], {}
        )
        self._scaler, self.pandas_types = scaler, True
        self.features_in = self.feature_list = pd.Index(columns)

    def transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, outlier_check: bool = False
    ) -> tuple[pd.DataFrame, Any, Any]:
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.features_in)
        if missing := [name for name in self.features_in if name not in frame]:
            raise SettingsError(
                f"The model was trained on {missing}, which your code does not give "
                "dk.feature_pipeline. Keep them, or use a new freqai.identifier."
            )
        values = feature_values(frame, list(self.features_in))
        scaled = scale_rows(self._scaler, values, np.isfinite(values).all(axis=1))
        inliers = np.ones(len(frame)) if outlier_check else y
        return pd.DataFrame(scaled, columns=list(self._scaler.names)), inliers, sample_weight


class StockModel:
    """`self.model`: an agent with the interface of an SB3 model, for the rows of one request."""

    device = torch.device("cpu")

    def __init__(
        self, request: PredictionRequest, rows: pd.DataFrame, settings: Settings, orders: np.ndarray
    ) -> None:
        """`rows` are those that the user's `predict` is given."""
        self._request, self._rows, self._settings, self._orders = request, rows, settings, orders
        model = request.model
        self.pipeline = FittedPipeline(model.scaler, columns_for(request.data.pair, model.features))
        self._shape = model.agent.layout.conv_width, len(model.scaler.names)
        self.observation_space = spaces.Box(-np.inf, np.inf, self._shape, np.float32)
        self.action_space: spaces.Space = (
            spaces.Box(-1, 1, (), np.float32) if model.agent.sized else spaces.Discrete(len(orders))
        )
        self.pair, self.was_asked = request.data.pair, False

    @cached_property
    def answers(self) -> Answers:
        # As `dk.filter_features` leaves them.
        features = self._rows.filter(self.pipeline.features_in).replace([np.inf, -np.inf], np.nan)
        scaled = self.pipeline.transform(features.fillna(0))[0].to_numpy()
        kind = UserEnvAnswers if self._request.model.agent.for_user_env else Answers
        return kind(self._request, self._settings, self._orders, scaled)

    @property
    def policy(self) -> "StockModel":
        return self

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """Return the action, or one for each of a batch, and `state`: it keeps its own memory."""
        if not deterministic:
            _warn_of_no_sampling()
        self.was_asked = True
        batch, is_batch = self._batch(observation)
        pairs = zip(batch, self._masks(action_masks, len(batch)), strict=True)
        kind = np.float64 if self._request.model.agent.sized else np.int64
        actions = np.array([self.answers.action(*each) for each in pairs], dtype=kind)
        return actions if is_batch else actions.reshape(()), state

    def obs_to_tensor(self, observation: Any) -> tuple[torch.Tensor, bool]:
        batch, is_batch = self._batch(observation)
        return torch.tensor(batch), is_batch

    def get_distribution(
        self, obs: Any, action_masks: Any = None
    ) -> MaskableCategoricalDistribution:
        batch, _ = self._batch(obs)
        pairs = zip(batch, self._masks(action_masks, len(batch)), strict=True)
        chances = np.array([self.answers.probabilities(*each) for each in pairs])
        logits = torch.tensor(chances, dtype=torch.float32).clamp(min=1e-30).log()
        return MaskableCategoricalDistribution(len(self._orders)).proba_distribution(logits)

    def set_training_mode(self, mode: bool) -> None:
        """It never trains."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"self.model has no {name}. Of an SB3 model it has predict, observation_space, "
            "action_space, device, policy.obs_to_tensor and policy.get_distribution."
        )

    def _batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        """Return (count, conv_width, columns), and whether it was given as a batch."""
        values, n_rows = np.asarray(observation, dtype=np.float32), self._shape[0]
        is_batch = values.ndim > 2 or (values.ndim == 2 and len(values) != n_rows)
        flat = values.reshape(len(values) if is_batch else 1, -1)
        return flat.reshape(len(flat), 1 if flat.shape[1] % n_rows else n_rows, -1), is_batch

    @staticmethod
    def _masks(masks: Any, count: int) -> Sequence[np.ndarray | None]:
        if masks is None:
            return [None] * count
        return list(np.asarray(masks, dtype=np.bool_).reshape(count, -1))


@cache
def _warn_of_no_sampling() -> None:
    logger.warning(
        "self.model.predict always gives the most likely action, so that a bot repeats its "
        "backtest. Pass deterministic=True."
    )
