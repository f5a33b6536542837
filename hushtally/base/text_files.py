"""Reads UTF-8 text files."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from hushtally.errors import UsageError

FilePath = str | PathLike[str]


def read_lines(path: FilePath) -> Iterator[str]:
    """Streams the lines of a file. Raises UsageError if it cannot be read or is not UTF-8."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:
                    raise UsageError(
                        f"{path} holds NUL bytes, so it is not UTF-8 text; save it as UTF-8"
                    )
                yield line
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it as UTF-8") from None


def read_text(path: FilePath) -> str:
    return "".join(read_lines(path))
