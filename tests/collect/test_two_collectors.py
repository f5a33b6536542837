from contextlib import closing

import pytest

from hushtally.collect.folder import FolderSink
from hushtally.errors import HushtallyError
from tests.support.deployment import deploy


def test_two_folders_cannot_share_one_complete_through(tmp_path):
    config = deploy(tmp_path, top='complete_through = "COMPLETE"')
    first = FolderSink(lambda: config, tmp_path / "a")
    with closing(first), pytest.raises(HushtallyError, match=r"lock on .*COMPLETE"):
        FolderSink(lambda: config, tmp_path / "b")
