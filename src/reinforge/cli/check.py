"""`reinforge check`: the checks of a start, and the settings in effect with their sources."""

import json
import logging
import site
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib.resources import files
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize
from typing import Any

import freqtrade
from freqtrade.configuration.environment_vars import environment_vars_to_dict
from freqtrade.configuration.load_config import load_config_file
from freqtrade.exchange import timeframe_to_seconds

import reinforge
from reinforge.errors import ReinforgeError, SettingsError
from reinforge.freqai.inputs.config import check_periods
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.offline.config import EXAMPLE_MODEL, EXAMPLE_STRATEGY, class_folder, offline_config
from reinforge.offline.start import rehearse_start
from reinforge.settings.reward import ShapedParameters
from reinforge.settings.root import Settings
from reinforge.settings.spelling import dotted, sections, written_at

logger = logging.getLogger(__name__)


def check(
    config: Sequence[Path],
    userdir: Path | None,
    strategy: str | None,
    freqaimodel: str | None,
    datadir: Path | None,
) -> int:
    with _failure_as_a_message(), _warnings_printed_after():
        given = read_config(config)
        home = user_directory(given, userdir)
        check_periods(given["freqai"])
        stand_ins = _examples_for_unnamed(given, home, strategy=strategy, freqaimodel=freqaimodel)
        offline = offline_config(given | stand_ins, home, strategy, freqaimodel)
        _show(rehearse_start(given, offline, home, datadir), given)
    print(f"The config is valid, with {offline['strategy']} and {offline['freqaimodel']}.")
    return 0


def _examples_for_unnamed(given: dict[str, Any], home: Path, **named: str | None) -> dict[str, Any]:
    """Return the config that loads our example, for a class that is neither named nor there."""
    config = {}
    for kind, example in {"strategy": EXAMPLE_STRATEGY, "freqaimodel": EXAMPLE_MODEL}.items():
        if not (named[kind] or given.get(kind) or class_folder(given, home, kind, example)):
            logger.warning("No %s is named, so the example stands in. Give --%s.", kind, kind)
            config[f"{kind}_path"] = str(files("reinforge") / "templates")
    timeframes = given["freqai"]["feature_parameters"]["include_timeframes"]
    if "strategy_path" in config and "timeframe" not in given and timeframes:
        config["timeframe"] = min(timeframes, key=timeframe_to_seconds)
    return config


@contextmanager
def _failure_as_a_message() -> Iterator[None]:
    """Name the line of the user's own files that led to an exception, or else the last line."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    libraries += [site.getusersitepackages(), *reinforge.__path__, *freqtrade.__path__]
    try:
        yield
    except ReinforgeError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if not each.filename.startswith(("<", *libraries))]
        own = [each for each in own if Path(each.filename).is_file()]  # and not a compiled module's
        if isinstance(error, OSError) and not own:  # its message names the file
            raise
        last = (own or frames)[-1]
        raise SettingsError(
            f"{last.name} raised {type(error).__name__}: {error}\n"
            f"  {last.filename}, line {last.lineno}: {last.line}"
        ) from error


@contextmanager
def _warnings_printed_after() -> Iterator[None]:
    handler = BufferingHandler(maxsize)
    handler.setLevel(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        for message in dict.fromkeys(record.getMessage() for record in handler.buffer):
            print(f"Warning: {message}")


def _show(settings: Settings, given: dict[str, Any]) -> None:
    # freqtrade lists the files from the one that wins to the one that yields.
    sources = {"environment": environment_vars_to_dict()}
    sources |= {file: load_config_file(file) for file in given.get("config_files", ())}

    values = settings.model_dump(mode="json")
    values["rl_config"]["reward"] = settings.reward
    all_sections = sections(type(settings.algo))
    for path, section in all_sections.items():
        if (own := reduce(dict.__getitem__, path, values)) is None:  # a section that is off
            continue
        print(dotted(path))
        for key, value in own.items():
            source = _source(sources, path, key)
            irrelevant = settings.reward != "shaped" and key in ShapedParameters.model_fields
            hidden = issubclass(section, ShapedParameters) and irrelevant and source == "default"
            if (*path, key) not in all_sections and not hidden:
                print(f"  {key:<34} {json.dumps(value):<24} {source}")
    print()


def _source(sources: dict[str, dict[str, Any]], path: tuple[str, ...], key: str) -> str:
    writers = (name for name, body in sources.items() if key in written_at(body, ("freqai", *path)))
    return next(writers, "default")
