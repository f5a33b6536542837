import pytest
from hypothesis import settings

from tests.support.recording_server import serving
from tests.support.servers import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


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
def server():
    with serving() as server:
        yield server
