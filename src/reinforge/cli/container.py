"""The entry point of Compose's bot: freqtrade, with its API server where the port leads.

A published port does not reach the container's own loopback. Compose cannot simply set the two
variables, since freqtrade would then refuse a config that has no `api_server`. The model's file
and the examples are first written into the user directory, where it lacks them.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from freqtrade.commands import Arguments
from freqtrade.configuration.environment_vars import environment_vars_to_dict
from freqtrade.configuration.load_config import load_from_files
from freqtrade.exceptions import FreqtradeException

from reinforge.cli.init import write_templates

_PUBLISHED = {
    "FREQTRADE__API_SERVER__LISTEN_IP_ADDRESS": "0.0.0.0",
    "FREQTRADE__API_SERVER__LISTEN_PORT": "8080",
}


def main(arguments: list[str]) -> None:
    with suppress(FreqtradeException):  # freqtrade reports it next
        parsed = Arguments(arguments).get_parsed_arg()
        files = parsed.get("config") or []
        if folder := parsed.get("user_data_dir"):
            with suppress(
                OSError
            ):  # as on a read-only volume. freqtrade names a class that it lacks
                write_templates(Path(folder))
        if "api_server" in load_from_files(files) | environment_vars_to_dict():
            os.environ.update(_PUBLISHED)
    os.execvp("freqtrade", ["freqtrade", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
