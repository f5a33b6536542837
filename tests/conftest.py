import gc
import os
import sys

import pytest
from hypothesis import settings

from tests.support import beam_caches
from tests.support.recording_server import serving
from tests.support.servers import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish(session):
    uses_engines = any(
        item.get_closest_marker(name) for item in session.items for name in ("cloud", "engines")
    )
    if "apache_beam" in sys.modules and not uses_engines:
        beam_caches.install()
    # The garbage collector would otherwise scan all imported modules again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_configure():
    os.environ.pop("DO_NOT_TRACK", None)  # the client libraries would send nothing


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture
def ledger_lines(postgres, monkeypatch):
    """The TOML for a new PostgreSQL database."""
    monkeypatch.setenv("LEDGER_PASSWORD", postgres.password)
    return f'ledger = "{postgres.new_database()}"\nledger_password = "env:LEDGER_PASSWORD"\n'


@pytest.fixture
def without_noise(monkeypatch):
    """OpenDP cannot be seeded, so this process draws 0 for releases, covers and thresholds."""
    sampler = "hushtally.privacy.noise.ReleaseNoise.add_to"
    monkeypatch.setattr(sampler, lambda _, cells: cells.astype("int64"))


@pytest.fixture
def server():
    with serving() as server:
        yield server
