"""`reinforge promote`: a backtest's last models, under a new identifier, ready to trade."""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from reinforge.errors import ReinforgeError
from reinforge.freqai.config_files import read_config, user_directory
from reinforge.io.files import checked_identifier, models_folder
from reinforge.offline.config import is_pattern
from reinforge.records.run import RunInfo
from reinforge.records.training import TrainingRecord, record_path
from reinforge.walkforward.model import POOLED
from reinforge.walkforward.runs import find_backtest, last_models
from reinforge.walkforward.store import ModelFiles


def promote(
    config: Sequence[Path],
    userdir: Path | None,
    identifier: str,
    run: str | None,
    strategy: str | None,
) -> int:
    given = read_config(config)
    source = models_folder(given, home := user_directory(given, userdir))
    target = home / "models" / checked_identifier(identifier)
    if re.search(r"[/\\]", identifier):
        raise ReinforgeError(f"{identifier!r} cannot name a folder. Choose a plain identifier.")
    if source.parent != target.parent:
        raise ReinforgeError(
            f"The config's identifier, {given['freqai']['identifier']!r}, is a path. Move its "
            f"folder directly into {target.parent}, and set freqai.identifier to its name."
        )
    if target.exists():
        raise ReinforgeError(f"{target} exists, and is left alone. Choose a new identifier.")
    info = find_backtest(source, run, strategy)
    chosen = _models_for(given["exchange"].get("pair_whitelist", []), source, info)

    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        for files, record in chosen:
            shutil.copytree(files.folder, Path(scratch, identifier, files.folder.name))
            if record:
                place = record_path(Path(scratch, identifier), files.name, files.train_end)
                record.model_copy(update={"out_of_sample": None}).save(place)
        Path(scratch, identifier).rename(target)

    print(f"From the backtest {info.id}:")
    for files, _ in chosen:
        print(f"{files.name}: trained up to {datetime.fromtimestamp(files.train_end, UTC):%F %R}")
    addition = {"freqai": {"identifier": identifier, "rl_config": {"freeze_model": True}}}
    print(
        f"\nTo trade these very models, add to your config:\n  {json.dumps(addition)}\n"
        "Without freeze_model, they retrain and expire by their age, like any other."
    )
    return 0


def _models_for(
    whitelist: Sequence[str], root: Path, info: RunInfo
) -> list[tuple[ModelFiles, TrainingRecord | None]]:
    """Return the run's last models. Each pair that the whitelist names must have one."""
    whole = [(files, record) for files, record in last_models(root, info) if files.load()]
    names = {files.name for files, _ in whole}
    if POOLED in names:
        return whole
    patterns = [entry for entry in whitelist if is_pattern(entry)]
    missing = [pair for pair in whitelist if pair not in names and pair not in patterns]
    if missing or not names:
        raise ReinforgeError(
            f"The backtest {info.id} has no model for {', '.join(missing) or 'any pair'}. Backtest "
            "the whole whitelist in one run, or take those pairs out of it."
        )
    return [each for each in whole if each[0].name in whitelist or patterns or not whitelist]
