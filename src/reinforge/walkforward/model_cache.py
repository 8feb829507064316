"""The models that earlier walks have trained, found by the fingerprint of their request."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reinforge.data.features import columns_for, feature_columns, feature_values
from reinforge.data.pair import PairData
from reinforge.models.model import TrainedModel
from reinforge.models.store import ModelFiles
from reinforge.models.training_data import TrainingRequest
from reinforge.records.training import TrainingRecord, record_path


@dataclass(frozen=True)
class ModelCache:
    root: Path  # the identifier's folder
    keeps_models: bool  # FreqAI's `save_backtest_models`: whether a bot is to find them

    def files(self, request: TrainingRequest) -> ModelFiles:
        """Return where the request's model belongs."""
        return self._places(request)[0]

    def record(self, request: TrainingRequest) -> TrainingRecord | None:
        return TrainingRecord.load(record_path(self.root, request.name, request.train_end))

    def load(self, request: TrainingRequest) -> TrainedModel | None:
        """Return the model as its training left it, if both it and its record are stored."""
        record = self.record(request)
        if record is None or record.fingerprint != request.fingerprint:
            return None
        place, other = self._places(request)
        for files in place, other:
            if (model := files.load_trained()) and model.fingerprint == request.fingerprint:
                if files is other and place.root == self.root:
                    place.save(model)
                return model
        return None

    def _places(self, request: TrainingRequest) -> tuple[ModelFiles, ModelFiles]:
        """Return where the request's model belongs, and where else it may be."""
        name, end = request.name, request.train_end
        kept, cached = ModelFiles(self.root, name, end), ModelFiles(self.root / "cache", name, end)
        # A model that a bot trained is never overwritten, so the backtest's goes to the cache.
        is_kept = self.keeps_models and not kept.metadata().get("trained_live")
        return (kept, cached) if is_kept else (cached, kept)


def content(data: PairData, rows: slice, reward_columns: Sequence[str]) -> list[object]:
    """Return all that a training or a prediction reads of these rows, for a fingerprint."""
    frame = data.frame.iloc[rows]
    for_reward = [name for name in columns_for(data.pair, reward_columns) if name in frame]
    columns = [*feature_columns(frame), *for_reward]
    values = feature_values(frame, columns).T  # pandas keeps columns together
    return [data.pair, data.rules, str(frame["date"].min()), columns, values, data.candles[rows]]
