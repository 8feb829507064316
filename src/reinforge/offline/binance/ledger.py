"""All that has happened at the exchange, as JSON lines. It outlives a killed replay."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reinforge.errors import DamagedFileError

Event = dict[str, Any]  # with "event", its kind, and "time" in milliseconds
LEDGER = "exchange.jsonl"


def read_ledger(folder: Path) -> Iterator[Event]:
    path = folder / LEDGER
    *lines, _torn = path.read_bytes().split(b"\n") if path.exists() else [b""]
    for number, line in enumerate(lines, 1):
        try:
            yield from json.loads(line)
        except ValueError as error:
            raise DamagedFileError(
                f"Line {number} of {path} cannot be read. Give --keep a new folder."
            ) from error


class Ledger:
    """The events of one request share a line, so that a kill keeps all of them or none."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._pending: list[Event] = []
        with self._path.open("ab+") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)

    def add(self, kind: str, time: int, /, **fields: Any) -> Event:
        self._pending.append(event := {"event": kind, "time": time, **fields})
        return event

    def flush(self) -> None:
        if self._pending:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(self._pending) + "\n")
            self._pending = []
