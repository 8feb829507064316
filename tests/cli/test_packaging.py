"""What pip, the image and Compose are told."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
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


def test_the_image_is_given_the_pinned_versions(pytestconfig):
    dockerfile = (pytestconfig.rootpath / "Dockerfile").read_text()
    sent = (pytestconfig.rootpath / ".dockerignore").read_text().split()
    pins = (pytestconfig.rootpath / "constraints.txt").read_text()

    *files, folder = re.search(r"COPY \S+ (.*)", dockerfile)[1].split()

    assert "constraints.txt" in files and all(f"!{name}" in sent for name in files)
    assert re.search(f"pip install .*--constraint {folder}constraints.txt", dockerfile)
    assert f"freqtrade=={re.search('freqtrade:(.*)_', dockerfile)[1]}\n" in pins


@pytest.mark.parametrize("has_server", [True, False])
def test_composes_port_leads_from_the_hosts_loopback_to_the_api_server(
    pytestconfig, user_dir, has_server
):
    services = yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())[
        "services"
    ]
    user = user_dir(datadir="unused")
    if has_server:  # as `freqtrade new-config` writes it outside Docker
        server = {"enabled": True, "listen_ip_address": "127.0.0.1", "listen_port": 8123}
        secrets = {"username": "me", "password": "pass", "jwt_secret_key": "k" * 32}
        user.write("server.json", json.dumps({"api_server": server | secrets}))
        user.configure(add_config_files=["server.json"])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    shown = subprocess.check_output(  # it starts no server
        [*services["bot"]["entrypoint"], *user.reinforge("show-config")],
        env=user.environment() | {"PATH": path},
        text=True,
    )

    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert all(port.startswith("127.0.0.1:") for port in ports)
    server = json.loads(shown[shown.index("{") :]).get("api_server")
    if has_server:
        assert server["listen_ip_address"] == "0.0.0.0"
        assert services["bot"]["ports"] == [f"127.0.0.1:8080:{server['listen_port']}"]
    else:
        assert server is None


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
