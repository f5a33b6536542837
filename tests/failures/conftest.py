import pytest

from tests.support.batch_site import Site


@pytest.fixture
def site(tmp_path):
    """Two windows are due."""
    return Site(tmp_path / "site", days=2)
