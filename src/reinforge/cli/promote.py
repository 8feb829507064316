"""`reinforge promote`: a backtest's last models, under another identifier, ready to trade."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from reinforge.data.candles import date_of
from reinforge.errors import ReinforgeError
from reinforge.freqai.inputs.config_files import is_pattern, read_config, user_directory
from reinforge.io.files import checked_identifier, models_folder
from reinforge.models.deployment import Promoted, deploy, go_back
from reinforge.models.model import POOLED, TrainedModel
from reinforge.models.store import ModelFiles, stored_names
from reinforge.models.updating import learned_until
from reinforge.records.run import RunInfo
from reinforge.walkforward.runs import find_backtest, last_models


def promote(
    config: Sequence[Path],
    userdir: Path | None,
    identifier: str,
    run: str | None,
    strategy: str | None,
    pairs: Sequence[str] | None,
    change: str | None,
    standing_aside: bool = False,
) -> int:
    """`change` is what to do to an identifier that exists: "add", "replace" or "back".

    `standing_aside` is the user's consent to models that open no trade.
    """
    given = read_config(config)
    source = models_folder(given, home := user_directory(given, userdir))
    target = home / "models" / checked_identifier(identifier)
    _check_folders(source, target, identifier, change)
    if change == "back":
        restored = go_back(target, pairs)
        _show(f"{identifier} goes back to:", restored, identifier, change)
        return 0

    info = find_backtest(source, run, strategy)
    wanted = pairs or given["exchange"].get("pair_whitelist", [])
    present = stored_names(target) if change == "add" else []
    if POOLED in present:
        raise ReinforgeError(
            f"{identifier} has a pooled model, which trades any pair. Add the pair to the bot's "
            "whitelist, or use --replace."
        )
    chosen = _models_for([pair for pair in wanted if pair not in present] or wanted, source, info)
    if not (chosen := [each for each in chosen if each[0].name not in present]):
        raise ReinforgeError(f"{identifier} has models for these pairs already. See --replace.")
    models = [files for files, _ in chosen]
    if (idle := _idle(models)) and not standing_aside:
        others = [files.name for files in models if files.name not in idle]
        cure = f"Promote the others with --pairs {' '.join(others)}" if others else "Backtest again"
        raise ReinforgeError(
            f"Nothing was promoted. The last training of {', '.join(idle)} in the backtest "
            f"{info.id} left a model that sees no edge, and stands aside. With freeze_model, a bot "
            "would open no trade with it, unless it has a forecast whose updates find one. "
            f"{cure}, or give --standing-aside to promote it anyway."
        )
    deploy(chosen, target)
    _show(f"From the backtest {info.id}:", models, identifier, change)
    if info.leaks:
        print(f"Warning: these models' features see the future: {', '.join(info.leaks)}.")
    return 0


def _check_folders(source: Path, target: Path, identifier: str, change: str | None) -> None:
    if re.search(r"[/\\]", identifier):
        raise ReinforgeError(f"{identifier!r} cannot name a folder. Choose a plain identifier.")
    if source.parent != target.parent:
        raise ReinforgeError(
            f"The config's identifier is a path. Move its folder, {source}, directly into "
            f"{target.parent}, and set freqai.identifier to its name."
        )
    if target.exists() and not change:
        raise ReinforgeError(
            f"{target} exists, and is left alone. Choose a new identifier, or see --add and "
            "--replace."
        )
    if change and not target.exists():
        raise ReinforgeError(f"--{change} changes an identifier, and {target} does not exist.")


def _models_for(whitelist: Sequence[str], root: Path, info: RunInfo) -> list[Promoted]:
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
            "the whole whitelist in one run, or name the others with --pairs."
        )
    return [each for each in whole if each[0].name in whitelist or patterns or not whitelist]


def _idle(models: Iterable[ModelFiles]) -> list[str]:
    return [files.name for files in models if (model := files.load()) and _is_idle(model)]


def _is_idle(model: TrainedModel) -> bool:
    """Whether it opens no trade at present. Where an execution agent stands aside, TWAP trades."""
    return model.stands_aside and not model.agent.executes


def _describe(files: ModelFiles) -> str:
    text = f"trained up to {date_of(files.train_end):%F %R}"
    if (model := files.load()) is None:
        return text
    if learned_until(model) > files.train_end:
        text += f", and updated up to {date_of(learned_until(model)):%F %R}"
    if _is_idle(model):
        may_change = model.updated is not None and not model.agent.stands_aside
        text += ". It stands aside, and opens no trade"
        text += " until its updates find an edge." if may_change else "."
    return text


def _show(
    title: str,
    models: Iterable[ModelFiles],
    identifier: str,
    change: str | None,
) -> None:
    print(title)
    for files in models:
        print(f"{files.name}: {_describe(files)}")
    addition = {"freqai": {"identifier": identifier, "rl_config": {"freeze_model": True}}}
    print(
        f"\nTo trade these very models, add to your config:\n  {json.dumps(addition)}\n"
        "Without freeze_model, they retrain and expire by their age, like any other. Either way, "
        "a forecast goes on learning from each day's candles."
    )
    if change:
        print("A running bot takes them up at its next start or /reload_config.")
