"""Where deliveries are kept: one private file for each crowd, under `state`."""

import hashlib
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from hushtally import storage
from hushtally.base.times import compact_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.wire.delivery_files import SUFFIX
from hushtally.wire.relay_pb2 import Crowd

# It also matches what a killed run left half written.
_NAME = re.compile(rf"\.?(?:dry-\w+\+)?([^+]+)\+(\d+)\+.*{re.escape(SUFFIX)}(\.\w+\.tmp)?")


def kept_folder(config: Config) -> str:
    return storage.join(config.state, "deliveries", "")


def name_of(crowd: Crowd) -> str:
    digest = hashlib.sha256(crowd.SerializeToString(deterministic=True)).hexdigest()[:12]
    return f"{crowd.metric}+{crowd.window}+{compact_time(crowd.window)}-{digest}{SUFFIX}"


def kept_files(config: Config) -> dict[str, WindowKey]:
    folder = kept_folder(config)
    names = filter(None, map(_NAME.fullmatch, storage.names_in(folder)))
    return {folder + each[0]: (each[1], int(each[2])) for each in names}


@contextmanager
def scratch(config: Config, *, is_local: bool) -> Iterator[str]:
    """The start of the paths at which a dry run holds deliveries until it ends.

    It sends no terms, so it cannot tell a relay that has lost a part of a window.
    """
    if is_local:
        with tempfile.TemporaryDirectory() as folder:
            yield storage.join(folder, "")
        return
    prefix = f"dry-{secrets.token_hex(6)}+"
    try:
        yield kept_folder(config) + prefix
    finally:
        for file in storage.starting_with(kept_folder(config), prefix):
            storage.delete(file.path)
