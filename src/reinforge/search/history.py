"""The best params of each search, which seed the next one. Their scores are not kept."""

from pathlib import Path
from typing import Any

from reinforge.io.documents import Document


class BestParams(Document):
    recipe: str  # the digest of the settings and code that it was found under
    study: str
    best: list[dict[str, Any]]  # the best trial's values first; {} is the configured settings
    searches: int  # so far, under this recipe
    reuses: int = 0  # trainings since the search


class BestParamsStore:
    def __init__(self, folder: Path, window: int) -> None:
        self._folder, self._window = folder / "best", window

    def previous(self, recipe: str) -> BestParams | None:
        """Return the last search's best params. A later window's have seen this one's future."""
        files = {int(path.stem): path for path in self._folder.glob("[0-9]*.json")}
        before = sorted((window for window in files if window < self._window), reverse=True)
        earlier = next(filter(None, (BestParams.load(files[window]) for window in before)), None)
        if earlier and earlier.recipe == recipe:
            return earlier
        own = BestParams.load(files[self._window]) if self._window in files else None
        return own if own and own.recipe != recipe else earlier

    def record(self, best: BestParams) -> None:
        best.save(self._folder / f"{self._window}.json")
