"""What a listing says about a file."""

import msgspec


class FileInfo(msgspec.Struct, frozen=True, gc=False):
    """A file's path, its size in bytes and its modification time in Unix seconds."""

    path: str
    size: int
    modified: float
