import importlib
import re

import pytest

from reinforge.cli.main import main
from reinforge.policy import registry
from reinforge.sim.account import STEP
from tools import settings_reference


def test_the_settings_reference_is_current(monkeypatch):
    shipped = [kind for kind in registry.POLICIES if kind.__module__.startswith("reinforge.")]
    monkeypatch.setattr(registry, "POLICIES", shipped)  # other tests add their own
    importlib.reload(settings_reference)
    assert settings_reference.PAGE.read_text(encoding="utf-8") == settings_reference.render()


def test_every_field_of_a_step_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "rewards.md").read_text(encoding="utf-8")

    assert [name for name in STEP.names if f"`{name}`" not in page] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_every_link_leads_to_a_file_and_its_heading(pytestconfig):
    root, broken = pytestconfig.rootpath, []
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")

    assert broken == []


@pytest.mark.parametrize(
    "command", ["init", "demo", "check", "rewards", "seeds", "runs", "report", "promote", "replay"]
)
def test_every_option_of_a_command_is_documented(command, pytestconfig, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}

    page = (pytestconfig.rootpath / "docs" / "commands.md").read_text(encoding="utf-8")
    assert f"reinforge {command}" in page and options <= set(re.findall(r"--[a-z-]+", page))
