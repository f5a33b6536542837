"""Reads the examples in the documentation."""

import re

from tests.support.deployment import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def block(page, language, holding):
    """The one example that holds this text, wherever it stands on the page."""
    [found] = (each for each in blocks(page, language) if holding in each)
    return found


def table_under(heading):
    """The rows of the table in a section of the wire format's page, with its header first."""
    page = (ROOT / "docs/wire-format.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]
