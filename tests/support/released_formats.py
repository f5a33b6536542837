"""Copies of what the released formats stored."""

import shutil

from tests.support.deployment import ROOT


def upgraded_copy(name, folder):
    """Copies this folder of tests/formats, and takes the changelog's step for `noise_on`."""
    shutil.copytree(ROOT / "tests/formats" / name, folder, dirs_exist_ok=True)
    for path in folder.rglob("hushtally.toml"):
        text = path.read_text().replace('noise_on = "candidates"', 'tally = "least_noise"')
        path.write_text(text.replace('noise_on = "cells"\n', ""))
    return folder
