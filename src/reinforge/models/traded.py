"""The models that a bot has traded with, which `purge_old_models` does not touch.

Each is kept as it was at its first decision, so that a backtest can repeat the bot's decisions.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reinforge.io.files import pair_slug
from reinforge.models.model import TrainedModel
from reinforge.models.store import ModelFiles, stored_models
from reinforge.models.updating import recent

MOST_BYTES = 500_000_000  # beyond which the oldest are deleted


class TradedModel(NamedTuple):
    first: int  # the timestamp of the first candle at whose close it decided
    files: ModelFiles


def traded_models(root: Path, name: str) -> list[TradedModel]:
    """List the models that traded a pair, or the pool, the oldest first."""
    homes = (root / "traded" / pair_slug(name)).glob("[0-9]*")
    found = [(int(home.name), files) for home in homes for files in stored_models(home, name)]
    whole = (TradedModel(*each) for each in found if each[1].metadata())  # a kill leaves none
    return sorted(whole, key=lambda each: each.first)


class TradedModels:
    def __init__(self, root: Path, most_bytes: int = MOST_BYTES) -> None:
        self._root, self._most_bytes = root, most_bytes
        self._latest: dict[str, tuple[int, str]] = {}  # each name's `train_end` and fingerprint
        self._sizes = {home: _size(home) for home in root.glob("traded/*/[0-9]*")}

    def note(self, name: str, model: TrainedModel, date: int) -> None:
        """Keep `model` if it is new. It has decided at the close of the candle of that `date`."""
        if name not in self._latest and (kept := traded_models(self._root, name)):
            files = kept[-1].files
            self._latest[name] = files.train_end, files.metadata()["fingerprint"]
        if self._latest.get(name) == (model.train_end, model.fingerprint):
            return
        home = self._root / "traded" / pair_slug(name) / str(date)
        shutil.rmtree(home, ignore_errors=True)  # a restart may decide on a candle again
        lean = replace(recent(model), first_state=None)
        lean = replace(lean, agent=replace(lean.agent, experience={}))
        ModelFiles(home, name, model.train_end).save(lean)
        self._latest[name], self._sizes[home] = (model.train_end, model.fingerprint), _size(home)
        self._prune()

    def _prune(self) -> None:
        homes = sorted(self._sizes, key=lambda home: int(home.name))
        in_use = {home.parent: home for home in homes}
        excess = sum(self._sizes.values()) - self._most_bytes
        for home in homes:
            if excess > 0 and home != in_use[home.parent]:
                excess -= self._sizes.pop(home)
                shutil.rmtree(home, ignore_errors=True)  # the user may have deleted it


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
