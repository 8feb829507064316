"""Feather files with a format version and a few notes."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import feather

from reinforge.errors import DamagedFileError
from reinforge.io.files import atomic_write, quarantine, refuse_newer_format

_PREFIX = "reinforge."


def save_table(path: Path, frame: pd.DataFrame, version: int, notes: Mapping[str, str]) -> None:
    table = pa.Table.from_pandas(frame)
    ours = {_PREFIX + key: value for key, value in {"format": str(version), **notes}.items()}
    with atomic_write(path) as scratch:
        feather.write_feather(table.replace_schema_metadata(table.schema.metadata | ours), scratch)


def load_table(path: Path, version: int) -> tuple[pd.DataFrame, dict[str, str]] | None:
    """Return the table and its notes, or None without a file. A damaged one is quarantined."""
    if not path.is_file():
        return None
    try:
        table = feather.read_table(path, memory_map=False)
        notes = {key.decode(): value for key, value in (table.schema.metadata or {}).items()}
        ours = {
            key.removeprefix(_PREFIX): value.decode()
            for key, value in notes.items()
            if key.startswith(_PREFIX)
        }
        if "format" not in ours:
            raise DamagedFileError("Reinforge did not write it")
    except (pa.ArrowException, OSError, DamagedFileError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's refusal, and no damage
            raise
        quarantine(path, error)
        return None
    refuse_newer_format(path, int(ours["format"]), version)
    return table.to_pandas(), ours
