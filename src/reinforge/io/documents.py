"""Small JSON files with a format version."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from reinforge.io.files import atomic_write, quarantine, refuse_newer_format


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())
    FORMAT_VERSION: ClassVar[int] = 1

    def save(self, path: Path) -> None:
        content = {"format": self.FORMAT_VERSION, **self.model_dump(mode="json")}
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(content, indent=1))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return the document, or None if there is no such file. A damaged one is quarantined."""
        if not path.is_file():
            return None
        try:
            content = json.loads(path.read_bytes())
            refuse_newer_format(path, content["format"], cls.FORMAT_VERSION)
            return cls.model_validate(content)
        except (KeyError, TypeError, ValueError) as error:
            quarantine(path, f"{type(error).__name__}: {error}")
            return None
