"""Remembers the collectors that runs have seen, so that none drops out of the input unnoticed."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

import msgspec

from hushtally import storage
from hushtally.base.paths import is_url
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.inputs.completeness import COLLECTOR_FOLDER

_UPGRADED = "upgraded-"  # starts the id of an inbox that is older than its id


class _Known(msgspec.Struct):
    id: str  # empty for an inbox of format 1
    folder: str  # relative to `state`, if that is local
    gone_at: int | None = None  # from then on it cannot have received a report


def identify_inbox(folder: Path, *, is_new: bool) -> None:
    """Gives an inbox an id, which stays with it when it is moved or copied."""
    path = folder / COLLECTOR_FOLDER / "id"
    if is_new or not path.exists():
        storage.write(
            str(path), f"{'' if is_new else _UPGRADED}{secrets.token_hex(8)}".encode(), private=True
        )


def _id_of(folder: str) -> str | None:
    """None if the folder has no inbox, as when a collector is starting or was just moved."""
    path, inbox = (storage.join(folder, COLLECTOR_FOLDER, name) for name in ("id", "inbox.db"))
    had_inbox = storage.exists(inbox)
    if storage.exists(path):
        return storage.read(path).decode(errors="replace")
    return "" if had_inbox and storage.exists(inbox) else None


class KnownCollectors:
    """Compares a run's collectors with those of earlier runs. A damaged record counts as empty."""

    def __init__(self, config: Config, ledger_id: str, folders: Iterable[str]) -> None:
        self._path = storage.join(config.state, f"collectors-{ledger_id}.json")
        self._home = None if is_url(config.state) else os.path.realpath(config.state)
        self._skew = config.max_clock_skew
        try:
            self._saved = msgspec.json.decode(storage.read_if_there(self._path), type=list[_Known])
        except msgspec.DecodeError:
            self._saved = []
        self._present = [
            _Known(found, os.path.relpath(each, self._home) if self._home else each)
            for each in sorted(set(map(os.path.realpath, folders)))
            if (found := _id_of(each)) is not None
        ]
        self._absent = [each for each in self._saved if not self._is_present(each)]

    def _is_present(self, known: _Known) -> bool:
        if known.id:
            return any(each.id == known.id for each in self._present)
        others = [(each.id, each.folder) for each in self._saved if each is not known]
        return any(
            (not each.id or each.id.startswith(_UPGRADED)) and (each.id, each.folder) not in others
            for each in self._present
        )

    def _place(self, known: _Known) -> str:
        return os.path.normpath(Path(self._home or "", known.folder))

    def missing(self, wanted: set[WindowKey]) -> list[str]:
        """The folders of absent or replaced collectors that may hold reports of these windows."""
        return [
            self._place(each)
            for each in self._absent
            if any(each.gone_at is None or at <= each.gone_at + self._skew for _, at in wanted)
        ]

    def save(self, now: int, *, gives_up: bool) -> None:
        """A collector that is only left out may still be receiving, unless the run gives it up."""
        absent = []
        for each in self._absent:
            is_gone = gives_up or _id_of(self._place(each)) != each.id
            absent.append(_Known(each.id, each.folder, each.gone_at or (now if is_gone else None)))
        if (known := [*self._present, *absent]) != self._saved:
            storage.write(self._path, msgspec.json.encode(known), private=True)
