"""`reinforge check`: the settings in effect, and where each came from."""

import json
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from freqtrade.configuration.environment_vars import environment_vars_to_dict
from freqtrade.configuration.load_config import load_config_file

from reinforge.config import check_startable, load_settings, setting_notices
from reinforge.freqai.config_files import read_config
from reinforge.settings.reward import ShapedParameters
from reinforge.settings.spelling import dotted, sections, written_at


def check(config: Sequence[Path]) -> int:
    merged = read_config(config)
    settings = load_settings(merged["freqai"], user_reward=True)  # the model may bring its own
    check_startable(settings)
    # freqtrade lists the files from the one that wins to the one that yields.
    sources = {"environment": environment_vars_to_dict()}
    sources |= {file: load_config_file(file) for file in merged.get("config_files", ())}

    values = settings.model_dump(mode="json")
    values["rl_config"]["reward"] = settings.reward
    all_sections = sections(type(settings.algo))
    for path, section in all_sections.items():
        print(dotted(path))
        for key, value in reduce(dict.__getitem__, path, values).items():
            source = _source(sources, path, key)
            irrelevant = settings.reward != "shaped" and key in ShapedParameters.model_fields
            hidden = issubclass(section, ShapedParameters) and irrelevant and source == "default"
            if (*path, key) not in all_sections and not hidden:
                print(f"  {key:<34} {json.dumps(value):<24} {source}")
    print("", *setting_notices(settings), "The config is valid.", sep="\n")
    return 0


def _source(sources: dict[str, dict[str, Any]], path: tuple[str, ...], key: str) -> str:
    writers = (name for name, body in sources.items() if key in written_at(body, ("freqai", *path)))
    return next(writers, "default")
