import pytest

from tests.support.deployment import START
from tests.support.relays import LocalRelay


@pytest.fixture
def relay(tmp_path):
    with LocalRelay(tmp_path / "relay", START) as running:
        yield running
