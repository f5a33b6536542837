import re
import subprocess
import sys

import click
import pytest

from hushtally.cli import main
from tests.support.deployment import ROOT


def commands(command=main):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands(each)


@pytest.mark.parametrize("command", list(commands()), ids=lambda command: command.name)
def test_a_command_and_each_of_its_options_has_help(command):
    options = [each for each in command.params if isinstance(each, click.Option)]
    assert command.help
    assert [each.name for each in options if not each.help] == []


def test_the_manual_names_every_command():
    table = (ROOT / "docs/commands.md").read_text(encoding="utf-8").split("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)", table, re.M)) == set(main.commands)


def test_listing_the_commands_loads_no_heavy_library():
    program = "import sys, hushtally.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "hushtally.cli.rejections" in loaded
    assert {"numpy", "apache_beam", "sqlalchemy"}.isdisjoint(loaded)
