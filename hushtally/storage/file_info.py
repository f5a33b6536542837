"""What a listing says about a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileInfo:
    """A file's path, its size in bytes and its modification time in Unix seconds."""

    path: str
    size: int
    modified: float
