"""The examples in the README and the docs, taken from the pages themselves."""

import json
import re
import shlex
import shutil
import zlib

import pytest

from hushtally.config.load import load_config
from tests.support.deployment import ROOT, write_config
from tests.support.docs import block, blocks
from tests.support.invoking import invoke
from tests.support.running import Command, batches_in
from tests.support.waiting import wait_for


@pytest.fixture
def quickstart(tmp_path, monkeypatch):
    for name in ("hushtally.toml", "themes.csv"):
        shutil.copy(ROOT / "examples/quickstart" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_quickstart(quickstart):
    _, *commands = block("README.md", "sh", "cd examples/quickstart").splitlines()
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
    stated = re.findall(r"fingerprint is (\d+)", (ROOT / "docs/wire-format.md").read_text())
    texts = blocks("docs/wire-format.md", "text")
    for metric, text, number in zip(metrics, texts, stated, strict=True):
        assert metric.mechanism.fingerprint == zlib.crc32(text.encode()) == int(number)


@pytest.mark.slow
def test_the_readmes_app_reaches_its_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    lines = block("README.md", "sh", "hushtally up").splitlines()
    *setup, up = (shlex.split(e, comments=True) for e in lines if e.startswith("hushtally "))
    for command in setup:
        if ">" in command:
            (tmp_path / command[-1]).write_bytes(invoke(*command[1:-2]).stdout_bytes)
        else:
            invoke(*command[1:])
    collector = Command(tmp_path, *up[1:], "--port", 0)
    try:
        url, asked = collector.wait_to_say(r"Devices post to (\S+)\n")[1], []
        app = block("README.md", "python", "Telemetry(")
        assert len(app.splitlines()) == 10
        names = {"input": lambda notice: asked.append(notice) or "y"}
        for folder in (tmp_path / "here", tmp_path / "there"):  # one person, in two working folders
            folder.mkdir()
            shutil.copy(tmp_path / "manifest.json", folder)
            monkeypatch.chdir(folder)
            exec(app.replace("http://127.0.0.1:8080/v1/reports", url), names)
            wait_for(lambda: not names["telemetry"]._attempt.is_running)
        collector.stop()
    finally:
        collector.kill()
    assert ["Which shell is used?" in notice for notice in asked] == [True]
    batches = batches_in(tmp_path / "incoming")
    assert [report.metric for each in batches for report in each.reports] == ["shell"]
