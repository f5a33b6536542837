import pytest

from tests.support.scripted_relay import RelayedSite, scripted_relay


@pytest.fixture
def script():
    with scripted_relay() as running:
        yield running


@pytest.fixture
def site(tmp_path, script):
    return RelayedSite(tmp_path, script.url)
