"""A Parquet data set: a folder for each table, with a file for each metric and window.

No path has the form KEY=VALUE. Readers guess the type of such a value, and merge 1.1 with 1.10.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pyarrow.parquet

from hushtally import storage
from hushtally.base.times import compact_time
from hushtally.export.columns import FORMAT_VERSION, TABLES
from hushtally.export.target import Stamps, check_origin, locked_folder, not_ours
from hushtally.export.windows import Window
from hushtally.results.arrow import parquet_of, typed_table

# Visible, so that reading the top folder as one table fails instead of mixing the four.
MARKER = "hushtally-export.json"
EMPTY = "empty.parquet"  # gives a table its columns while it has no rows
_UNFINISHED = re.compile(r"\..+\.(parquet|json)\.[0-9a-f]{12}\.tmp")  # of `storage.write`


class _Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """Says where a file came from. It is the marker's content, and is in each file's footer."""

    ledger_id: str
    format_version: int
    metric: str = ""
    window: int = 0
    stamp: str = ""
    tables: tuple[str, ...] = ()  # all that have a file for this window

    @property
    def file_name(self) -> str:
        return f"{self.metric}.{compact_time(self.window)}.parquet" if self.metric else EMPTY


@contextmanager
def open_data_set(folder: Path, ledger_id: str) -> Iterator["DataSet"]:
    if folder.exists() and not folder.is_dir():
        raise not_ours(folder)
    with locked_folder(folder):
        yield DataSet(folder, ledger_id)


class DataSet:
    """A Target. Each file is replaced by one rename, and keeps its name through revisions."""

    def __init__(self, folder: Path, ledger_id: str) -> None:
        self._folder, self._ledger_id = folder, ledger_id

    def prepare(self) -> Stamps:
        marker, origin = self._folder / MARKER, _Label(self._ledger_id, FORMAT_VERSION)
        outdated: list[tuple[Path, _Label]] = []
        is_current = False
        if marker.exists():
            is_current = self._label_of(marker) == origin
        elif others := [each for each in _visible(self._folder) if each.name not in TABLES]:
            raise not_ours(others[0])
        found: dict[tuple[str, int], dict[str, _Label]] = defaultdict(dict)
        for table in TABLES:
            for path in _visible(self._folder / table):
                label = self._label_of(path)
                if path.name != label.file_name:  # a copy would be counted twice
                    raise not_ours(path)
                if label.format_version < FORMAT_VERSION:
                    label = msgspec.structs.replace(label, format_version=FORMAT_VERSION)
                    outdated.append((path, label))
                if label.metric:
                    found[label.metric, label.window][table] = label
        if not is_current:
            storage.write(str(marker), msgspec.json.encode(origin))
        for path, label in outdated:
            _upgrade(path, label)
        for table in TABLES:
            if not (self._folder / table / EMPTY).exists():
                self._write(table, origin, [])
        for folder in (self._folder, *(self._folder / table for table in TABLES)):
            for name in filter(_UNFINISHED.fullmatch, storage.names_in(str(folder))):
                storage.delete(str(folder / name))  # left by an export that was killed
        return {key: _stamp_if_whole(labels) for key, labels in found.items()}

    def replace(self, windows: Sequence[Window]) -> None:
        for each in windows:
            tables = tuple(table for table in TABLES if each.rows[table])
            label = _Label(
                self._ledger_id, FORMAT_VERSION, each.metric, each.start, each.stamp, tables
            )
            for table in TABLES:
                if table in tables:
                    self._write(table, label, each.rows[table])
                else:
                    storage.delete(str(self._folder / table / label.file_name))

    def _write(self, table: str, label: _Label, rows: Sequence[object]) -> None:
        _save(self._folder / table / label.file_name, label, typed_table(rows, TABLES[table]))

    def _label_of(self, path: Path) -> _Label:
        if not path.is_file():
            raise not_ours(path)
        with path.open("rb") as file:
            try:
                if path.name == MARKER:
                    text = file.read()
                else:
                    text = (pyarrow.parquet.read_metadata(file).metadata or {})[b"hushtally"]
                label = msgspec.json.decode(text, type=_Label)
            except (OSError, ValueError, KeyError, msgspec.DecodeError):
                raise not_ours(path) from None
        check_origin(path, self._ledger_id, label.ledger_id, label.format_version)
        return label


def _save(path: Path, label: _Label, content: pyarrow.Table) -> None:
    footer = {"hushtally": msgspec.json.encode(label)}
    storage.write(str(path), parquet_of(content.replace_schema_metadata(footer)))


def _upgrade(path: Path, label: _Label) -> None:
    """Format 1 lacks `outage_seconds`. None of its windows has a mark."""
    with path.open("rb") as file:
        content = pyarrow.parquet.ParquetFile(file).read()
    if path.parent.name == "windows":
        seconds = [0 if each == "released" else None for each in content["status"].to_pylist()]
        content = content.append_column("outage_seconds", pyarrow.array(seconds, pyarrow.int64()))
    _save(path, label, content)


def _visible(folder: Path) -> list[Path]:
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise not_ours(folder)
    return [each for each in folder.iterdir() if not each.name.startswith(".")]


def _stamp_if_whole(labels: dict[str, _Label]) -> str | None:
    label, *others = set(labels.values())
    return label.stamp if not others and set(label.tables) == labels.keys() else None
