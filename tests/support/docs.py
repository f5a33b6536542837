"""Reads the examples in the documentation."""

import re

from tests.support.deployment import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
