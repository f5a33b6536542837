import pytest

from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import write_config


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.engines)])
def ledger_setting(request):
    """The TOML that names a place with no ledger in it yet. Empty means SQLite."""
    return "" if request.param == "sqlite" else request.getfixturevalue("ledger_lines")


@pytest.fixture
def configure(tmp_path, ledger_setting):
    """Writes the configuration, anew each time, and loads it."""
    return lambda **parts: load_config(write_config(tmp_path, top=ledger_setting, **parts))


@pytest.fixture
def open_ledger(configure):
    """Opens the ledger under these settings. The first call creates it."""
    opened = []

    def open_with(**parts):
        config = configure(**parts)
        if not opened:
            Ledger.create(config)
        opened.append(Ledger(config))
        return opened[-1]

    yield open_with
    for ledger in opened:
        ledger.close()
