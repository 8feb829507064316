"""A folder of dataframes that can be made again, each under a key, with notes.

An entry is up to three files: the notes, the float64 columns as one array, and the other columns.
The notes hold the frame's digest, so a damaged or mixed-up entry is simply a missing one.
"""

import hashlib
import json
import os
import shutil
from collections import defaultdict
from contextlib import suppress
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reinforge.io.files import atomic_write

LARGE_BYTES = 16e6  # from which on an array is mapped instead of read
_SPARE_BYTES = 1e9  # that an entry must leave free on the disk
_PLAIN = (str, int, float, np.generic, date, time, timedelta, type(None), type(pd.NA))


def frame_digest(frame: pd.DataFrame) -> str:
    """Return a digest of its index, and of each column's name, type and values.

    Raise ValueError for cells that hold other objects than text, numbers and dates.
    """
    found = hashlib.sha256()
    for name, column in [(None, frame.index), *frame.items()]:
        found.update(repr((name, str(column.dtype), len(column))).encode())
        is_dates = isinstance(column.dtype, pd.DatetimeTZDtype)
        values = np.asarray(column.astype("int64") if is_dates else column)
        if values.dtype.hasobject:
            cells = values.tolist()
            if not all(issubclass(kind, _PLAIN) for kind in set(map(type, cells))):
                raise ValueError(f"The column {name} holds objects")
            found.update(repr(cells).encode())
        else:
            found.update(np.ascontiguousarray(values).view(np.uint8).data)
    return found.hexdigest()


class FrameFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._used: set[str] = set()

    def notes(self, key: str) -> dict[str, Any] | None:
        self._used.add(key)
        try:
            checksum, notes = json.loads((path := self.folder / f"{key}.json").read_bytes())
        except (OSError, ValueError, TypeError):
            return None
        with suppress(OSError):
            os.utime(path)  # `trim` goes by it
        return notes if checksum == _checksum(notes) else None

    def frame(self, key: str, notes: dict[str, Any]) -> pd.DataFrame | None:
        """Large columns are mapped from their file, and a change to them stays in memory."""
        try:
            frame = self._read(key, notes)
            return frame if frame_digest(frame) == notes["digest"] else None
        except Exception:  # a damaged file can raise nearly anything
            return None

    def save_notes(self, key: str, notes: dict[str, Any]) -> None:
        self._used.add(key)
        with atomic_write(self.folder / f"{key}.json") as scratch:
            scratch.write_text(json.dumps([_checksum(notes), notes]))

    def save_frame(
        self, key: str, frame: pd.DataFrame, notes: dict[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Return both as they are read back. Raise OSError, or ValueError if the frame differs."""
        floats = [name for name, kind in frame.dtypes.items() if kind == np.float64]
        self.folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.folder).free < 8 * frame.size + _SPARE_BYTES:
            raise OSError(f"The disk of {self.folder} is nearly full")
        if not (frame.columns.is_unique and all(isinstance(name, str) for name in frame)):
            raise ValueError("Their columns need names of their own")
        with atomic_write(self.folder / f"{key}.npy") as scratch, scratch.open("wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": (len(floats), len(frame))}
            np.lib.format.write_array_header_1_0(file, header)
            for name in floats:
                file.write(np.ascontiguousarray(frame[name], "<f8").data)
        with atomic_write(self.folder / f"{key}.feather") as scratch:
            try:
                (others := frame.drop(columns=floats)).to_feather(scratch)
            except (TypeError, NotImplementedError) as error:  # pyarrow's, for a column's type
                raise ValueError(error) from error
        notes = notes | {"floats": floats, "columns": list(frame), "digest": frame_digest(frame)}
        stored = self._read(key, notes)
        if frame_digest(stored.drop(columns=floats)) != frame_digest(others):
            raise ValueError("A column's type does not survive a file")
        self.save_notes(key, notes)
        return stored, notes

    def remove(self, key: str) -> None:
        for path in self.folder.glob(f"*{key}.*"):
            with suppress(OSError):  # Windows keeps a file that another run has mapped
                path.unlink()

    def trim(self, most_bytes: float) -> None:
        """Remove the longest unused entries beyond that size, but none that this object used."""
        sizes, times = defaultdict[str, int](int), defaultdict[str, float](float)
        for path in self.folder.glob("*"):
            with suppress(OSError):  # another run may have removed it
                key, status = path.name.lstrip(".").partition(".")[0], path.stat()
                sizes[key] += status.st_size
                times[key] = max(times[key], status.st_mtime)
        total = sum(sizes.values())
        for key in sorted(sizes.keys() - self._used, key=times.__getitem__):
            if total > most_bytes:
                self.remove(key)
                total -= sizes[key]

    def _read(self, key: str, notes: dict[str, Any]) -> pd.DataFrame:
        path = self.folder / f"{key}.npy"
        values = np.load(path, "c" if path.stat().st_size >= LARGE_BYTES else None)
        others = pd.read_feather(path.with_suffix(".feather"))
        floats = pd.DataFrame(values.T, others.index, notes["floats"], copy=False)
        return pd.concat([others, floats], axis=1)[notes["columns"]]


def _checksum(notes: Any) -> str:
    return hashlib.sha256(json.dumps(notes).encode()).hexdigest()
