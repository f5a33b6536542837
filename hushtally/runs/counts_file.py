"""The hidden file through which a pipeline's workers hand exact counts to their launcher."""

import os
import re
import secrets
import socket
import time
import zlib
from contextlib import suppress

from hushtally import storage
from hushtally.base.times import DAY
from hushtally.config.model import Config
from hushtally.errors import OutputError

_NAME = re.compile(r"\.census-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-")


def new_path(folder: str) -> str:
    """The name says which process waits for the file, so that others can tell if it has died."""
    return storage.join(folder, f".census-{_host()}-{os.getpid()}-{secrets.token_hex(8)}")


def remove_leftovers(config: Config) -> None:
    """Removes the files of killed runs. Another machine's get a day, or `retention` if shorter."""
    old = time.time() - min(DAY, config.retention or DAY)
    for prefix in (".census-", "..census-"):  # the second is a write that was interrupted
        for file in storage.starting_with(config.rejected, prefix):
            owner = _NAME.search(file.path.rpartition("/")[2])
            is_dead = not owner or (owner["host"] == _host() and _has_ended(int(owner["process"])))
            if is_dead or file.modified < old:
                with suppress(OutputError):  # a concurrent run has removed it
                    storage.delete(file.path)


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _has_ended(process: int) -> bool:
    try:
        if os.name == "posix":
            os.kill(process, 0)  # sends nothing
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
