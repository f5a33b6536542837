"""The relay's folder, and the projects that its owner has admitted."""

import hashlib
import hmac
import re
import secrets
from pathlib import Path

from hushtally import storage
from hushtally.base.folders import sync_names
from hushtally.errors import UsageError

PROJECT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")  # some disks ignore the case of names
_TOKEN_FILE = "token.sha256"


def prepare(folder: Path) -> Path:
    """Makes the folder the relay's and private, and returns the folder of its projects."""
    projects = folder / "projects"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not projects.is_dir() and any(each.name != "lost+found" for each in folder.iterdir()):
        raise UsageError(f"{folder} holds other files; give the relay a folder of its own")
    folder.chmod(0o700)
    projects.mkdir(0o700, exist_ok=True)
    sync_names(folder)
    return projects


def add_project(folder: Path, name: str) -> str:
    """Returns its new token. A project whose token file was deleted keeps all that it has."""
    if not PROJECT_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a project; use up to 63 lowercase letters, digits, - and _"
        )
    path = prepare(folder) / name / _TOKEN_FILE
    if path.exists():
        raise UsageError(
            f"the project {name} exists already; to replace its token, delete {path} and run "
            "this command again"
        )
    token = secrets.token_hex(32)
    storage.write(str(path), _hashed(token), private=True)
    sync_names(path.parent.parent)
    return token


def is_token_of(project: Path, token: str) -> bool:
    return hmac.compare_digest(storage.read_if_there(str(project / _TOKEN_FILE)), _hashed(token))


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest().encode()
