"""A backtest window's cached predictions, with the fingerprint of what made them."""

import logging
from pathlib import Path

import pandas as pd

from reinforge.io.tables import load_table, save_table

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def save_predictions(path: Path, predictions: pd.DataFrame, fingerprint: str, model: str) -> None:
    save_table(path, predictions, FORMAT_VERSION, {"fingerprint": fingerprint, "model": model})


def load_predictions(path: Path, fingerprint: str) -> pd.DataFrame | None:
    """Return the stored predictions, or None unless they have this `fingerprint`."""
    predictions, notes = load_table(path, FORMAT_VERSION) or (None, None)
    if notes and notes.get("fingerprint") != fingerprint:
        logger.info("%s came from other settings, code or data, and is made again.", path.name)
        return None
    return predictions


def model_fingerprint_of(path: Path) -> str | None:
    """Return the fingerprint of the model that made the stored predictions."""
    stored = load_table(path, FORMAT_VERSION)
    return stored[1]["model"] if stored else None
