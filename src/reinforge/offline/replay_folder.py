"""The folder in which a replay keeps its models, trades and exchange account."""

import json
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from reinforge.errors import ReinforgeError
from reinforge.io.files import atomic_write
from reinforge.models.model import POOLED
from reinforge.models.store import stored_models
from reinforge.offline.binance.ledger import read_ledger
from reinforge.records.training import TrainingRecord, record_path

_RESTART_SECONDS = 30


class ReplayFolder:
    def __init__(self, path: Path, is_lenient: bool) -> None:
        self.path, self.config, self.database = path, path / "replay.json", path / "trades.sqlite"
        self._clock = path / "clock"
        if not self.config.exists() and path.exists() and any(path.iterdir()):
            raise ReinforgeError(f"{path} holds other files. Give --keep a new folder.")
        path.mkdir(parents=True, exist_ok=True)
        self.config.touch()  # first, so that the folder is known after a kill
        earlier = json.loads(self.config.read_text() or "{}")
        if self.database.exists() and earlier.get("dry_run", is_lenient) != is_lenient:
            cure = "Leave out --lenient" if is_lenient else "Give --lenient"
            raise ReinforgeError(
                f"The trades in {path} were made {'without' if is_lenient else 'with'} --lenient. "
                f"{cure}, or give --keep a new folder."
            )

    def save_config(self, config: dict[str, Any]) -> None:
        with atomic_write(self.config) as scratch:
            scratch.write_text(json.dumps(config, indent=4))

    def reached(self) -> float:
        """Return the earliest moment at which a replay can go on here, or 0 for a new folder."""
        moments = [event["time"] / 1000 for event in read_ledger(self.path)]
        if self.database.exists():  # a folder of an earlier release has nothing else
            with closing(sqlite3.connect(self.database)) as db, suppress(sqlite3.OperationalError):
                dates = db.execute("SELECT order_date, order_filled_date FROM orders").fetchall()
                parsed = (datetime.fromisoformat(date) for row in dates for date in row if date)
                moments += [date.replace(tzinfo=UTC).timestamp() for date in parsed]
        noted = float(self._clock.read_text() or 0) if self._clock.exists() else 0.0
        return max([noted, *moments])

    def note_loop(self, moment: float) -> None:
        """A loop begins then. If it is killed, the next replay starts a little later."""
        self.note_end(moment + _RESTART_SECONDS)

    def note_end(self, moment: float) -> None:
        (scratch := self._clock.with_suffix(".new")).write_text(repr(moment))
        scratch.replace(self._clock)

    def copy_models(self, models: Path, pairs: Sequence[str], start: float) -> int:
        """A pair that has no model here gets the one that it would have had at `start`.

        Return the end of the latest training period among the models that trade then.
        """
        own, ends = self.path / "models" / models.name, [0]
        for name in [*pairs, POOLED]:
            earlier = [files for files in stored_models(models, name) if files.train_end <= start]
            if earlier and not any(files.train_end <= start for files in stored_models(own, name)):
                shutil.rmtree(copy := own / "copying", ignore_errors=True)  # left by a kill
                shutil.copytree(earlier[0].folder, copy)
                if record := TrainingRecord.load(record_path(models, name, earlier[0].train_end)):
                    unused = record.model_copy(update={"out_of_sample": None})
                    unused.save(record_path(own, name, record.window))  # the alarm's expectation
                copy.rename(own / earlier[0].folder.name)
            ends += [files.train_end for files in earlier[:1]]
        return max(ends)
