"""What a pair's earlier trainings leave to the next: their best settings, never their scores."""

from pathlib import Path
from typing import Any

from reinforge.documents import Document


class Legacy(Document):
    recipe: str  # the digest of the settings and code that it was found under
    study: str
    best: list[dict[str, Any]]  # the best trial's values first; {} is the configured settings
    searches: int  # so far, under this recipe
    reuses: int = 0  # trainings since the search


class History:
    def __init__(self, folder: Path, window: int) -> None:
        self._folder, self._window = folder / "best", window

    def previous(self, recipe: str) -> Legacy | None:
        """Never a later window's, which has seen the candles that this one will trade."""
        files = {int(path.stem): path for path in self._folder.glob("[0-9]*.json")}
        before = sorted((window for window in files if window < self._window), reverse=True)
        earlier = next(filter(None, (Legacy.load(files[window]) for window in before)), None)
        if earlier and earlier.recipe == recipe:
            return earlier
        own = Legacy.load(files[self._window]) if self._window in files else None
        return own if own and own.recipe != recipe else earlier

    def record(self, legacy: Legacy) -> None:
        legacy.save(self._folder / f"{self._window}.json")
