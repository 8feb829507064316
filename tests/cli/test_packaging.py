"""What pip, the image and Compose are told."""

import re
import tomllib
from contextlib import closing

import yaml
from freqtrade.configuration import Configuration
from freqtrade.enums import RunMode
from freqtrade.resolvers import ExchangeResolver
from packaging.requirements import Requirement

from reinforge.offline.exchange import loopback_exchange


def test_no_date_ends_the_range_of_freqtrade(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]

    (wanted,) = (r for r in map(Requirement, project["dependencies"]) if r.name == "freqtrade")

    assert "2031.1" in wanted.specifier and "2026.8" not in wanted.specifier


def test_the_images_last_step_names_what_exists(pytestconfig):
    dockerfile = (pytestconfig.rootpath / "Dockerfile").read_text()
    statement, call = re.search(r"python -c '(.*); (\w+)\(\)'", dockerfile).groups()

    exec(statement, names := {})

    assert callable(names[call])


def test_the_key_that_compose_passes_on_outranks_a_new_configs_empty_one(
    pytestconfig, user_dir, monkeypatch
):
    bot = yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())["services"][
        "bot"
    ]
    assert bot["env_file"] == [{"path": ".env", "required": False}]
    for name in bot["environment"]:
        monkeypatch.setenv(name, f"from {name}")
    user = user_dir(datadir="unused").configure(dry_run=False)

    with loopback_exchange(user.pairs) as exchange:
        user.arguments("trade", exchange | {"api_key": "", "secret": ""}, None, None)
        arguments = {"config": [user.path / "config.json"], "user_data_dir": user.path}
        config = Configuration(arguments, RunMode.OTHER).get_config()
        with closing(ExchangeResolver.load_exchange(config, validate=False)) as client:
            assert client._api.apiKey == "from FREQTRADE__EXCHANGE__API_KEY"
            assert client._api.secret == "from FREQTRADE__EXCHANGE__SECRET"
