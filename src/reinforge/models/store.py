"""A trained model on disk: the agent, its scaler, and what they were made from."""

import hashlib
import json
import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from reinforge.data.scaling import ArrayScaler, Scaler
from reinforge.errors import DamagedFileError, ReinforgeError
from reinforge.io.files import atomic_write, pair_slug, quarantine, refuse_newer_format
from reinforge.models.model import TrainedModel
from reinforge.models.state import load_state, save_state
from reinforge.models.updating import as_first_traded
from reinforge.policy.storage import load_agent, save_agent, version_1_volatility
from reinforge.sim.market import Rules

FORMAT_VERSION = 2
_ARRAYS, _PICKLE = "scaler.npz", "feature_pipeline.pkl"
_FIRST_STATE, _STATE = "first_state.npz", "state.npz"


@dataclass(frozen=True)
class ModelFiles:
    """FreqAI's file names, with the whole pair where it has only the base coin."""

    root: Path  # the identifier's folder
    name: str  # the pair, or POOLED
    train_end: int

    @property
    def folder(self) -> Path:
        return self.root / f"sub-train-{pair_slug(self.name)}_{self.train_end}"

    @property
    def stem(self) -> str:
        return f"cb_{pair_slug(self.name).lower()}_{self.train_end}"

    @property
    def predictions(self) -> Path:
        return self.root / "backtesting_predictions" / f"{self.stem}_prediction.feather"

    @property
    def tensorboard(self) -> Path:
        return self.root / "tensorboard" / pair_slug(self.name) / self.stem

    def save(self, model: TrainedModel) -> None:
        """Write it as it began to trade, and beside that what it has learned since."""
        scaler_file = _ARRAYS if isinstance(model.scaler, ArrayScaler) else _PICKLE
        metadata = {
            "format": FORMAT_VERSION,
            "pair": self.name,
            "training_features_list": model.features,
            "scaler": scaler_file,
            "scaled_features": model.scaler.names,
            "volatilities": model.volatilities,
            "rules": {
                pair: rules._replace(roi=rules.roi.tolist())._asdict()
                for pair, rules in model.rules.items()
            },
            "fingerprint": model.fingerprint,
            "recipe": model.recipe,
            "trained_live": model.trained_live,
        }
        for name in _FIRST_STATE, _STATE:  # of the model that this one replaces
            self._file(name).unlink(missing_ok=True)
        # All are written before any is renamed, and the metadata, which makes it a model, last.
        with (
            atomic_write(self._file("metadata.json")) as description,
            atomic_write(self._file(scaler_file)) as scaler,
            atomic_write(self._file("model.zip")) as agent,
        ):
            save_agent(as_first_traded(model).agent, agent)
            model.scaler.save(scaler)
            metadata["checksums"] = _checksums(agent, scaler)
            description.write_text(json.dumps(metadata, indent=2))
        self._file(_PICKLE if scaler_file == _ARRAYS else _ARRAYS).unlink(missing_ok=True)
        if model.first_state is not None:
            self.save_state(model)

    def save_state(self, model: TrainedModel, is_first: bool = False) -> None:
        """Write what the stored model has learned. With `is_first`, it begins to trade so.

        If the model has been moved or replaced meanwhile, as by a promotion, nothing is written.
        """
        if self.metadata().get("fingerprint") == model.fingerprint:
            save_state(self._file(_FIRST_STATE if is_first else _STATE), model)

    def load(self, until: float = math.inf) -> TrainedModel | None:
        """Return the model with its latest state that has seen no candle after the time `until`."""
        if (model := self.load_trained()) is None or model.updated is None:
            return model
        first, last = (load_state(self._file(name)) for name in (_FIRST_STATE, _STATE))
        if first and first.fingerprint == model.fingerprint:
            model = model.with_state(first.arrays)
        if last and last.fingerprint == model.fingerprint and last.until <= until:
            model = replace(model.with_state(last.arrays), first_state=model.state())
        return model

    def load_trained(self) -> TrainedModel | None:
        """Return the model as it was saved, or None if there is none. A damaged one is quarantined.

        Files that pass their checksums are never moved: if they cannot be loaded, it is an error.
        """
        if not (path := self._file("metadata.json")).is_file():
            return None
        try:
            metadata = json.loads(path.read_bytes())
            refuse_newer_format(path, metadata["format"], FORMAT_VERSION)
            scaler_file = self._file(metadata.get("scaler", _PICKLE))
            if metadata["checksums"] != _checksums(self._file("model.zip"), scaler_file):
                raise DamagedFileError("its files are not the ones that were saved together")
        except (DamagedFileError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
            quarantine(self.folder, f"{type(error).__name__}: {error}")
            return None
        try:
            return self._read(metadata, scaler_file)
        except ReinforgeError:
            raise
        except Exception as error:  # a pickle can raise anything
            raise ReinforgeError(
                f"The model in {self.folder} is whole, and cannot be loaded: "
                f"{type(error).__name__}: {error}. Install the versions of datasieve and "
                "scikit-learn that it was trained with, or use a new freqai.identifier."
            ) from error

    def metadata(self) -> dict[str, Any]:
        """Return its description without reading the model. It is empty if that is unreadable."""
        try:
            return dict(json.loads(self._file("metadata.json").read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return {}  # `load` reports what is wrong

    def _file(self, ending: str) -> Path:
        return self.folder / f"{self.stem}_{ending}"

    def _read(self, metadata: dict[str, Any], scaler_file: Path) -> TrainedModel:
        agent_file = self._file("model.zip")
        if metadata["format"] == 1:
            metadata["volatilities"] = {self.name: version_1_volatility(agent_file)}
        return TrainedModel(
            agent=load_agent(agent_file),
            scaler=_load_scaler(scaler_file, metadata),
            features=metadata["training_features_list"],
            volatilities=metadata["volatilities"],
            rules={
                pair: Rules(**rules | {"roi": np.array(rules["roi"], np.float64).reshape(-1, 2)})
                for pair, rules in metadata.get("rules", {}).items()
            },
            recipe=metadata["recipe"],
            fingerprint=metadata["fingerprint"],
            train_end=self.train_end,
            trained_live=metadata["trained_live"],
        )


def _checksums(*files: Path) -> list[str]:
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def stored_models(root: Path, name: str) -> list[ModelFiles]:
    """List the models of a pair, or of the pool, the newest first."""
    stamps = [
        int(stamp)
        for folder in root.glob("sub-train-*")
        if (stamp := folder.name.removeprefix(f"sub-train-{pair_slug(name)}_")).isdigit()
    ]
    return [ModelFiles(root, name, stamp) for stamp in sorted(stamps, reverse=True)]


def stored_names(root: Path) -> list[str]:
    """List the pairs that have a model, and POOLED if the pool has."""
    names = set()
    for folder in root.glob("sub-train-*"):
        slug, _, stamp = folder.name.removeprefix("sub-train-").rpartition("_")
        if stamp.isdigit() and (name := ModelFiles(root, slug, int(stamp)).metadata().get("pair")):
            names.add(name)
    return sorted(names)


def newest_model(root: Path, name: str, until: float) -> TrainedModel | None:
    """Return the newest whole model that has seen no candle after the timestamp `until`."""
    models = (files.load(until) for files in stored_models(root, name) if files.train_end <= until)
    return next(filter(None, models), None)


def purge_models(root: Path, name: str, current: TrainedModel, keep: bool | float) -> None:
    """Do FreqAI's `purge_old_models`, sparing a backtest's models and those of another config."""
    if not keep:
        return
    alike = [
        files
        for files in stored_models(root, name)
        if files.train_end <= current.train_end
        and (metadata := files.metadata()).get("trained_live")
        and metadata.get("recipe") == current.recipe
    ]
    for files in alike[2 if keep is True else max(int(keep), 1) :]:
        shutil.rmtree(files.folder)
        shutil.rmtree(files.tensorboard, ignore_errors=True)  # there may be none


def _load_scaler(path: Path, metadata: dict[str, Any]) -> Scaler:
    if not path.name.endswith(_PICKLE):
        return ArrayScaler.load(path)
    from reinforge.data.pipelines import unpickle_scaler  # scikit-learn is slow to import

    return unpickle_scaler(path, metadata.get("scaled_features"))
