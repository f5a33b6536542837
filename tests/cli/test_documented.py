"""The examples in the README and the docs, taken from the pages themselves."""

import json
import re
import shlex
import shutil
import zlib

import pytest

from hushtally.config.load import load_config
from tests.support.deployment import ROOT, write_config
from tests.support.docs import VECTORS, block, blocks
from tests.support.invoking import invoke


@pytest.fixture
def quickstart(tmp_path, monkeypatch):
    for name in ("hushtally.toml", "themes.csv"):
        shutil.copy(ROOT / "examples/quickstart" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_quickstart(quickstart):
    _, *commands = block("examples/quickstart/README.md", "sh", "cd ").splitlines()
    for command in commands:
        invoke(*shlex.split(command)[1:])
    published = quickstart / "releases/theme/20260101T000000Z.csv"
    query = invoke("query", "hushtally.toml", "--metric", "theme", "--format", "csv")
    assert query.stdout_bytes == published.read_bytes()
    rows = json.loads(published.with_suffix(".json").read_text())["estimates"]
    assert [row["share"] for row in rows] == pytest.approx([0.3, 0.45, 0.23, 0.02], abs=0.02)
    [budget] = json.loads(invoke("budget", "hushtally.toml", "--format", "json").stdout)
    assert budget["lifetime_spend"] == 0.9


def test_the_python_examples(quickstart):
    for command in "".join(blocks("docs/python-api.md", "sh")).splitlines():
        invoke(*shlex.split(command)[1:])
    for example in blocks("docs/python-api.md", "python"):
        exec(example, {})
    result = json.loads((quickstart / "releases/theme/20260101T000000Z.json").read_text())
    assert result["guarantee"]["release_epsilon"] == 0.9


def test_the_fingerprint_vectors(tmp_path):
    rappor = """[metrics.home]
    mechanism = "rappor"
    bits = 32
    hashes = 2
    cohorts = 16
    f = 0.5
    p = 0.25
    q = 0.75
    candidates = ["a"]
    budget = "app"
    release_epsilon = 1"""
    metrics = load_config(write_config(tmp_path, more=rappor)).metrics.values()
    stated = re.findall(r"fingerprint is (\d+)", (ROOT / VECTORS).read_text())
    texts = blocks(VECTORS, "text")
    for metric, text, number in zip(metrics, texts, stated, strict=True):
        assert metric.mechanism.fingerprint == zlib.crc32(text.encode()) == int(number)
