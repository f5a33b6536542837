"""Reads the examples in the documentation."""

import re

from tests.support.deployment import ROOT

VECTORS = "clients/conformance/vectors.md"


def blocks(page, language):
    return _fenced((ROOT / page).read_text(), language)


def blocks_under(page, heading, language):
    return _fenced(_section(page, heading), language)


def _fenced(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def _section(page, heading):
    text = (ROOT / page).read_text(encoding="utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def block(page, language, holding):
    """The one example that holds this text, wherever it stands on the page."""
    [found] = (each for each in blocks(page, language) if holding in each)
    return found


def table_under(heading, page=VECTORS):
    """The rows of the table in a section, with its header first."""
    section = _section(page, heading)
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]
