"""The product wrote the files in v1/, v2/ and v3/, and every later version must open them.

Never make them again. A new format gets a new folder beside these.
"""

from contextlib import closing

import pytest

from clients.conformance.runner.collector import Collector
from hushtally.config.load import load_config
from tests.support.released_formats import upgraded_copy


@pytest.fixture
def old(tmp_path):
    return upgraded_copy("v1", tmp_path / "v1")


@pytest.fixture
def config(old):
    return load_config(old / "hushtally.toml")


@pytest.fixture
def v2(tmp_path):
    return upgraded_copy("v2", tmp_path / "v2")


@pytest.fixture
def v3(tmp_path):
    return upgraded_copy("v3", tmp_path / "v3")


@pytest.fixture
def collector():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def flush(app, collector):
    """Flushes the module's `app` at a time, and gives the bodies that it posted."""

    def posted_at(now):
        app.ask("clock", now=now)
        app.ask("flush")
        return [each.body for each in collector.take_requests() if each.method == "POST"]

    return posted_at
