"""Where studies are kept, and opening that place after a kill."""

import json
import logging
import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from optuna.storages import BaseStorage, JournalStorage, RDBStorage, get_storage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from pydantic import SecretStr
from sqlalchemy.engine import make_url
from sqlalchemy.exc import SQLAlchemyError

from reinforge.errors import ReinforgeError, SettingsError
from reinforge.io.files import atomic_write, quarantine
from reinforge.settings.search import SearchSettings, Storage

logger = logging.getLogger(__name__)

_FILE_NAMES = {"sqlite": "studies.sqlite", "file": "studies.journal"}
_PATIENCE_SECONDS = 60  # for another process to finish writing


class OpenStorage:
    """Leaving its block closes its connections. Entered again, it reads only what is new."""

    def __init__(self, backend: BaseStorage) -> None:
        self._backend, self._remembering = backend, get_storage(backend)

    def __enter__(self) -> BaseStorage:
        return self._remembering

    def __exit__(self, *error: object) -> None:
        if isinstance(self._backend, RDBStorage):
            self._backend.remove_session()
            self._backend.engine.dispose()


@dataclass(frozen=True)
class StorageAddress:
    """It can travel to a worker, and shows no secret when printed."""

    kind: Storage
    location: SecretStr  # a path, or a database's URL

    @classmethod
    def of(cls, search: SearchSettings, folder: Path) -> "StorageAddress":
        if search.storage == "database":
            return cls("database", database_url(search))
        return cls(search.storage, SecretStr(str(folder.resolve() / _FILE_NAMES[search.storage])))

    def opened(self) -> OpenStorage:
        location = self.location.get_secret_value()
        if self.kind == "file":
            # Unlike the default, this lock needs no symbolic links.
            backend = JournalFileBackend(location, JournalFileOpenLock(location))
            return OpenStorage(JournalStorage(backend))
        return OpenStorage((_open_sqlite if self.kind == "sqlite" else _open_database)(location))

    def repair(self) -> None:
        """Only for whoever holds the folder's lock, before any worker starts."""
        path = Path(self.location.get_secret_value())
        if self.kind == "file" and path.exists():
            path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
            _repair_journal(path)
        elif self.kind == "sqlite":
            if path.exists() and (damage := _sqlite_damage(path)):
                quarantine(path, damage)
            if not path.exists():
                # Optuna makes its tables one by one, and could not open half of them.
                with atomic_write(path) as scratch:
                    _open_sqlite(str(scratch)).engine.dispose()


def database_url(search: SearchSettings) -> SecretStr:
    url = os.environ.get(search.storage_url_variable)
    if not url:
        raise SettingsError(
            'freqai.rl_config_optuna.storage is "database", and the environment variable '
            f"{search.storage_url_variable} is not set. Set it to the database's URL."
        )
    return SecretStr(url)


def _open_sqlite(path: str) -> RDBStorage:
    def connect() -> sqlite3.Connection:  # by hand, since a path may hold "?" or "%"
        return sqlite3.connect(path, timeout=_PATIENCE_SECONDS, check_same_thread=False)

    return RDBStorage("sqlite:///studies", engine_kwargs={"creator": connect})


def _open_database(url: str) -> RDBStorage:
    password = None
    try:
        parts = make_url(url)
        password = parts.password
        if password is not None and "@" in f"{parts.host}{parts.database}":
            # The rest of the password would be looked up, and logged, as a host's name.
            raise ReinforgeError(
                "The search's database cannot be opened: its URL has a second @. "
                "In a password, write @ as %40."
            )
        if parts.drivername in ("postgres", "postgresql"):
            parts = parts.set(drivername="postgresql+psycopg")
        address = parts.render_as_string(hide_password=False)
        return RDBStorage(address, engine_kwargs={"pool_pre_ping": True})
    except ImportError:
        cause = "its driver is missing. For PostgreSQL, install reinforge[cluster]"
    except SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).replace(url, "the URL")
    except ValueError:
        cause = "the URL is malformed"
    # Raised out here, so that no traceback carries the URL.
    cause = cause.replace(password, "***") if password else cause
    raise ReinforgeError(f"The search's database cannot be opened: {cause}")


def _sqlite_damage(path: Path) -> str | None:
    with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS)) as connection:
        try:
            connection.execute("SELECT schema_version FROM version_info").fetchall()
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"):
                raise
            return str(error)
    return None if verdict == "ok" else verdict


def _repair_journal(path: Path) -> None:
    whole, _, torn = path.read_bytes().rpartition(b"\n")
    try:
        for line in whole.splitlines():
            json.loads(line)["op_code"]
    except (ValueError, KeyError, TypeError) as error:
        quarantine(path, f"{type(error).__name__}: {error}")
        return
    if torn and not whole:
        quarantine(path, "it has no whole line")
    elif torn:  # anything appended after it would be unreadable
        logger.warning("%s ends in half a line, which is removed.", path)
        os.truncate(path, len(whole) + 1)
