"""The steps of a life that change or examine the device's folder."""

import json
import os
import stat
from pathlib import Path
from tempfile import TemporaryDirectory

from .expecting import Json, MismatchError, expect, expect_part, require


def quick_folder() -> TemporaryDirectory[str]:
    """A folder in memory if possible. On a disk, durable writes would take most of the time."""
    return TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


class FolderSteps:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._noted: dict[str, bytes | None] = {}

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("*"))

    def _content(self, name: str) -> bytes | None:
        file = self.folder / name
        return file.read_bytes() if file.exists() else None

    def _holders(self, text: str) -> list[str]:
        return [file.name for file in self._files() if text.encode() in file.read_bytes()]

    def do_write(self, name: str, content: str | Json) -> None:
        self.folder.mkdir(0o700, exist_ok=True)
        (self.folder / name).touch(0o600)
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (self.folder / name).write_bytes(text.encode())

    def do_known_secret(self) -> None:
        state: Json = {"format_version": 2, "used": {}, "segments": {}, "periods": [], "queue": []}
        state |= {"ended": {}, "lost_at": None, "asked_at": None, "is_answered": False}
        state |= dict.fromkeys(("apart_until", "failures", "failed_at", "retry_at"), 0)
        self.do_write("hushtally-secret", bytes(range(32)).hex())
        self.do_write("hushtally-state.json", state)

    def do_remove(self, name: str) -> None:
        self.do_exists(name, True)
        (self.folder / name).unlink()

    def do_note(self, name: str) -> None:
        self.do_exists(name, True)
        self._noted[name] = self._content(name)

    def do_unchanged(self, name: str) -> None:
        expect(f"the content of {name}", self._content(name), self._noted[name])

    def do_exists(self, name: str, exists: bool) -> None:
        expect(f"whether {name} exists", (self.folder / name).exists(), exists)

    def do_holds_json(self, name: str, expected: Json) -> None:
        try:
            content = json.loads(self._content(name) or b"")
        except ValueError:
            raise MismatchError(f"{name} is missing, or is not JSON") from None
        expect_part(name, content, expected)

    def do_empty(self) -> None:
        expect("the files in the folder", [file.name for file in self._files()], [])

    def do_stored(self, text: str) -> None:
        require(self._holders(text), f"no file in the folder holds {text!r}")

    def do_not_stored(self, text: str) -> None:
        expect(f"the files that hold {text!r}", self._holders(text), [])

    def do_private(self) -> None:
        self.do_exists(".", True)
        for path in (self.folder, *self._files()):
            mode = f"{stat.S_IMODE(path.stat().st_mode):o}"
            expect(f"the mode of {path.name}", mode, "700" if path.is_dir() else "600")
