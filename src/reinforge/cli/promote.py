"""`reinforge promote`: a backtest's last models, under a new identifier, ready to trade."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from reinforge.cli.config_files import read_config, user_directory
from reinforge.errors import ReinforgeError
from reinforge.files import models_folder
from reinforge.freqai.predictions import fingerprint_of_their_model
from reinforge.freqai.store import ModelFiles
from reinforge.records.trading import load_candles
from reinforge.records.training import TrainingRecord, pair_folder, record_path


def promote(config: Sequence[Path], userdir: Path | None, identifier: str) -> int:
    given = read_config(config)
    source = models_folder(given, user_directory(given, userdir))
    target = source.parent / identifier
    if target.name != identifier or identifier == "..":
        raise ReinforgeError(f"{identifier!r} cannot name a folder. Choose a plain identifier.")
    if target.exists():
        raise ReinforgeError(f"{target} exists, and is left alone. Choose a new identifier.")
    chosen = [
        _last_backtested(source, pair) for pair in given["exchange"].get("pair_whitelist", [])
    ]
    if not chosen:
        raise ReinforgeError("exchange.pair_whitelist is empty. List the pairs to promote.")

    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        for files in chosen:
            shutil.copytree(files.folder, Path(scratch, identifier, files.folder.name))
            if record := TrainingRecord.load(record_path(source, files.pair, files.timestamp)):
                place = record_path(Path(scratch, identifier), files.pair, files.timestamp)
                record.model_copy(update={"out_of_sample": None}).save(place)
        Path(scratch, identifier).rename(target)
    for files in chosen:
        print(f"{files.pair}: trained up to {datetime.fromtimestamp(files.timestamp, UTC):%F %R}")
    addition = {"freqai": {"identifier": identifier, "rl_config": {"freeze_model": True}}}
    print(
        f"\nTo trade these very models, add to your config:\n  {json.dumps(addition)}\n"
        "Without freeze_model, they retrain and expire by their age, like any other."
    )
    return 0


def _last_backtested(root: Path, pair: str) -> ModelFiles:
    """The folder may hold later models too, from an earlier backtest with other settings."""
    _, candles = load_candles(pair_folder(root, pair), "backtest")
    files = ModelFiles(root, pair, int(candles["window"].max()) if len(candles) else 0)
    model = files.load()
    if not (model and model.fingerprint == fingerprint_of_their_model(files.predictions)):
        raise ReinforgeError(
            f"{root} has no model for {pair} from its latest backtest. Backtest it with "
            "freqai.save_backtest_models on, or take it out of the whitelist."
        )
    return files
