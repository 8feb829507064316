"""Writing files so that a kill or a full disk leaves the last good state."""

import logging
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reinforge.errors import ReinforgeError

logger = logging.getLogger(__name__)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes `path`'s place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def quarantine(path: Path, reason: object) -> None:
    """Move an unreadable file out of the way, keeping it for its owner to inspect."""
    kept = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.damaged")
    path.rename(kept)
    logger.warning("%s cannot be read (%s). It is kept as %s.", path, reason, kept.name)


@contextmanager
def locked(path: Path, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Keep other processes out. The system frees the lock if its holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    for attempt in count():
        try:
            lock.acquire(timeout=0.5)
            break
        except Timeout:
            if not attempt:
                logger.warning("Waiting for another run, which holds %s.", path)
            while_waiting()
    try:
        yield
    finally:
        lock.release()


def refuse_newer_format(path: Path | str, found: int, supported: int) -> None:
    if found > supported:
        raise ReinforgeError(
            f"{path} has format version {found}, and this Reinforge reads up to {supported}. "
            "Upgrade Reinforge, or use another freqai.identifier."
        )


def models_folder(config: Mapping[str, Any], user_dir: Path) -> Path:
    """Return the folder of the config's identifier, as FreqAI names it."""
    return (
        user_dir
        / "models"
        / checked_identifier(config["freqai"].get("identifier", "no_id_provided"))
    )


def checked_identifier(identifier: object) -> str:
    """Refuse one that would name the models folder itself, or a place outside it."""
    name = str(identifier)
    if not name.strip() or Path(name).is_absolute() or {".", ".."} & set(re.split(r"[/\\]", name)):
        raise ReinforgeError(f"The identifier {name!r} cannot name a folder. Choose a plain one.")
    return name


def pair_slug(pair: str) -> str:
    """Return the whole pair name, fit for a file name: BTC/USDT:USDT is BTC_USDT_USDT."""
    return re.sub(r"[^\w.-]", "_", pair)
