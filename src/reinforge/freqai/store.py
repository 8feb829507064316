"""A pair's trained model on disk: the agent, its feature pipeline, and what they were made from."""

import hashlib
import json
import pickle
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
from datasieve.pipeline import Pipeline
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.agents.agent import Agent
from reinforge.agents.storage import load_agent, save_agent
from reinforge.errors import DamagedFileError, ReinforgeError
from reinforge.files import pair_slug, refuse_newer_format, replacing, set_aside

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """One object, so that a prediction never mixes one training's agent with another's scaling."""

    agent: Agent
    pipeline: Pipeline
    features: list[str]  # the pipeline's input
    recipe: Mapping[str, str]
    fingerprint: str = ""  # of the recipe and the candles, in a backtest
    window: int = 0  # the end of its training period, as a timestamp
    trained_live: bool = False


@dataclass(frozen=True)
class ModelFiles:
    """FreqAI's names, with the whole pair where it has only the base coin."""

    root: Path  # the identifier's folder
    pair: str
    timestamp: int

    @property
    def folder(self) -> Path:
        return self.root / f"sub-train-{pair_slug(self.pair)}_{self.timestamp}"

    @property
    def stem(self) -> str:
        return f"cb_{pair_slug(self.pair).lower()}_{self.timestamp}"

    @property
    def predictions(self) -> Path:
        return self.root / "backtesting_predictions" / f"{self.stem}_prediction.feather"

    @property
    def boards(self) -> Path:
        return self.root / "tensorboard" / pair_slug(self.pair) / self.stem

    @property
    def _metadata(self) -> Path:
        return self.folder / f"{self.stem}_metadata.json"

    @property
    def _agent(self) -> Path:
        return self.folder / f"{self.stem}_model.zip"

    @property
    def _pipeline(self) -> Path:
        return self.folder / f"{self.stem}_feature_pipeline.pkl"

    def point(self, dk: FreqaiDataKitchen) -> None:
        dk.full_path, dk.data_path, dk.model_filename = self.root, self.folder, self.stem

    def save(self, model: TrainedModel) -> None:
        metadata = {
            "format": FORMAT_VERSION,
            "pair": self.pair,
            "training_features_list": model.features,
            "fingerprint": model.fingerprint,
            "recipe": model.recipe,
            "trained_live": model.trained_live,
        }
        # All are written before any is renamed, and the metadata, which makes it a model, last.
        with (
            replacing(self._metadata) as description,
            replacing(self._pipeline) as pipeline,
            replacing(self._agent) as agent,
        ):
            save_agent(model.agent, agent)
            pipeline.write_bytes(cloudpickle.dumps(model.pipeline))
            metadata["checksums"] = _checksums(agent, pipeline)
            description.write_text(json.dumps(metadata, indent=2))

    def load(self) -> TrainedModel | None:
        """None if there is no model. A damaged one is set aside, with a warning."""
        if not self._metadata.is_file():
            return None
        try:
            metadata = json.loads(self._metadata.read_bytes())
            refuse_newer_format(self._metadata, metadata["format"], FORMAT_VERSION)
            if metadata["checksums"] != _checksums(self._agent, self._pipeline):
                raise DamagedFileError("its files are not the ones that were saved together")
            return TrainedModel(
                agent=load_agent(self._agent),
                pipeline=self._load_pipeline(),
                features=metadata["training_features_list"],
                recipe=metadata["recipe"],
                fingerprint=metadata["fingerprint"],
                window=self.timestamp,
                trained_live=metadata["trained_live"],
            )
        except (DamagedFileError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
            set_aside(self.folder, f"{type(error).__name__}: {error}")
            return None

    def is_marked(self, **marks: object) -> bool:
        """Whether its metadata has these values. The model itself is not read."""
        try:
            metadata = json.loads(self._metadata.read_bytes())
            return all(metadata[key] == value for key, value in marks.items())
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            return False  # `load` reports what is wrong

    def _load_pipeline(self) -> Pipeline:
        try:
            return pickle.loads(self._pipeline.read_bytes())
        except (AttributeError, ImportError) as error:  # the file is whole, so it stays
            raise ReinforgeError(
                f"{self._pipeline} needs other versions of datasieve or scikit-learn than are "
                f"installed: {error}. Install those again, or use a new freqai.identifier."
            ) from error


def _checksums(*files: Path) -> list[str]:
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def stored_models(root: Path, pair: str) -> list[ModelFiles]:
    """The newest first."""
    stamps = [
        int(stamp)
        for folder in root.glob("sub-train-*")
        if (stamp := folder.name.removeprefix(f"sub-train-{pair_slug(pair)}_")).isdigit()
    ]
    return [ModelFiles(root, pair, stamp) for stamp in sorted(stamps, reverse=True)]


def newest_model(root: Path, pair: str, until: float) -> TrainedModel | None:
    """The newest whole one that has seen no candle after `until`."""
    models = (files.load() for files in stored_models(root, pair) if files.timestamp <= until)
    return next(filter(None, models), None)


def purge_models(root: Path, pair: str, current: TrainedModel, keep: bool | int) -> None:
    """FreqAI's `purge_old_models`, sparing a backtest's models and those of another config."""
    if not keep:
        return
    alike = [
        files
        for files in stored_models(root, pair)
        if files.timestamp <= current.window
        and files.is_marked(trained_live=True, recipe=current.recipe)
    ]
    for files in alike[2 if keep is True else int(keep) :]:
        shutil.rmtree(files.folder)
        shutil.rmtree(files.boards, ignore_errors=True)  # there may be none
