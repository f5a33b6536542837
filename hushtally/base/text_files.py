"""Reads UTF-8 text files and lists of values, which is all that a device needs."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TextIO

from hushtally.base.value_lists import log_doubts, parse_list
from hushtally.errors import UsageError

FilePath = str | PathLike[str]


@contextmanager
def _opened(path: FilePath) -> Iterator[TextIO]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it as UTF-8") from None


def _without_nul(path: FilePath, text: str) -> str:
    if "\0" in text:
        raise UsageError(f"{path} holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    return text


def read_text(path: FilePath) -> str:
    """The text of a UTF-8 file. Raises UsageError if it cannot be read or is not UTF-8."""
    with _opened(path) as file:
        return _without_nul(path, file.read())


def read_values(path: FilePath) -> tuple[str, ...]:
    """The values of a list file, in file order. Any that may never match is logged as a warning."""
    listed = parse_list(read_text(path), str(path))
    log_doubts(listed.doubts)
    return listed.values


def read_lines(path: FilePath) -> Generator[str, None, None]:
    """Streams the lines of a file, with the same checks as `read_text`."""
    with _opened(path) as file:
        for line in file:
            yield _without_nul(path, line)
